"""The workbench: a page on the user's own machine that builds commands and runs them."""
