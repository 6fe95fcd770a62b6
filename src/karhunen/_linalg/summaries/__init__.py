"""What one pass keeps of the rows. Any two summaries merge."""
