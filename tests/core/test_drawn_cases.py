"""Small cases drawn from a seed, with weights, blanks, complex cells and the methods on PCA."""

import numpy as np
import pandas as pd
import pytest
import sweep_accuracy as sweep
from accuracy import TOLERANCES, Case, judge
from numpy.testing import assert_allclose
from scipy import sparse

import karhunen as kh

pytestmark = pytest.mark.filterwarnings("ignore:Only the last bits")
SMALL = sweep.Theme((40, 1500), (4, 60))
FLAT = sweep.Theme(
    (1100, 1300),
    (330, 400),
    spectra="flat:3 one_hot:1 ties:1",
    hazards="none:3 offset:1",
    types="float32:2 float64:1",
    stores="array:3 sparse:1",
    solvers="lanczos:1 randomized:1",
    counts="one:3 few:1",
)


def drawn(theme, seed):
    rng = np.random.default_rng([2026, seed])
    return sweep.one_draw(theme, rng.random(10)), rng


def model_for(draw, **options):
    return kh.PCA(draw.k, scale=draw.scale, svd_solver=draw.solver, **options)


def case_of(X, draw):
    return Case(X.astype("f") if X.dtype == np.float16 else X, draw.k, draw.scale)


@pytest.mark.parametrize(
    ("theme", "seed"), [(SMALL, seed) for seed in range(80)] + [(FLAT, seed) for seed in range(8)]
)
def test_right_or_warned_and_never_understated(theme, seed):
    draw, rng = drawn(theme, seed)
    outcome, details = sweep.run(kh.PCA, draw, rng)
    assert outcome == "ok" or (outcome == "warned" and draw.solver != "auto"), f"{draw}: {details}"


SAFE = sweep.Theme((40, 600), (4, 40), solvers="auto:3 lanczos:1 randomized:1 full:1")


@pytest.mark.parametrize("seed", range(30))
def test_a_weight_is_so_many_repeats(seed):
    draw, rng = drawn(SAFE, seed)
    X, weights = sweep.build(draw, rng), rng.integers(0, 4, draw.n)
    weights[:2] = 1
    case = case_of(np.repeat(X, weights, axis=0), draw)
    case.k = min(draw.k, len(case.X))
    held = sparse.csr_array(X) if draw.store == "sparse" else X
    model = model_for(draw).set_params(n_components=case.k).fit(held, sample_weight=weights)
    assert judge(case, model) == [], draw


@pytest.mark.parametrize("seed", range(20))
def test_complex_cells(seed):
    draw, rng = drawn(SAFE, seed)
    X = sweep.build(draw, rng)
    X = X * np.exp(2j * np.pi * rng.random(draw.p)) + 1j * X[::-1]
    case = case_of(X.astype("F" if draw.dtype in ("float32", "float16") else "D"), draw)
    held = sparse.csr_array(case.X) if draw.store == "sparse" else case.X
    assert judge(case, model_for(draw).fit(held)) == [], draw


@pytest.mark.parametrize("seed", range(12))
def test_blanks_give_the_answer_of_the_completed_table(seed):
    theme = sweep.Theme(
        (150, 400), (8, 20), "power:1", "none:1 offset:1", "float64:1", counts="one:1 few:1"
    )
    draw, rng = drawn(theme, seed)
    X = sweep.build(draw, rng)
    X[np.arange(0, len(X), 3), rng.integers(X.shape[1], size=len(X[::3]))] = np.nan
    model = kh.PCA(draw.k, scale=draw.scale, missing="impute").fit(X)
    truth = case_of(model.impute(X), draw).sdev[: draw.k] ** 2
    assert_allclose(model.explained_variance_, truth, rtol=1e-5, err_msg=str(draw))


def held_variances(name, X, draw, rng):
    """Return the eigenvalues of the PCA that a method holds, with the divisor n - 1."""
    k, scale, n = min(draw.k, 2), draw.scale, len(X)
    if name == "PCR":
        model = kh.PCR(k, scale=scale).fit(X, rng.normal(size=n))
        return model.pca_.explained_variance_
    if name == "PCAMonitor":
        return kh.PCAMonitor(k, scale=scale, limits="classical").fit(X).pca_.explained_variance_
    if name == "KernelPCA":
        return kh.KernelPCA(k, kernel="linear", scale=scale).fit(X).eigenvalues_ / (n - 1)
    if name == "EOF":
        return kh.EOF(k, scale=scale).fit(X).explained_variance_
    return kh.FAMD(k).fit(pd.DataFrame(X)).eigenvalues_


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("name", ["PCR", "PCAMonitor", "KernelPCA", "EOF", "FAMD"])
def test_methods_that_hold_a_pca(name, seed):
    theme = sweep.Theme(
        (60, 700),
        (8, 30),
        spectra="power:1 flat:1 ties:1 counts:1",
        hazards="none:1 offset:1 sorted:1 copies:1",
        types="float64:1 float32:1",
    )
    draw, rng = drawn(theme, 100 + seed)
    X = sweep.build(draw, rng)
    case, found = Case(X, 2, draw.scale or name == "FAMD"), held_variances(name, X, draw, rng)
    rtol = TOLERANCES[case.precision][0]
    assert_allclose(found, case.sdev[: len(found)] ** 2, rtol=rtol, err_msg=str(draw))
