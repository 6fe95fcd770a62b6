"""What is computed from a decomposition."""
