"""Figures from arrays and tables. Each function takes axes, or makes them, and returns them.

Matplotlib is imported only when something is drawn.
"""
