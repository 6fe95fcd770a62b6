"""Labelled tables, and the statistics that every method shares."""
