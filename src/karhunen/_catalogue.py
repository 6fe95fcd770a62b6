"""Every estimator, and where it lives. A model file can name no other class."""

ESTIMATORS = {
    "PCA": "_models.linear.pca.estimator",
    "PCAMonitor": "_models.linear.monitor",
    "PCR": "_models.linear.pcr",
}
