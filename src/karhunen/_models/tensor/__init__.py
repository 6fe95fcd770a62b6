"""Methods for arrays with more modes than rows and columns."""
