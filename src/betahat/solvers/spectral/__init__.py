"""Fits that filter the principal components: least squares, ridge, PCR and PLS."""
