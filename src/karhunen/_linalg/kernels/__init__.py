"""Products of shapes that BLAS and SciPy serve poorly, compiled on first use."""
