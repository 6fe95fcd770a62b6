"""Delimited text: bytes to text, and text to cells."""
