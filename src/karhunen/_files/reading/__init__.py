"""The parts of `read_table` and `scan`."""
