"""Parallel analysis (Horn 1965): the eigenvalues that unrelated columns would give."""

import numpy as np
from scipy import linalg, special

from karhunen._linalg.routes.decomposition import Decomposition
from karhunen._sources.arrays import Array, reciprocal
from karhunen._sources.blas import blas_for

PERCENTILE = 99
_DRAWS = 200
_FEWEST_DRAWS = 8
_WORK = 1.5e9
"""Multiply-adds to spend. Large matrices get fewer draws, and their spectra vary less."""
_SHUFFLED_CELLS = 50_000


def null_shares(fitted: Decomposition, values: Array | None, seed: int) -> Array:
    """Return the share of the variance that chance would seldom pass, for each component.

    A small table has each column shuffled, which assumes nothing (Buja and Eyuboglu 1992).
    Otherwise the columns are drawn as normal ones of the same variances.
    """
    rng, spread = np.random.default_rng(seed), fitted.spread * fitted.gain
    spread = spread[spread > 0] / spread.max()
    moments = fitted.moments
    n, p = max(moments.weight, moments.n_weighted) - 1, len(spread)
    side = int(min(n, p))
    with blas_for(side * p):
        if values is not None and values.size <= _SHUFFLED_CELLS and moments.weight == len(values):
            standard = (values - moments.centre.value) * (fitted.gain / fitted.total)
            spectra = [_spectrum(rng.permuted(standard, axis=0)) for _ in range(_DRAWS)]
        elif side > 300 and np.ptp(spread) < 1e-6:
            spectra = [_white_spectrum(rng, n, p) for _ in range(30)]
        else:
            draws = int(np.clip(_WORK / (side * p * (3 * side + 2500)), _FEWEST_DRAWS, _DRAWS))
            spectra = [_spectrum(_normal_root(rng, n, spread)) for _ in range(draws)]
    shares = np.array([spectrum[:side] / spectrum.sum() for spectrum in spectra])
    if len(shares) == _DRAWS:
        return np.asarray(np.percentile(shares, PERCENTILE, axis=0))
    reach = special.stdtrit(len(shares) - 1, PERCENTILE / 100)
    return np.asarray(shares.mean(axis=0) + reach * shares.std(axis=0, ddof=1))


def _spectrum(root: Array) -> Array:
    root = root if len(root) < root.shape[1] else root.T
    return np.asarray(np.linalg.eigvalsh(root @ root.conj().T)[::-1])


def _normal_root(rng: np.random.Generator, freedom: float, spread: Array) -> Array:
    """Return the QR triangle of normal columns without drawing the rows (Bartlett 1933)."""
    side = int(min(freedom, len(spread)))
    root = np.triu(rng.standard_normal((side, len(spread))), 1)
    root[np.diag_indices(side)] = np.sqrt(rng.chisquare(freedom - np.arange(side)))
    return np.asarray(root * (spread * reciprocal(np.linalg.norm(root, axis=0))))


def _white_spectrum(rng: np.random.Generator, freedom: float, p: int) -> Array:
    """A bidiagonal matrix has the singular values of a normal one (Silverstein 1985)."""
    side = int(min(freedom, p))
    diagonal = rng.chisquare(max(freedom, p) - np.arange(side))
    beside = rng.chisquare(np.arange(side - 1, 0, -1))
    values = linalg.eigvalsh_tridiagonal(
        diagonal + np.r_[0, beside], np.sqrt(diagonal[:-1] * beside), lapack_driver="sterf"
    )
    return np.asarray(values[::-1])
