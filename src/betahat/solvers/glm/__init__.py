"""Maximum likelihood for any family, with and without a penalty."""
