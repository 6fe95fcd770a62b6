"""Methods for tables of counts and of categories."""
