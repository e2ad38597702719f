"""Methods that maximise a likelihood: what they share, and those for the families of a numeric response."""
