"""From what users pass to numbers and labels."""
