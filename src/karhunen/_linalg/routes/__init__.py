"""Choosing a way to the answer, and following it until the error is small enough."""
