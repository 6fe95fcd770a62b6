"""Methods for two or more tables about the same rows."""
