"""What the methods that absorb the factors after a bar share: their rows, and their record."""
