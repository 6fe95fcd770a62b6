"""The parts of `read_table` and `scan`: bytes to text, text to cells, cells to columns."""
