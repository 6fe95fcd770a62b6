"""One command a file. What is slow to import is imported when a command runs."""
