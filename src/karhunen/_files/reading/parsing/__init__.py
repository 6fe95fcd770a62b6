"""How a table's text is read: its header, its numbers and dates, and the rows that are data."""
