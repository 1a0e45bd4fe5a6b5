"""Which terms and covariates drive the sequences."""
