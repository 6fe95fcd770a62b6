"""Compiled kernels for the shapes that BLAS and SciPy serve poorly. `ops.py` is the way in."""
