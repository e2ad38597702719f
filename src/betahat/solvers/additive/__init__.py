"""The additive model: ridge regression on a basis, with a penalty for each term (ESL 2.8.1 and 2.8.3)."""
