"""Empirical orthogonal functions of gridded data."""
