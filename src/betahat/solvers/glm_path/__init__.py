"""Paths of a penalised likelihood, for any family."""
