"""Long sums do not drift, low bits are kept, and rounding is never taken for variation."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from truth import correlated, needs_long_doubles, variances

import karhunen as kh
from karhunen.errors import AccuracyWarning, DataError, KarhunenWarning


def one_hot(n_rows, n_columns, per_row=1):
    """Entries of 0.1, mostly in the first few columns; and the eigenvalues."""
    levels = np.minimum(np.random.default_rng(0).geometric(0.3, n_rows), n_columns) - 1
    counts = np.bincount(levels)
    scatter = np.diag(counts) - np.outer(counts, counts) / n_rows
    values = np.linalg.eigvalsh(scatter)[::-1] * float(np.float32(0.1)) ** 2 / (n_rows - 1)
    X = sparse.csr_array((np.full(n_rows, 0.1, "f"), levels, np.arange(n_rows + 1)))
    X.resize(n_rows, n_columns)
    return sparse.hstack([X] * per_row, format="csr"), values * per_row


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(("n_rows", "per_row"), [(600_000, 1), (60_000, 40)])
def test_sums_down_sparse_columns(n_rows, per_row):
    X, expected = one_hot(n_rows, 64, per_row)
    model = kh.PCA(2, svd_solver="lanczos").fit(X)
    assert model.fit_info_.precision == "float32"
    assert_allclose(model.explained_variance_, expected[:2], rtol=min(model.fit_info_.error, 2e-5))


@pytest.mark.usefixtures("either_way")
def test_sums_along_sparse_rows():
    X = sparse.csr_array(np.outer([0.1, 0, 0, 0.3, 0], np.ones(400_000)).astype("f"))
    model = kh.PCA(1).fit(X)
    expected = (np.array([0.1, 0, 0, 0.3, 0]) - 0.08) * 400_000**0.5
    assert_allclose(model.transform(X)[:, 0], expected, rtol=1e-5)


def test_the_bound_of_a_sparse_scatter_covers_its_drift():
    X, expected = one_hot(600_000, 64)
    X = X.astype(float) / 3
    model = kh.PCA(2, svd_solver="covariance_eigh").fit(X)
    assert_allclose(model.explained_variance_, expected[:2] / 9, rtol=model.fit_info_.error)


SMALL = np.random.default_rng(0).integers(-100, 100, (200, 3))


@needs_long_doubles
@pytest.mark.parametrize("suffix", ["npy", "csv", "parquet"])
def test_scanned_integers_keep_their_low_bits(suffix, tmp_path):
    path, frame = tmp_path / f"ticks.{suffix}", pd.DataFrame(SMALL + 2**60, columns=list("abc"))
    if suffix == "npy":
        np.save(path, frame)
    else:
        getattr(frame, f"to_{suffix}")(path, index=False)
    assert_allclose(kh.PCA().fit(kh.scan(path)).explained_variance_, variances(SMALL), rtol=1e-9)


@needs_long_doubles
@pytest.mark.parametrize("kind", ["int64", "uint64", "Int64"])
def test_long_integers_beside_fractions(kind, tmp_path):
    near = pd.DataFrame({"ticks": SMALL[:, 0], "level": SMALL[:, 1] / 8 + SMALL[:, 0] / 16})
    frame = near.assign(ticks=(near["ticks"] + 2**60).astype(kind))
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_parquet(tmp_path / "t.parquet")
    for data in (frame, kh.scan(tmp_path / "t.csv"), kh.scan(tmp_path / "t.parquet")):
        assert_allclose(kh.PCA().fit_transform(data), kh.PCA().fit_transform(near), atol=1e-9)
    assert_allclose(kh.analyze(frame).eigenvalues["eigenvalue"], variances(near.to_numpy(), True))


@pytest.mark.parametrize("model", [kh.KernelPCA(1), kh.RobustPCA(1)])
def test_a_method_that_rounds_long_integers_says_so(model):
    with pytest.raises(DataError, match="lose its last digits"):
        model.fit(np.c_[SMALL, 2**60 + 100 * SMALL[:, 0]])
    with pytest.warns(AccuracyWarning, match="rounded by up to 1e-04 of its range"):
        model.fit(np.c_[SMALL, 2**60 + 10001 * SMALL[:, 0]])


def with_closure(dtype):
    """Add percentages that sum to 100 in every row, but for the last bit or two."""
    X = correlated(0, 300, 70, dtype)
    total = (100 * np.random.default_rng(1).dirichlet(np.ones(4), 300)).astype(dtype).sum(axis=1)
    assert np.ptp(total) > 0
    return X, np.c_[X, total]


def streamed(model, X):
    """In order of the last column, so that most batches are exactly constant there."""
    for batch in np.array_split(X[np.argsort(X[:, -1])], 4):
        model.partial_fit(batch)
    return model


FITS = {
    "array": lambda model, X: model.fit(X),
    "sparse": lambda model, X: model.fit(sparse.csr_array(X)),
    "complex": lambda model, X: model.fit(X * 1j),
    "full": lambda model, X: model.set_params(svd_solver="full").fit(X),
    "lanczos": lambda model, X: model.set_params(svd_solver="lanczos").fit(X),
    "unweighted outlier": lambda model, X: model.fit(
        np.r_[X, X[:1] * 0], sample_weight=[1] * 300 + [0]
    ),
    "stream": streamed,
}


@pytest.mark.parametrize("dtype", ["d", "f"])
@pytest.mark.parametrize("way", FITS)
def test_a_column_constant_but_for_rounding_is_not_standardised(way, dtype):
    clean, X = with_closure(dtype)
    with pytest.warns(KarhunenWarning, match="last bits vary in column 70"):
        axes = (model := FITS[way](kh.PCA(3, scale=True), X)).components_
    assert_allclose(model.explained_variance_, variances(clean, scale=True)[:3], rtol=1e-5)
    assert not axes[:, -1].any()


@pytest.mark.filterwarnings("ignore:Only the last bits")
@pytest.mark.parametrize("dtype", ["d", "f"])
def test_nor_does_it_change_the_estimates_of_blanks(dtype):
    clean, X = with_closure(dtype)
    clean[::7, 2] = X[::7, 2] = X[5, -1] = np.nan
    found, expected = (kh.PCA(3, scale=True, missing="impute").fit(x).impute(x) for x in (X, clean))
    assert_allclose(found, np.c_[expected, np.full(300, 100)], atol=2e-3)


@pytest.mark.parametrize("dtype", ["d", "f"])
def test_analyze_sets_it_aside_by_its_own_type(dtype):
    clean, X = with_closure(dtype)
    result = kh.analyze(pd.DataFrame(clean[:, :5], dtype=float).assign(closure=X[:, -1]))
    assert 'Set aside as constant: "closure".' in result.notes


def test_tiny_units_large_offsets_and_one_spike_still_vary():
    X = correlated(0, 5000, 4)
    moved = X * [1e-20, 1, 1e-3, 1] + [0, 1e9, 1e5, 0]
    assert_allclose(kh.PCA(scale=True).fit(moved).explained_variance_, variances(X, True), 1e-5)
    spiked = np.c_[X, np.full(5000, 1000)].astype("f")
    spiked[7, -1] += 0.01  # The deviation is about one epsilon of the mean, and the range is 80.
    assert kh.PCA(scale=True).fit(spiked).explained_variance_.sum() == pytest.approx(5)


@needs_long_doubles
@pytest.mark.parametrize("kind", ["dask", "objects", "lists"])
def test_long_integers_in_any_container(kind):
    rng = np.random.default_rng(0)
    small = pd.DataFrame({"t": rng.integers(0, 100, 40), "x": 20 * rng.normal(size=40)})
    frame = small.assign(t=small["t"] + 17 * 10**17)
    cells = frame.astype(object).to_numpy()
    data = {"dask": dd.from_pandas(frame, 2), "objects": cells, "lists": cells.tolist()}[kind]
    assert_allclose(kh.PCA().fit(data).explained_variance_, variances(small.to_numpy()), 1e-9)


@needs_long_doubles
def test_long_integers_beside_blanks_in_a_file(tmp_path):
    near = pd.DataFrame(SMALL, columns=list("abc")).astype({"a": float, "c": "Int64"})
    near.loc[2, "a"] = np.nan
    near.assign(c=near["c"] + 2**60).to_parquet(path := tmp_path / "t.parquet")
    model = kh.PCA(2, scale=True, missing="mean")
    assert_allclose(model.fit_transform(kh.scan(path)), model.fit_transform(near), atol=1e-9)
    near.loc[5, "c"] = pd.NA
    near.assign(c=near["c"] + 2**60).to_parquet(path)
    found, expected = (kh.analyze(x).eigenvalues for x in (kh.read_table(path, numeric="c"), near))
    assert_allclose(found, expected, 1e-3)
