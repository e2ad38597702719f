"""Plain and nested cross-validation and information criteria. Knows no estimator."""
