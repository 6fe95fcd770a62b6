import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from truth import RCase

import karhunen as kh
from karhunen._sources.source import Block
from karhunen._sources.stream import StreamSource
from karhunen.errors import DataError, KarhunenWarning, ParameterError

CASE = RCase("ca")
ACTIVE = CASE.X.drop(index=CASE.params["sup_rows"])


def by_svd(counts):
    P = counts / counts.sum()
    r, c = P.sum(axis=1), P.sum(axis=0)
    U, s, _ = np.linalg.svd((P - np.outer(r, c)) / np.sqrt(np.outer(r, c)), full_matrices=False)
    return s**2, U * s / np.sqrt(r)[:, None]


def streamed(cells):
    def read():
        return (Block(cells[start : start + 5], start=start) for start in range(0, len(cells), 5))

    return StreamSource(read, cells.shape[1], cells.dtype)


def test_every_value_of_factominer():
    roles = {
        "supplementary": CASE.params["sup_columns"],
        "supplementary_rows": CASE.params["sup_rows"],
    }
    result = kh.analyze(CASE.table, kh.CA(), **roles)
    CASE.check(
        eigenvalues=result.model.eigenvalues_,
        chi_square=result.statistics["chi_square"],
        row_coord=result.rows.coordinates,
        row_cos2=result.rows.cos2,
        row_contrib=100 * result.rows.contributions,
        col_coord=result.columns.coordinates,
        col_cos2=result.columns.cos2,
        col_contrib=100 * result.columns.contributions,
        sup_row_coord=result.supplementary_rows.coordinates,
        sup_row_cos2=result.supplementary_rows.cos2,
        sup_col_coord=result.supplementary_columns.coordinates,
        sup_col_cos2=result.supplementary_columns.cos2,
    )
    assert_allclose(result.model.column_coordinates_, result.columns.coordinates)
    assert_allclose(result.model.transform(ACTIVE.iloc[:, ::-1]), result.rows.coordinates)


def test_chi_square_is_pearsons_and_splits_by_axis():
    result, test = kh.analyze(ACTIVE, kh.CA(2)), stats.chi2_contingency(ACTIVE)
    assert result.statistics["df"] == test.dof
    assert result.statistics["p_value"] == pytest.approx(test.pvalue)
    assert result.statistics["cramers_v"] == pytest.approx(
        stats.contingency.association(ACTIVE.astype(int))
    )
    split = CASE["eigenvalues"] * ACTIVE.to_numpy().sum()
    assert_allclose(result.tables["chi_square"]["chi_square"], split)
    assert result.rows.masses.sum().tolist() == pytest.approx([1, 1])
    assert result.columns.masses.sum().tolist() == pytest.approx([1, 1])


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array, sparse.coo_matrix, streamed])
@pytest.mark.parametrize("shape", [(40, 9), (7, 30)])
def test_any_storage_gives_the_svd(store, shape):
    counts = np.random.default_rng(1).poisson(1.5, shape)
    values, rows = by_svd(counts)
    result = kh.analyze(store(counts), kh.CA(3))
    assert_allclose(result.eigenvalues["eigenvalue"], values[:-1])
    assert_allclose(abs(result.rows.coordinates), abs(rows[:, :3]), atol=1e-10)
    assert_allclose(result.rows.cos2, (rows**2 / (rows**2).sum(1)[:, None])[:, :3], atol=1e-10)
    assert_allclose(
        result.model.transform(store(counts)), kh.CA(3).fit_transform(counts), atol=1e-10
    )


def test_dask_and_single_precision():
    array = pytest.importorskip("dask.array")
    cells, expected = ACTIVE.to_numpy(), kh.CA().fit_transform(ACTIVE)
    assert_allclose(kh.CA().fit_transform(array.from_array(cells, (5, 5))).compute(), expected)
    single = kh.CA().fit_transform(cells.astype(np.float32))
    assert single.dtype == np.float32
    assert_allclose(single, expected, atol=1e-7)


def test_small_integers_do_not_overflow():
    counts = np.random.default_rng(0).integers(100, 255, (30, 6), np.uint8)
    for store in (np.asarray, sparse.csr_array):
        assert_allclose(kh.CA().fit(store(counts)).eigenvalues_, by_svd(counts * 1.0)[0][:5])


def test_weights_are_repeats():
    weights = np.arange(14) % 3
    extra = CASE.table.loc[ACTIVE.index, [*ACTIVE, "thirty"]]
    got = kh.analyze(extra, kh.CA(), weights=weights, supplementary="thirty")
    expected = kh.analyze(
        extra.iloc[np.repeat(range(14), weights)], kh.CA(), supplementary="thirty"
    )
    assert dict(got.statistics) == pytest.approx(dict(expected.statistics))
    for name in ("column_coordinates", "column_cos2", "supplementary_column_cos2"):
        assert_allclose(got.tables[name], expected.tables[name])


def test_a_group_lies_where_its_pooled_row_would():
    groups = np.array(list("ab") * 7)
    result = kh.analyze(ACTIVE.assign(kind=groups), kh.CA())
    assert_allclose(
        result.categories.coordinates, result.model.transform(ACTIVE.groupby(groups).sum())
    )
    assert_allclose(result.categories.cos2.sum(axis=1), 1)


def test_a_supplementary_measurement_is_placed_by_correlation():
    first = kh.CA().fit_transform(ACTIVE)[:, 0]
    table = ACTIVE.assign(score=3 - 2 * first, again=ACTIVE["cep"])
    result = kh.analyze(table, kh.CA(), supplementary=["score", "again"])
    assert_allclose(result.supplementary_columns.correlations, [[-1, 0, 0, 0]], atol=1e-10)
    placed = result.supplementary_columns.coordinates.loc["again"]
    assert_allclose(placed, result.columns.coordinates.loc["cep"])


@pytest.mark.parametrize("kind", [kh.CA, kh.DCA])
class TestCounts:
    @pytest.mark.parametrize(
        ("value", "words"), [(-2, "is -2. Negative"), (np.nan, "missing"), (np.inf, "infinite")]
    )
    def test_a_bad_cell_is_named(self, kind, value, words):
        table, fitted = ACTIVE.astype(float), kind().fit(ACTIVE)
        table.loc["war", "cep"] = value
        for call in (kind().fit, fitted.transform):
            with pytest.raises(DataError, match=f'Row "war", column "cep": .*{words}'):
                call(table)
            for store in (sparse.csr_array, streamed):
                with pytest.raises(DataError, match=f"Row 9, column 1: .*{words}"):
                    call(store(table.to_numpy()))

    def test_empty_rows_and_columns_are_named_and_change_nothing(self, kind):
        table = ACTIVE.reindex([*ACTIVE.index, "none"], fill_value=0).assign(never=0)
        with pytest.warns(KarhunenWarning) as caught:
            model = kind().fit(table)
        assert [str(each.message).split(".")[0] for each in caught] == [
            '1 row is empty: "none"',
            '1 column is empty: "never"',
        ]
        expected = kind().fit_transform(ACTIVE)
        assert_allclose(model.transform(ACTIVE.assign(never=9)), expected, atol=1e-7)
        with pytest.warns(KarhunenWarning, match='"none"'):
            assert_allclose(model.transform(table)[-1], 0, atol=1e-12)
        notes = " ".join(kh.analyze(table, kind()).notes)
        assert 'empty: "never"' in notes
        assert 'empty: "none"' in notes

    def test_analyze_reads_blanks_as_zeros(self, kind):
        table = RCase("dca").X
        result = kh.analyze(table.where(table > 0), kind(2))
        assert_allclose(result.model.eigenvalues_, kind(2).fit(table).eigenvalues_)
        assert "403 blank cells were read as a count of 0." in result.notes

    def test_equal_profiles_have_no_inertia(self, kind):
        result = kh.analyze(np.outer([1, 3, 7, 2], [2, 5, 11]), kind())
        assert not result.model.eigenvalues_.any()
        assert not result.rows.coordinates.to_numpy().any()

    def test_what_cannot_be_analysed(self, kind):
        with pytest.raises(DataError, match="needs them in 2 of each"):
            kind().fit([[1, 2], [0, 0]])
        with pytest.raises(DataError, match="Complex"):
            kind().fit(ACTIVE * 1j)
        with pytest.raises(ParameterError, match="at most 4"):
            kind(5).fit(ACTIVE)
        with pytest.raises(ParameterError, match="n_components=0 is not valid"):
            kind(0).fit(ACTIVE)


def test_weights_and_totals_that_cannot_be_used():
    with pytest.raises(DataError, match="Every sample_weight is zero"):
        kh.CA().fit(ACTIVE, sample_weight=np.zeros(14))
    with pytest.raises(DataError, match="more than a float64"):
        kh.CA().fit(np.full((3, 3), 1e308))


def test_choosing_the_axes():
    counts = np.random.default_rng(0).poisson(5, (12, 9))
    assert [kh.CA(k).fit(counts).n_components_ for k in (None, "auto", 2)] == [8, 5, 2]
    assert kh.CA(0.75).fit(ACTIVE).n_components_ == 2
    assert kh.CA().fit(np.tile(counts[:3], (4, 1))).n_components_ == 2


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (np.kron(np.eye(2), [[50, 20], [10, 60]]), "falls into blocks"),
        ([[1, 2, 1], [2, 1, 1], [1, 1, 3]], "expected count is under 5"),
        ([[10, 20, 30], [11, 19, 30], [9, 20, 31]], "could be independent"),
        ([[9, 2, 11], [2, 5, 7], [1, 1, 2]], "The column 2 is the sum of the others"),
        ([[9, 2], [2, 5], [11, 7]], "The row 2 is the sum of the others"),
        ([[1.5, 2, 1], [2, 1, 1], [1, 1, 3]], "independence was not tested"),
    ],
)
def test_cautions(cells, words):
    result = kh.analyze(pd.DataFrame(cells), kh.CA())
    assert words in " ".join(result.notes + result.findings)


@pytest.mark.parametrize("kind", [kh.CA, kh.DCA])
def test_a_constant_column_is_not_a_species(kind):
    counts = pd.DataFrame(np.random.default_rng(4).poisson(5, (12, 20))).add_prefix("taxon")
    result = kh.analyze(table := counts.assign(n_taxa=20), kind())
    assert 'Set aside as constant: "n_taxa".' in result.notes
    pd.testing.assert_frame_equal(result.eigenvalues, kh.analyze(counts, kind()).eigenvalues)
    assert "n_taxa" in kh.analyze(table, kind(), columns=list(table)).active_columns


def test_equal_counts_that_may_be_real_are_kept_and_named():
    counts = pd.DataFrame(np.random.default_rng(4).poisson(5, (12, 6)))
    for table in (counts[:3].assign(common=7), (counts > 4).astype(int).assign(common=1)):
        result = kh.analyze(table, kh.CA())
        assert "common" in result.active_columns
        assert any("the same number in every row" in note for note in result.notes)
