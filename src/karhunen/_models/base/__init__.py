"""What every estimator is built on."""
