"""Training the learned estimator."""
