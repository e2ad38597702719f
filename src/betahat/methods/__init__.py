"""One file a method, the fitted record, and the registry. No scikit-learn."""
