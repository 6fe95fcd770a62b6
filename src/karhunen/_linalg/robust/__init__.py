"""Fits that outlying rows or corrupted cells cannot bend."""
