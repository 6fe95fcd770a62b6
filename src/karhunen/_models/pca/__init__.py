"""The PCA estimator, and the parts that it is put together from."""
