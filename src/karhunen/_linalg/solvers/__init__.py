"""Solvers: plain functions from an operator and a request to a spectrum."""
