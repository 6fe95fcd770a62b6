"""Missing cells: fitting with them, and estimating them."""
