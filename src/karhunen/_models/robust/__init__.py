"""PCA of tables with outlying rows or corrupted cells."""
