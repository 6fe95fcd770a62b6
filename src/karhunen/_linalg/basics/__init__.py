"""Tiles, products and small eigenproblems, on which all else is built."""
