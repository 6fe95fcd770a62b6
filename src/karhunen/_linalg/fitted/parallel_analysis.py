"""Parallel analysis (Horn 1965): the eigenvalues that chance would give."""

import numpy as np
from scipy import linalg, special

from karhunen._linalg.basics.rank import leading
from karhunen._linalg.routes.decomposition import Decomposition
from karhunen._sources.arrays import Array, reciprocal
from karhunen._sources.blas import blas_for

PERCENTILE = 99
_DRAWS = 200
_FEWEST_DRAWS = 8
_WORK = 1.5e9
"""Multiply-adds to spend. Large matrices get fewer draws, and their spectra vary less."""
_SHUFFLED_CELLS = 50_000
CLEAR = 4
"""A component behind stronger ones needs so many times the median variance of those after it."""
_NOTABLE = 0.01
"""The last of them needs this share, or else `CLEAR` times the variance of the very next."""
_REVISED_DRAWS, _MOST_TESTS = 40, 6
_FACTOR_STEPS = 25
CITATION = "parallel analysis (Horn 1965; Green and others 2012)"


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
    return percentile(shares)


def percentile(draws: Array) -> Array:
    reach = special.stdtrit(len(draws) - 1, PERCENTILE / 100)
    return np.asarray(draws.mean(axis=0) + reach * draws.std(axis=0, ddof=1))


def revised(chance: Array, shares: Array, axes: Array, n: float, seed: int) -> Array:
    """Return the thresholds, with new ones for any components that a dominant one has hidden.

    A strong component leaves the others less than chance would give them. So each further one is
    compared with tables drawn from the earlier factors and each column's own noise (Green, Levy,
    Thompson, Lu and Lo 2012). With many rows that alone keeps every trifle, hence `CLEAR`.
    """
    count = first = leading(shares[: len(chance)] > chance * (1 + 1e-9))
    rank, rng, found = int(np.sum(shares > 1e-20)), np.random.default_rng(seed), chance.copy()
    while 0 < count < min(rank - 1, len(chance)) and axes.dtype.kind != "c":
        floor = CLEAR * float(np.median(shares[count + 1 : rank]))
        if shares[count] <= floor and count == first:
            break
        found[count], found[count + 1 :] = floor, np.nan
        if shares[count] <= floor:
            break
        count += 1
    # From the last back: if that one passes, so do the stronger ones before it.
    root, tests = axes[:rank] * np.sqrt(shares[:rank, None]), 0
    while count > first:
        # Smooth curves have no floor of noise, and each small component is clear of the next ones.
        if shares[count - 1] > (least := min(_NOTABLE, CLEAR * shares[count])):
            tests += 1
            least = _next_share(root, count - 1, n, rng) if tests <= _MOST_TESTS else np.nan
            if shares[count - 1] > least:
                found[count - 1] = max(found[count - 1], least)
                break
        count -= 1
        found[count], found[count + 1 :] = least, np.nan
    return found if count > first else chance


def _next_share(root: Array, count: int, n: float, rng: np.random.Generator) -> float:
    """Return the share that the next eigenvalue seldom passes, if so many factors are all."""
    spread = np.linalg.norm(root, axis=0)
    root, spread = root[:, spread > 1e-12] / spread[spread > 1e-12], spread[spread > 1e-12]
    side = int(min(n - 1, count + len(spread)))
    with blas_for(side * len(spread)):
        loadings, noise = _factors(root, count)
        draws = np.empty(
            int(np.clip(_WORK / (15 * side**2 * len(spread)), _FEWEST_DRAWS, _REVISED_DRAWS))
        )
        for draw in range(len(draws)):
            hidden = _normal_triangle(rng, n - 1, count + len(spread))
            rows = hidden[:, :count] @ loadings + hidden[:, count:] * np.sqrt(noise)
            draws[draw] = _spectrum(rows * (spread / np.linalg.norm(rows, axis=0)))[count]
    return float(percentile(draws))


def _factors(root: Array, count: int) -> tuple[Array, Array]:
    """Return the loadings and uniquenesses of correlations rootᵀ root, by Lawley's iteration."""
    noise = np.maximum(np.sum(root[count:] ** 2, axis=0), 1e-12)
    for _ in range(int(np.clip(_WORK / (5 * len(root) * root.size), 1, _FACTOR_STEPS))):
        whitened = root / np.sqrt(noise)
        values, vectors = (x[..., : -count - 1 : -1] for x in np.linalg.eigh(whitened @ whitened.T))
        loadings = (vectors * np.sqrt(np.maximum(1 - 1 / values, 0))).T @ root
        noise = np.maximum(1 - np.sum(loadings**2, axis=0), 1e-12)
    return loadings, noise


def _spectrum(root: Array) -> Array:
    root = root if len(root) < root.shape[1] else root.T
    return np.asarray(np.linalg.eigvalsh(root @ root.conj().T)[::-1])


def _normal_triangle(rng: np.random.Generator, freedom: float, p: int) -> Array:
    """Return the QR triangle of normal columns without drawing the rows (Bartlett 1933)."""
    side = int(min(freedom, p))
    root = np.triu(rng.standard_normal((side, p)), 1)
    root[np.diag_indices(side)] = np.sqrt(rng.chisquare(freedom - np.arange(side)))
    return root


def _normal_root(rng: np.random.Generator, freedom: float, spread: Array) -> Array:
    root = _normal_triangle(rng, freedom, len(spread))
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
