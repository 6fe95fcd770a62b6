"""PCA and the models built directly on it."""
