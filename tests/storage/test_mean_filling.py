import dask.array as da
import numpy as np
import pytest
from scipy import sparse
from truth import assert_same_model, correlated, low_rank

import karhunen as kh
from karhunen._sources import stream
from karhunen.errors import DataError


def blanked(seed, n, p, offset=0.0):
    X = correlated(seed, n, p) + offset
    X[np.random.default_rng(seed).random(X.shape) < 0.15] = np.nan
    X[: n // 2, 1] = np.nan  # Whole blocks know nothing of this column.
    X[-n // 4 :] = correlated(seed, n, p)[-n // 4 :] + offset  # And some have no blank.
    return X, np.where(np.isnan(X), np.nanmean(X, axis=0), X)


@pytest.mark.parametrize(("n", "p", "offset"), [(400, 6, 0), (400, 6, 1e6), (40, 90, 3)])
@pytest.mark.parametrize("scale", [False, True])
def test_every_storage_gives_the_filled_table_at_no_extra_pass(
    n, p, offset, scale, tmp_path, monkeypatch
):
    monkeypatch.setattr(stream, "BLOCK_BYTES", n * p)
    X, filled = blanked(0, n, p, offset)
    weights = np.random.default_rng(1).integers(3, size=n)
    for name, values in (("X", X), ("filled", filled)):
        np.savetxt(tmp_path / f"{name}.csv", values, delimiter=",")
    model, expected = kh.PCA(3, scale=scale, missing="mean"), kh.PCA(3, scale=scale).fit(filled)
    for rows in (
        X,
        sparse.csr_array(X),
        da.from_array(X, (n // 7, p)),
        kh.scan(tmp_path / "X.csv"),
    ):
        assert_same_model(model.fit(rows), expected, 1e-6)
    plain = kh.PCA(3, scale=scale).fit(kh.scan(tmp_path / "filled.csv"))
    assert model.fit_info_.passes <= plain.fit_info_.passes
    repeated = kh.PCA(3, scale=scale, missing="mean").fit(X.repeat(weights, axis=0))
    assert_same_model(
        model.fit(da.from_array(X, (n // 7, p)), sample_weight=weights), repeated, 1e-6
    )


def test_a_row_that_lacks_the_main_column_of_an_axis_is_not_thrown_far():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 6))
    X[:, 1:] += 2 * rng.normal(size=(2000, 1))
    whole, X[:20, 0] = X.copy(), np.nan
    model = kh.PCA(2, scale=True, missing="mean").fit(X)
    rows = X, np.where(np.isnan(X), model.mean_, X)
    ours, of_the_mean = (
        np.linalg.norm((model.transform(x) - model.transform(whole))[:20]) for x in rows
    )
    # The others say nothing of that column, so its mean is the best guess.
    assert ours < 1.1 * of_the_mean


def test_without_noise_new_rows_are_placed_by_least_squares():
    X = low_rank(0, 80, 50, 3, 1e-5)[0]
    model, new = kh.PCA(3, missing="mean").fit(X[:70]), X[70:].copy()
    new[np.random.default_rng(0).random(new.shape) < 0.5] = np.nan
    expected = [
        np.linalg.lstsq(model.components_.T[known], (row - model.mean_)[known])[0]
        for row, known in zip(new, ~np.isnan(new), strict=True)
    ]
    np.testing.assert_allclose(model.transform(new), expected, atol=1e-6)


def test_binomial_scaling():
    X = np.random.default_rng(0).binomial(2, np.linspace(0, 0.9, 12), (200, 12))
    f = X.mean(axis=0)[1:] / 2
    expected = kh.PCA(3).fit_transform(X[:, 1:] / np.sqrt(2 * f * (1 - f)))
    np.testing.assert_allclose(kh.PCA(3, scale="binomial").fit_transform(X), expected, atol=1e-9)
    with pytest.raises(DataError, match="from 0 to 2"):
        kh.PCA(3, scale="binomial").fit(np.where(X == 2, 9, X))


def test_intervals_with_blanks_hold_the_estimate():
    X = blanked(0, 60, 5)[0]
    ends = kh.bootstrap(X, model := kh.PCA(2, missing="mean"), n_resamples=20).eigenvalues
    assert np.all(
        (ends["lower"] < (own := model.fit(X).explained_variance_)) & (own < ends["upper"])
    )


def test_a_small_table_with_blanks_gets_its_count_of_components():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 2)).repeat(4, axis=1) + 0.4 * rng.normal(size=(80, 8))
    X[rng.random(X.shape) < 0.1] = np.nan
    assert kh.analyze(X, kh.PCA(3, missing="mean")).statistics["recommended_components"] == 2
