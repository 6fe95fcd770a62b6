import numpy as np
import pytest
from truth import DATA, correlated

import karhunen as kh
from karhunen.errors import AccuracyWarning, DataError, ParameterError

Pursuit = kh.PrincipalComponentPursuit


def corrupted(seed, n, p, rank, share):
    """The experiment of Candès, Li, Ma and Wright (2011)."""
    rng = np.random.default_rng(seed)
    low_rank = rng.standard_normal((n, rank)) @ rng.standard_normal((rank, p)) / n
    return low_rank, rng.choice([-1.0, 0, 1], (n, p), p=[share / 2, 1 - share, share / 2])


def error(found, truth):
    return np.linalg.norm(found - truth) / np.linalg.norm(truth)


@pytest.mark.parametrize("share", [0.05, 0.1])
@pytest.mark.parametrize("shape", [(200, 200, 10), (400, 80, 2), (80, 400, 2)])
def test_rank_and_support_are_recovered(shape, share):
    low_rank, sparse = corrupted(0, *shape, share)
    model = Pursuit().fit(low_rank + sparse)
    assert model.rank_ == np.linalg.matrix_rank(model.low_rank_) == shape[2]
    assert np.array_equal(model.sparse_ != 0, sparse != 0)
    assert error(model.low_rank_, low_rank) < 1e-5


@pytest.mark.parametrize(
    ("unit", "spike", "dtype"),
    [(1, 1e15, float), (1, 1e-3, float), (1e-120, 1, float), (1e6, 1, np.float32)],
)
def test_sizes_do_not_matter(unit, spike, dtype):
    low_rank, sparse = corrupted(1, 100, 100, 4, 0.05)
    model = Pursuit().fit(((low_rank + spike * sparse) * unit).astype(dtype))
    assert (model.rank_, model.low_rank_.dtype) == (4, dtype)
    assert np.array_equal(model.sparse_ != 0, sparse != 0)
    assert error(model.low_rank_ / unit, low_rank) < 1e-5


def test_blanks_are_filled_and_new_rows_cleaned():
    low_rank, sparse = corrupted(2, 160, 120, 4, 0.05)
    blank = np.random.default_rng(0).random(sparse.shape) < 0.15
    X = np.where(blank, np.nan, low_rank + sparse)
    model = Pursuit().fit(X[:140])
    assert error(model.low_rank_, low_rank[:140]) < 1e-5
    assert np.array_equal(model.sparse_ != 0, ((sparse != 0) & ~blank)[:140])
    assert error(model.inverse_transform(model.transform(X[140:])), low_rank[140:]) < 1e-5


def test_scaling_lets_columns_have_their_own_units():
    low_rank, sparse = corrupted(3, 120, 100, 3, 0.05)
    units = np.logspace(-4, 4, 100)
    model = Pursuit(scale=True).fit((low_rank + sparse + 7) * units)
    assert error(model.low_rank_ / units - 7, low_rank) < 1e-5


def test_noisy_data_reaches_the_optimum():
    """The truth is the textbook algorithm, with a full SVD and a fixed step."""
    X, penalty = correlated(4, 30, 12), 30**-0.5
    low_rank = multipliers = np.zeros_like(X)
    for _ in range(3000):
        rest = X - low_rank + multipliers
        sparse = np.sign(rest) * np.maximum(np.abs(rest) - penalty, 0)
        left, values, right = np.linalg.svd(X - sparse + multipliers, full_matrices=False)
        low_rank = left * np.maximum(values - 1, 0) @ right
        multipliers = multipliers + X - low_rank - sparse
    model = Pursuit().fit(X)
    assert error(model.low_rank_, low_rank) < 1e-4
    assert error(model.low_rank_ + model.sparse_, X) < 1e-5


def test_either_part_may_be_empty():
    low_rank, sparse = corrupted(5, 60, 60, 2, 0.05)
    for X, rank in ((low_rank, 2), (sparse, 0), (0 * sparse, 0)):
        model = Pursuit().fit(X)
        assert model.rank_ == rank
        np.testing.assert_allclose(model.sparse_, X * (not rank), atol=1e-6)
        assert np.isfinite(model.transform(X)).all()


def test_the_slip_in_the_lab_sheet_comes_first_and_noise_is_admitted():
    result = kh.analyze(kh.read_table(DATA / "lab_sheet.csv"), Pursuit(scale=True))
    worst = result.tables["corrupted_cells"].iloc[0]
    assert (worst.name, worst["value"]) == ("S020", 1260)
    assert any("ordinary noise" in each for each in result.findings)
    assert len(result.tables["estimated_cells"]) == 12


def test_bad_input_and_stopping_short_are_reported():
    X = correlated(0, 20, 4)
    with pytest.warns(AccuracyWarning, match=r"relative error of \d.* in 2 iterations"):
        Pursuit(max_iter=2).fit(X)
    with pytest.raises(ParameterError, match="above 0"):
        Pursuit(sparsity=0).fit(X)
    X[3] = np.nan
    with pytest.raises(DataError, match="Row 3: every cell is missing"):
        Pursuit().fit(X)
