"""Penalised logistic regression along a path, binomial and multinomial (ESL 4.4.4 and 18.3.2)."""
