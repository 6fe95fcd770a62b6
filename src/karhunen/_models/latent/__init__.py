"""Models of hidden variables, and axes chosen with the help of a second table."""
