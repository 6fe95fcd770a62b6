"""An iteration finds the largest eigenvalues, and not merely some with small residuals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from truth import variances

import karhunen as kh
from karhunen._linalg.solvers import krylov
from karhunen._models.robust import pursuit
from karhunen.errors import AccuracyWarning


def lanczos(spectrum, count, tolerance, seed, depth=6, passes=1000):
    nothing, rng = np.zeros((0, len(spectrum)), spectrum.dtype), np.random.default_rng(seed)
    problem = krylov.Problem(
        lambda vectors: vectors * spectrum, nothing, count, lambda x: tolerance * x, passes, rng
    )
    return krylov.block_lanczos(problem, 16, depth)


def whitened(n, p, dtype):
    noise = np.random.default_rng(0).normal(size=(n, p))
    return np.linalg.qr(noise - noise.mean(axis=0))[0].astype(dtype)


@pytest.mark.parametrize("seed", range(40))
def test_values_planted_just_above_a_crowd_are_found(seed):
    rng, tolerance = np.random.default_rng(seed), 1e-3
    p, count = int(10 ** rng.uniform(2.5, 3.5)), int(rng.choice([1, 2, 5, 20]))
    spectrum = [
        np.ones(p),
        1 - tolerance * 10 ** rng.uniform(-2, 1) * rng.random(p),
        np.repeat(1 / np.arange(1, p + 1), rng.integers(2, 40))[:p],
        rng.choice(rng.random(4), p),
    ][seed % 4]
    spectrum = np.sort(spectrum)[::-1].astype(rng.choice(["f", "d"]))
    spectrum[rng.integers(count, size=2)] *= 1 + tolerance * rng.uniform(1.2, 5, 2)
    found, truth = lanczos(spectrum, count, tolerance, seed), np.sort(spectrum)[::-1][:count]
    assert_allclose(found.values, truth, rtol=tolerance)
    assert np.all(found.errors <= tolerance * found.values)
    assert np.max(truth - found.values) <= found.errors.max() + 20 * np.finfo(spectrum.dtype).eps


def test_the_bound_on_the_overlap_holds_through_restarts(monkeypatch):
    """For every true eigenpair, the start's overlap is F(λ) times a vector no longer than one."""
    seen, spectrum = [], np.linspace(1, 0, 900)
    monkeypatch.setattr(krylov, "ceiling_of", lambda cycles, *_: seen.append(cycles) or 0.0)
    lanczos(spectrum, 2, 1e-9, seed=0, depth=3, passes=9)
    start = krylov.random_extension(np.zeros((0, 900)), 16, np.random.default_rng(0))
    (cycles,) = seen
    assert len(cycles) > 2
    for place in range(5):
        transfer = np.eye(16)
        for cycle in cycles:
            transfer = cycle.passed(spectrum[place], transfer @ cycle.entries)
        assert 1e-3 < np.linalg.norm(np.linalg.solve(transfer, start[:, place])) <= 1


@pytest.mark.parametrize("copies", [0, 3, 11])
def test_a_random_start_is_as_seldom_blind_as_stated(copies, monkeypatch):
    monkeypatch.setattr(krylov, "CHANCE", 0.05)
    overlaps = np.random.default_rng(0).normal(size=(4000, 16, copies + 1)) / 1000**0.5
    least = np.linalg.svd(overlaps, compute_uv=False)[:, -1] / (copies + 1) ** 0.5
    assert np.mean(least <= krylov._least_overlap(16, copies, 1000)) <= 0.05


def test_the_start_is_not_the_datas_own_random_stream():
    """Data drawn from the default seed would otherwise be orthogonal or parallel to the start."""
    ours, theirs = krylov.start_generator(0), np.random.default_rng(0)
    assert abs(np.corrcoef(ours.normal(size=999), theirs.normal(size=999))[0, 1]) < 0.15


@pytest.mark.parametrize(("n_levels", "repeats"), [(1500, 100), (50_000, 10)])
def test_one_level_a_little_commoner_than_the_rest(n_levels, repeats):
    levels = np.append(np.repeat(np.arange(n_levels), repeats), 0)
    X = sparse.csr_array((np.ones(len(levels), "f"), levels, np.arange(len(levels) + 1)))
    # The first axis lies in the plane of level 0 and the sum of the other levels.
    counts, sums = [repeats + 1, repeats], [repeats + 1, repeats * np.sqrt(n_levels - 1)]
    scatter = np.diag(counts) - np.outer(sums, sums) / len(levels)
    expected = np.linalg.eigvalsh(scatter)[-1] / (len(levels) - 1)
    assert_allclose(kh.PCA(1).fit(X).explained_variance_, expected, rtol=1e-3)


@pytest.mark.parametrize("solver", ["lanczos", "randomized"])
def test_one_column_a_little_stronger_than_the_rest(solver):
    X = whitened(2700, 400, "f")
    X[:, 0] *= 1.002
    found = kh.PCA(1, svd_solver=solver).fit(X).explained_variance_
    assert_allclose(found, variances(X)[0], rtol=1e-5)


@pytest.mark.parametrize("solver", ["power", "nipals"])
def test_single_vectors_say_how_far_short_they_are(solver):
    X = whitened(201, 200, "d")
    X[:, 0] *= 1 + 2e-6
    with pytest.warns(AccuracyWarning):
        model = kh.PCA(1, svd_solver=solver).fit(X)
    error = 1 - model.explained_variance_[0] / variances(X)[0]
    assert 1e-6 < error <= model.fit_info_.error < 1e-5


def test_pursuit_takes_in_a_singular_value_that_its_block_missed():
    rng = np.random.default_rng(0)
    shrink, rest = pursuit._Shrinker(80, rng), 0.9 * whitened(100, 80, "d")
    assert not shrink.has_missed(rest, 1.0)
    rest[:, 7] *= 1.2
    assert shrink.has_missed(rest, 1.0)
    assert_allclose(shrink(rest, 1.0)[1], [0.08])
