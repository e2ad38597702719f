"""Formulas: their terms, and the expressions and bases in them."""
