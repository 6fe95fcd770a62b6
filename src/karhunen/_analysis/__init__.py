"""Whatever fits models on behalf of the user."""
