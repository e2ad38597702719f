"""What is learnt from a table so that its rows become the columns of a model."""
