"""Data as blocks of rows, wherever it is stored."""
