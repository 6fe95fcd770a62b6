"""Decompositions of arrays with any number of modes."""
