"""Parallel analysis (Horn 1965): the eigenvalues that chance would give."""

import numpy as np
from scipy import linalg, special

from karhunen._linalg.basics.eigenproblem import leading
from karhunen._linalg.basics.rank import gavish_donoho_factor
from karhunen._linalg.routes.decomposition import Decomposition
from karhunen._sources.arrays import Array, reciprocal
from karhunen._sources.threads import blas_for

PERCENTILE = 99
_DRAWS = 200
_FEWEST_DRAWS = 8
_WORK = 1.5e9
"""Multiply-adds to spend. Large matrices get fewer draws, and their spectra vary less."""
_SHUFFLED_CELLS = 50_000
_DRAWN_CELLS = 10**6
_CLEAR = 4
"""A component behind stronger ones needs at least so many times the median variance."""
_TRIFLING, _NOTABLE = 0.001, (0.01, 0.03)
"""The last needs `_CLEAR` times the next and the first share; or, within the second, Jolliffe's
(1972) 0.7 of the mean."""
CITATION = "parallel analysis (Horn 1965) with a threshold for noise (Gavish and Donoho 2014)"


def null_shares(fitted: Decomposition, values: Array | None, seed: int) -> Array:
    """Return the share of the variance that chance would seldom pass, for each component.

    A small table has each column shuffled, which assumes nothing (Buja and Eyuboglu 1992).
    Otherwise the columns are drawn as normal ones of the same variances.
    """
    rng, spread = np.random.default_rng(seed), fitted.spread * fitted.gain
    spread = spread[spread > 0] / spread.max()
    moments = fitted.moments
    n, p = max(moments.weight - 1, 1), len(spread)
    side = int(min(n, p))
    with blas_for(side * p):
        if values is not None and values.size <= _SHUFFLED_CELLS and moments.weight == len(values):
            standard = (values - moments.centre.value) * (fitted.gain / fitted.total)
            spectra = [_spectrum(rng.permuted(standard, axis=0)) for _ in range(_DRAWS)]
        elif (side > 300 or side * p > _DRAWN_CELLS) and _is_even(spread, n):
            spectra = [_even_spectrum(rng, n, spread) for _ in range(30)]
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


def with_hidden(chance: Array, shares: Array, axes: Array, n: float) -> Array:
    """Return the thresholds, with lower ones for any components that a dominant one has hidden.

    A strong component leaves the others less than chance would give them. So a component also
    counts if it passes Gavish and Donoho's threshold for noise. That takes the noise to be alike in
    all the columns, so as many must pass it when each is scaled by what the first components
    leave of it.
    """
    count = first = leading(shares > chance * (1 + 1e-9))
    live = shares[shares > 1e-14]
    if 0 < first < len(live) and axes.dtype.kind != "c":
        root = axes[: len(live)] * np.sqrt(live)[:, None]
        factor = max(gavish_donoho_factor(n - 1, int(root.any(axis=0).sum())) ** 2, _CLEAR)
        floor = factor * _median(live)
        if (count := int(np.sum(live > floor))) > first:
            noise = np.linalg.norm(root[first:], axis=0) + 1e-6 * np.linalg.norm(root, axis=0)
            even = _spectrum(root * reciprocal(noise * (noise > 1e-12)))
            count = min(count, int(np.sum(even > factor * _median(even))))
    # Smooth curves have no floor of noise, and each small component is clear of the later ones.
    notable = np.clip(0.7 / len(shares), *_NOTABLE)
    while count > first and shares[count - 1] < np.clip(_CLEAR * shares[count], _TRIFLING, notable):
        count -= 1
    if count <= first:
        return chance
    return np.concatenate([chance[:first], np.full(count - first, floor), np.nan * chance[count:]])


def _median(ordered: Array) -> float:
    """Of two middle values the lower, as the upper is more likely to be signal."""
    return float(ordered[len(ordered) // 2])


def _spectrum(root: Array) -> Array:
    root = root if len(root) < root.shape[1] else root.T
    return np.asarray(np.linalg.eigvalsh(root @ root.conj().T)[::-1])


def _normal_root(rng: np.random.Generator, freedom: float, spread: Array) -> Array:
    """Return the QR triangle of normal columns without drawing the rows (Bartlett 1933)."""
    side = int(min(freedom, len(spread)))
    root = np.triu(rng.standard_normal((side, len(spread))), 1)
    root[np.diag_indices(side)] = np.sqrt(rng.chisquare(freedom - np.arange(side)))
    return np.asarray(root * (spread * reciprocal(np.linalg.norm(root, axis=0))))


def _is_even(spread: Array, freedom: float) -> bool:
    """Whether the columns are alike, or so many that none of them can make a component."""
    return bool(np.ptp(spread) < 1e-6 or 4 * freedom * spread.max() ** 4 <= np.sum(spread**4))


def _even_spectrum(rng: np.random.Generator, freedom: float, spread: Array) -> Array:
    """Return a spectrum of columns with these deviations, from one of columns that are alike.

    Their number, a factor and a constant match three cumulants (Zhang 2005).
    """
    first, second, third = (np.sum(spread ** (2 * power)) for power in (1, 2, 3))
    count = round(second**3 / third**2)
    values = _white_spectrum(rng, freedom, count)
    side = len(values)
    # Columns of a fixed length spread the eigenvalues less than normal ones do.
    deviations = (values / values.sum() - 1 / side) * np.sqrt(side / (side + 2))
    return np.asarray(first / side + deviations * np.sqrt(second * count))


def _white_spectrum(rng: np.random.Generator, freedom: float, p: int) -> Array:
    """A bidiagonal matrix has the singular values of a normal one (Silverstein 1985)."""
    side = int(min(freedom, p))
    diagonal = rng.chisquare(max(freedom, p) - np.arange(side))
    beside = rng.chisquare(np.arange(side - 1, 0, -1))
    values = linalg.eigvalsh_tridiagonal(
        diagonal + np.r_[0, beside], np.sqrt(diagonal[:-1] * beside), lapack_driver="sterf"
    )
    return np.asarray(values[::-1])
