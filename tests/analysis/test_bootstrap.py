import numpy as np
import pytest
from truth import dataset

import karhunen as kh

AXES = np.linalg.qr(np.random.default_rng(0).standard_normal((4, 4)))[0]


def sample(seed, variances, n=150):
    return np.random.default_rng(seed).standard_normal((n, 4)) * np.sqrt(variances) @ AXES


@pytest.mark.long
def test_coverage():
    variances, values, loadings = np.array([9, 3, 1, 0.3]), [], []
    for seed in range(100):
        found = kh.bootstrap(sample(seed, variances), kh.PCA(2), n_resamples=120, level=0.9)
        ends = found.eigenvalues
        values.append((ends["lower"] <= variances[:2]) & (variances[:2] <= ends["upper"]))
        truth = AXES[:2].T * np.sqrt(variances[:2])
        truth *= np.sign(np.sum(truth * found.loadings.to_numpy(), axis=0))
        loadings.append((found.loadings_lower <= truth) & (truth <= found.loadings_upper))
    assert 0.84 <= np.mean(values) <= 0.96
    assert 0.84 <= np.mean(loadings) <= 0.96


def test_signs_are_aligned_where_the_largest_entry_is_a_toss_up():
    X = np.random.default_rng(0).standard_normal((200, 2)) @ [[3, -3], [0.5, 0.5]]
    found = kh.bootstrap(X, kh.PCA(1), n_resamples=50)
    assert (found.loadings_upper - found.loadings_lower).to_numpy().max() < 1


def test_close_axes_are_named():
    tied = kh.bootstrap(sample(0, [9, 3, 3, 0.3]), kh.PCA(2), n_resamples=20)
    assert "PC2 and PC3" in tied.notes[0]
    assert "PC1" not in tied.notes[0]
    assert not kh.bootstrap(sample(0, [9, 3, 1, 0.3]), kh.PCA(2), n_resamples=20).notes


def test_on_request_in_analyze_with_blanks_and_rotation():
    air = dataset("airquality")
    assert "eigenvalue_intervals" not in kh.analyze(air).tables
    result = kh.analyze(air, kh.PCA(2, scale=True, rotation="varimax"), bootstrap=20)
    strongest = result.columns.coordinates.abs() > 0.7
    assert (result.tables["loadings_lower"] * result.tables["loadings_upper"] > 0)[strongest].all(
        axis=None
    )
