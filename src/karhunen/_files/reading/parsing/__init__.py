"""What a table's text means: its header, numbers, dates and totals."""
