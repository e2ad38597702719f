"""The public classes and functions: scikit-learn adapters over the methods and studies."""
