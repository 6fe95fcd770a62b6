import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from truth import RCase

import karhunen as kh
from karhunen._models.categorical import dca
from karhunen.errors import AccuracyWarning, KarhunenWarning, ParameterError

CASE = RCase("dca")
DUNE = CASE.X


def gradient(length):
    """Sites along one gradient, and species whose responses have a standard deviation of one."""
    sites, optima = np.linspace(0, length, 60), np.linspace(-4, length + 4, 90)
    return sites, np.exp(-((sites[:, None] - optima) ** 2) / 2)


def test_every_value_of_vegan():
    result = kh.analyze(DUNE, kh.DCA())
    CASE.check(
        eigenvalues=result.model.eigenvalues_,
        decorana_values=result.model.decorana_values_,
        total_inertia=result.model.total_inertia_,
        axis_lengths=result.tables["axis_lengths"]["length"],
        row_scores=result.rows.coordinates,
        col_scores=result.columns.coordinates,
    )
    assert "3.70 standard deviations" in result.findings[1]
    assert "nan" not in repr(result).split()
    assert "nan%" not in repr(result)


def test_order_storage_scale_and_seed_do_not_matter():
    cells, expected = DUNE.to_numpy(), kh.DCA().fit_transform(DUNE)
    assert_allclose(kh.DCA().fit_transform(cells[::-1, ::-1])[::-1], expected, atol=1e-7)
    assert_allclose(kh.DCA().fit_transform(sparse.csc_array(cells)), expected, atol=1e-7)
    assert_allclose(kh.DCA(random_state=5).fit_transform(cells * 1e-30), expected, atol=1e-7)


@pytest.mark.parametrize(("length", "advice"), [(2, "short gradient"), (8, "calls for unimodal")])
def test_a_planted_gradient_comes_back_in_its_own_units(length, advice):
    sites, abundances = gradient(length)
    result = kh.analyze(abundances, kh.DCA(2))
    first = result.rows.coordinates["PC1"]
    assert abs(np.corrcoef(first, sites)[0, 1]) > 0.999
    assert result.model.axis_lengths_[0] == pytest.approx(length, rel=0.05)
    assert advice in result.findings[1]


@pytest.mark.parametrize("segments", [10, 31])
def test_the_second_axis_is_that_of_the_explicitly_detrended_table(segments):
    P = gradient(8)[1] * np.random.default_rng(0).uniform(0.5, 1, (60, 90))
    model, r, c = kh.DCA(2, segments=segments).fit(P), P.sum(axis=1), P.sum(axis=0)
    first = model.transform(P)[:, 0]
    segment = np.minimum((first - first.min()) / np.ptp(first) * segments, segments - 1) // 1
    blocks = [(segment + start) // 3 for start in range(3)]
    means = [(same := (each[:, None] == each) * r) / same.sum(axis=1)[:, None] for each in blocks]
    there_and_back = (P / c).T @ (np.eye(60) - np.mean(means, axis=0)) @ (P / r[:, None])
    assert model.decorana_values_[1] == pytest.approx(np.linalg.eigvals(there_and_back).real.max())


def test_without_rescaling_the_first_axis_is_that_of_ca():
    dca, ca = kh.DCA(1, rescaling_cycles=0).fit(DUNE), kh.CA(1).fit(DUNE)
    # Hill's scaling of the standard coordinates.
    expected = ca.column_coordinates_ / np.sqrt(ca.eigenvalues_ * (1 - ca.eigenvalues_))
    assert_allclose(abs(dca.column_coordinates_), abs(expected))
    assert_allclose(dca.eigenvalues_, ca.eigenvalues_)


def test_downweighting_is_an_analysis_of_the_downweighted_table():
    frequencies = DUNE.sum() ** 2 / (DUNE**2).sum()
    weights = np.minimum(frequencies / (frequencies.max() / 5), 1)
    roles = {"supplementary_rows": "extra"}
    table = DUNE.copy()
    table.loc["extra"] = DUNE.iloc[13]
    got = kh.analyze(table, kh.DCA(downweight=True), **roles)
    expected = kh.analyze(table * weights, kh.DCA(), **roles)
    assert_allclose(got.model.column_weights_, weights)
    for name in ("row_coordinates", "column_coordinates", "supplementary_row_coordinates"):
        assert_allclose(got.tables[name], expected.tables[name], atol=1e-7)
    assert f"{sum(weights < 1)} rare columns were down-weighted." in got.notes


def test_blocks_that_share_nothing_are_reported():
    with pytest.warns(KarhunenWarning, match="falls into blocks"):
        model = kh.DCA(2).fit(np.kron(np.eye(2), DUNE))
    assert np.isfinite(model.column_coordinates_).all()


def test_stopping_short_is_reported(monkeypatch):
    monkeypatch.setattr(dca, "_MAX_PASSES", 3)
    with pytest.warns(AccuracyWarning, match="DCA1 stopped at a residual"):
        kh.DCA(1).fit(DUNE)


@pytest.mark.filterwarnings("ignore:.*(empty|falls into blocks)")
def test_small_and_sparse_tables_give_finite_scores():
    rng = np.random.default_rng(0)
    for _ in range(60):
        counts = rng.poisson(rng.choice([0.3, 1]), rng.integers(2, 12, 2))
        counts[[0, 1], [0, 1]] += 1
        assert np.isfinite(kh.DCA().fit_transform(counts)).all()


@pytest.mark.parametrize("options", [{"segments": 1}, {"rescaling_cycles": -1}, {"downweight": 1}])
def test_bad_parameters(options):
    with pytest.raises(ParameterError, match=f"{next(iter(options))}=.* is not valid"):
        kh.DCA(**options).fit(DUNE)
