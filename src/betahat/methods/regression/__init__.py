"""Methods for a numeric response."""
