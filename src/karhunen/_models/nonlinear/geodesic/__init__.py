"""PCA of points that lie on a known manifold."""
