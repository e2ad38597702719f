"""The rows, their folds and summaries, and the least-squares problem that they pose."""
