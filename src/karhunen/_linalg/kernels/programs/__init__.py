"""What the kernels do, as Python functions that write LLVM code. They need only NumPy to load."""
