"""Steps that change the rows before a model sees them."""
