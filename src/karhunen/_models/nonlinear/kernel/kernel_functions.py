"""The kernels, and the bandwidth that suits the data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics.pairwise import pairwise_kernels

from karhunen._messages import parameter
from karhunen._sources.arrays import Array
from karhunen._stored import stored
from karhunen.errors import DataError

NAMES = ("rbf", "laplacian", "poly", "sigmoid", "cosine", "linear", "precomputed")
BANDWIDTH_ROWS = 1000
_LARGEST_EXPANDED = 1e3
"""The γ|x|² beyond which |x|² - 2xy + |y|² would cancel more than three digits."""


@stored("Kernel")
@dataclass(frozen=True)
class Kernel:
    """A kernel function. Its values may be off by a constant, which centring removes."""

    name: Any
    """One of `NAMES`, or a function of two rows."""
    gamma: float | None
    degree: int
    coef0: float

    @property
    def is_definite(self) -> bool:
        """Whether theory rules out negative eigenvalues."""
        is_plain = self.name in ("rbf", "laplacian", "cosine", "linear")
        return is_plain or (self.name == "poly" and self.coef0 >= 0)

    @property
    def ignores_origin(self) -> bool:
        """Whether moving all the rows changes nothing, so that they can be centred first."""
        return self.name in ("rbf", "laplacian", "linear")

    def against(self, reference: Array) -> Callable[[Array], Array]:
        """Return the function that gives rows' kernel values with these ones, as a new matrix."""
        if self.name == "precomputed":
            return np.array
        if self.name == "rbf":
            scaled = reference * np.sqrt(self.gamma or 1)
            squares = np.einsum("ij,ij->i", scaled, scaled)
            expanded = np.vstack([2 * scaled.T, -squares, np.full(len(scaled), -1.0)])
            return partial(_gaussian_less_one, self.gamma or 1, reference, expanded)
        return partial(self._from_scikit_learn, reference)

    def _from_scikit_learn(self, reference: Array, rows: Array) -> Array:
        options = {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
        options = {} if callable(self.name) else options
        with np.errstate(over="ignore", invalid="ignore"):
            values = pairwise_kernels(rows, reference, self.name, filter_params=True, **options)
        if not np.isfinite(values).all():
            raise DataError(
                f"The kernel gave a value that is NaN or infinite. Use {parameter('scale', True)}, "
                "a smaller gamma or degree, or a kernel that is defined for these rows."
            )
        return np.asarray(values, float)

    def diagonal(self, rows: Array) -> Array:
        """Return each row's kernel value with itself."""
        squares = np.einsum("ij,ij->i", rows, rows)
        match self.name:
            case "rbf" | "laplacian":
                return np.full(len(rows), float(self.name == "laplacian"))
            case "linear" | "cosine":
                return np.asarray(squares if self.name == "linear" else np.sign(squares))
            case "poly" | "sigmoid":
                inner = self.gamma * squares + self.coef0
                return np.asarray(inner**self.degree if self.name == "poly" else np.tanh(inner))
        return np.array([self.against(row[None])(row[None]).item() for row in rows])


def _gaussian_less_one(gamma: float, reference: Array, expanded: Array, rows: Array) -> Array:
    """Return the Gaussian kernel less one, so that a wide kernel keeps all its digits."""
    left = np.ones((len(rows), len(expanded)))
    scaled = np.multiply(rows, np.sqrt(gamma), out=left[:, :-2])
    left[:, -1] = squares = np.einsum("ij,ij->i", scaled, scaled)
    exponents = left @ expanded
    # Where only the reference row is far out, the distance is large too, and nothing cancels.
    if (is_far := squares > _LARGEST_EXPANDED).any():
        exponents[is_far] = -gamma * cdist(rows[is_far], reference, "sqeuclidean")
    return np.asarray(np.expm1(exponents, out=exponents))


def takes_gamma(name: Any) -> bool:
    return name in ("rbf", "laplacian", "poly", "sigmoid")


def default_gamma(name: str, rows: Array, weights: Array) -> float:
    """Return the γ that makes the kernel's argument one for a typical pair of rows."""
    if name in ("poly", "sigmoid"):
        return 1 / (float(np.average(np.sum(rows**2, axis=1), weights=weights)) or 1)
    distances = pdist(rows, "sqeuclidean" if name == "rbf" else "cityblock")
    if not (differ := distances > 0).any():
        return 1.0
    pairs = None
    if np.ptp(weights):
        pairs = np.outer(weights, weights)[np.triu_indices(len(rows), 1)][differ]
    return 1 / float(np.quantile(distances[differ], 0.5, method="inverted_cdf", weights=pairs))
