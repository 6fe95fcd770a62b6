"""Curves and surfaces through the middle of the rows."""
