"""Counts and mixed columns as a weighted PCA."""
