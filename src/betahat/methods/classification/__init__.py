"""Methods for classes."""
