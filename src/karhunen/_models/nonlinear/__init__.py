"""Methods whose components are curved."""
