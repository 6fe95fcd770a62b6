"""Products in single precision keep every eigenvalue within the error that is claimed for it."""

import numpy as np
import pytest
from accuracy import planted

from karhunen._linalg.basics.eigenproblem import Spectrum
from karhunen._linalg.solvers.covariance import is_rounded_at_random, random_error, rounding_error
from karhunen._linalg.summaries.survey import moments_of
from karhunen._sources.source import Block


def tables(rng, n, p):
    factors = rng.standard_normal((n, 30)) / np.arange(1, 31) @ rng.standard_normal((30, p))
    steep = factors + 0.03 * rng.standard_normal((n, p)) + 3
    yield "steep", steep
    yield "units", steep * 10 ** rng.uniform(-2, 2, p)
    yield "one factor", rng.standard_normal((n, 1)) + 0.05 * rng.standard_normal((n, p))
    yield "tied floor", planted(rng, n, p, np.r_[30, 10, np.ones(p - 2)])
    yield "all tied", planted(rng, n, p, np.ones(p))
    yield "repeated rows", np.tile(steep[:257], (n // 257, 1))
    yield "walks", np.cumsum(steep - 3, axis=0)
    yield "skewed", np.exp(steep)
    yield "wild row", np.r_[steep, 300 * steep[:1]]
    yield "wilder row", np.r_[3000 * steep[:1], steep]
    yield "one-hot", (np.arange(n)[:, None] % p == np.arange(p)) * 0.3
    yield "counts", rng.poisson(10 ** rng.uniform(-2, 1, p), (n, p)) * 0.1


def worst_ratios(seed, n, p):
    """Yield each table's largest error over its bound, when all or some eigenvalues are known."""
    for name, cells in tables(np.random.default_rng(seed), n, p):
        values = cells.astype("f")
        moments = moments_of(Block(values), values.dtype, center=True, diagonal=False)
        centred = values - values.mean(axis=0, dtype=float)
        truth = np.linalg.svd(centred, compute_uv=False) ** 2
        found, vectors = np.linalg.eigh(moments.scatter)
        whole = Spectrum(found[::-1].clip(0), vectors.T[::-1], np.zeros(p))
        errors, gain = abs(whole.values - truth), np.ones(p)
        bounds = [rounding_error(moments, gain, whole.values)]
        if is_rounded_at_random(moments):
            bounds += [random_error(moments, gain, whole.first(count)) for count in (p, p // 3)]
        yield name, [np.max(errors[: len(bound)] / bound) for bound in bounds]


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("shape", [(3000, 70), (6000, 200)])
def test_errors_stay_within_both_bounds(shape):
    ratios = dict(worst_ratios(0, *shape))
    assert {name: max(each) for name, each in ratios.items() if max(each) > 1} == {}
    # The second bound is sharp enough to be of use.
    assert ratios["units"][1] > 0.01
