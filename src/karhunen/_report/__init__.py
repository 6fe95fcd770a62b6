"""One HTML file that presents a result."""
