"""Limits, tests and supplementary columns: what methods share beyond their own mathematics."""
