"""Maximum likelihood for any family, by Newton's method in passes over the rows."""
