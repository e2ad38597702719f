"""Classifiers that need only each class's weight, mean and scatter (ESL 4.2 and 4.3)."""
