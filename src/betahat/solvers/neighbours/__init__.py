"""Nearest neighbours: the search, the vote, and the path along k."""
