"""RDA and canonical correspondence analysis."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from truth import RCase, dataset

import karhunen as kh
from karhunen._models.multitable import constrained
from karhunen._models.multitable.association_tests import f_test
from karhunen.errors import DataError, KarhunenWarning, LimitError, ParameterError

SPECIES, SOIL = dataset("varespec"), dataset("varechem")[["Al", "P", "K"]]
MIXED = SOIL[["Al"]].assign(slope=np.resize(["north", "south", "flat"], 24))
both = pytest.mark.parametrize("method", [kh.RDA, kh.CanonicalCA])


def analysed(method, Y=SOIL, X=SPECIES, count=0, **roles):
    return kh.analyze(X, method(n_permutations=count), y=Y, **roles)


@pytest.mark.parametrize(("name", "method"), [("rda", kh.RDA), ("cca", kh.CanonicalCA)])
def test_vegan(name, method):
    case = RCase(name)
    result = analysed(method, case.tables[1][case.params["constraints"]], case.X)
    found = {
        "total_inertia": result.model.total_inertia_,
        "constrained_eigenvalues": result.model.eigenvalues_,
        "residual_eigenvalues": result.tables["residual_eigenvalues"]["eigenvalue"],
        "r_squared": result.statistics["r2"],
        "col_scores": result.columns.coordinates,
        "row_scores_wa": result.rows.coordinates,
        "row_scores_lc": result.rows.fitted_coordinates,
        "biplot": result.tables["constraint_coordinates"],
    }
    assert found.keys() == case.case["values"].keys()
    case.check(**found)
    observed, fitted = result.model.transform(case.X.iloc[3:7, ::-1], SOIL.iloc[6:2:-1, ::-1])
    assert_allclose(observed, result.rows.coordinates[3:7])
    assert_allclose(fitted, result.rows.fitted_coordinates[3:7])


def test_scaled_rda_is_a_pca_of_least_squares_fits():
    Z = ((SPECIES - SPECIES.mean()) / SPECIES.std()).to_numpy()
    design = pd.get_dummies(MIXED).to_numpy(float)
    values = np.linalg.svd(design @ np.linalg.lstsq(design, Z)[0], compute_uv=False) ** 2 / 23
    result = kh.analyze(SPECIES, kh.RDA(scale=True, n_permutations=0), y=MIXED)
    assert_allclose(result.model.eigenvalues_, values[:3])
    assert_allclose(result.statistics["adjusted_r2"], 1 - (1 - values.sum() / 44) * 23 / 20)
    centres = result.rows.coordinates.groupby(MIXED["slope"]).mean()
    assert_allclose(result.tables["constraint_centroids"], centres, atol=1e-10)
    correlations = np.corrcoef(Z.T, result.rows.fitted_coordinates.T)[:44, 44:]
    assert_allclose(result.columns.correlations, correlations, atol=1e-10)


def test_cca_on_one_factor_is_a_ca_of_the_pooled_rows():
    pooled = SPECIES.groupby(MIXED["slope"]).sum().to_numpy()
    expected = np.outer(pooled.sum(axis=1), pooled.sum(axis=0))
    values = np.linalg.svd(pooled / np.sqrt(expected), compute_uv=False)[1:] ** 2
    for X in (SPECIES, sparse.csr_array(SPECIES.to_numpy())):
        assert_allclose(analysed(kh.CanonicalCA, MIXED["slope"], X).model.eigenvalues_, values)


@both
def test_units_and_offsets_of_constraints_do_not_matter(method):
    moved = SOIL * [1e-150, 1, 1e150] + [0, 1e8, 0]
    expected = method().fit(SPECIES, SOIL)
    assert_allclose(method().fit(SPECIES, moved).components_, expected.components_, atol=1e-7)
    single = method().fit(SPECIES.astype("f4"), SOIL)
    assert single.transform(SPECIES.astype("f4")).dtype == single.eigenvalues_.dtype == "f4"
    assert [method(k).fit(SPECIES, SOIL).n_components_ for k in (0.8, "auto", 1)] == [2, 3, 1]


@both
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_collinear_constraints_are_named(method, dtype):
    Y = (SOIL + 1000).assign(total=SOIL["Al"] + SOIL["K"] / 3 + 2000).astype(dtype)
    with pytest.warns(KarhunenWarning, match='"total" follows from "Al" and "K"'):
        model = method().fit(SPECIES, Y)
    assert_allclose(model.eigenvalues_, method().fit(SPECIES, SOIL).eigenvalues_, 1e-4)


def test_nearly_collinear_constraints_get_their_inflation():
    Y = SOIL.assign(close=SOIL["Al"] + np.resize([3, -3, 1], 24))
    result = analysed(kh.RDA, Y)
    inflation = np.diag(np.linalg.inv(Y.corr()))
    assert_allclose(result.tables["constraint_inflation"]["vif"], inflation)
    assert any('inflation over 20: "Al" and "close"' in note for note in result.notes)


def test_f_is_that_of_an_analysis_of_variance():
    from scipy.stats import f_oneway

    y = SPECIES[["Vaccviti"]]
    tests = analysed(kh.RDA, MIXED["slope"], y, 1999).tables["permutation_tests"]
    expected = f_oneway(*(part.iloc[:, 0] for _, part in y.groupby(MIXED["slope"])))
    assert tests.loc["all constraints", "pseudo_f"] == pytest.approx(expected.statistic)
    assert tests.loc["all constraints", "p_value"] == pytest.approx(expected.pvalue, abs=0.05)


def test_weighted_p_value_is_that_of_refitting_every_order():
    counts = np.array([[90, 10, 5], [6, 3, 1], [2, 6, 2], [10, 30, 6], [1, 1, 9]])
    x = np.array([1.0, 4, 2, 3, 7])
    fits = [
        kh.CanonicalCA().fit(counts, x[list(o)]).eigenvalues_[0] for o in permutations(range(5))
    ]
    exact = np.mean(np.array(fits) >= fits[0] * (1 - 1e-9))
    result = analysed(kh.CanonicalCA, x, counts, 9999)
    assert result.statistics["p_value"] == pytest.approx(exact, abs=0.015)


@both
def test_planted_effects_are_found(method):
    rng = np.random.default_rng(0)
    Y = pd.DataFrame(rng.normal(size=(60, 2)), columns=["cause", "noise"])
    counts = rng.poisson(np.exp(3 + np.outer(Y["cause"], np.linspace(-0.3, 0.3, 8))))
    tables = analysed(method, Y, counts, 199).tables
    assert list(tables["permutation_tests"]["p_value"] <= 0.005) == [True, True, False]
    assert list(tables["constraint_tests"]["p_value"] < 0.05) == [True, False]
    alone = method().fit(counts, Y["noise"]).eigenvalues_.sum()
    gained = tables["eigenvalues"]["eigenvalue"].sum() - alone
    assert tables["constraint_tests"].loc["cause", "inertia"] == pytest.approx(gained)
    assert_allclose(tables["permutation_tests"]["inertia"][1:], tables["eigenvalues"]["eigenvalue"])


def test_partial_tests_keep_their_level_under_unequal_masses():
    rng, p_values = np.random.default_rng(1), []
    for seed in range(300):
        roots, (given, other) = np.exp(rng.normal(size=(30, 1))), rng.normal(size=(2, 30, 1))
        table = (3 * given + rng.normal(size=(30, 3))) * roots
        basis = np.linalg.qr(np.c_[roots, given * roots])[0]
        tested = (given + other) * roots
        p_values.append(f_test(table, roots[:, 0], basis, tested, False, 39, seed, None)[1])
    assert 0.05 < np.mean(np.array(p_values) <= 0.1) < 0.16


def test_costly_tests_are_left_out_with_a_note(monkeypatch):
    monkeypatch.setattr(constrained, "_TEST_WORK", 0)
    result = analysed(kh.RDA, count=9)
    assert list(result.tables["permutation_tests"].index) == ["all constraints"]
    assert any("were not tested" in note for note in result.notes)


@both
def test_supplementary_rows_are_new_rows(method):
    X = SPECIES.loc[:, (SPECIES > 0).sum() > 3]
    result = analysed(method, MIXED[::-1], X, supplementary_rows=["18", "15"])
    observed, fitted = method().fit(X[2:], MIXED[2:]).transform(X[:2], MIXED[:2])
    assert_allclose(result.supplementary_rows.coordinates, observed)
    assert_allclose(result.supplementary_rows.fitted_coordinates, fitted)
    odd = MIXED.assign(slope=["west", *MIXED["slope"][1:]])
    notes = analysed(method, odd, X, supplementary_rows="18").notes
    assert any('"west" was not seen in training' in note for note in notes)


def test_tables_with_a_column_of_labels_are_matched_by_it():
    X, Y = SPECIES.rename(index="s{}".format), SOIL.rename(index="s{}".format)[::-1]
    expected = kh.RDA().fit(SPECIES, SOIL).eigenvalues_
    assert_allclose(analysed(kh.RDA, Y.reset_index(), X.reset_index()).model.eigenvalues_, expected)
    X, Y = (each.rename(index=int).reset_index() for each in (SPECIES, SOIL[::-1]))
    assert_allclose(analysed(kh.RDA, Y, X, labels="id").model.eigenvalues_, expected)
    for first, second in ((X, Y), (X.set_index("id"), Y), (X, Y.set_index("id"))):
        assert_allclose(analysed(kh.RDA, second, first).model.eigenvalues_, expected)
    with pytest.raises(DataError, match='Both tables have a column "rank"'):
        analysed(kh.RDA, *(each.rename(columns={"id": "rank"}) for each in (Y, X)))
    with pytest.raises(DataError, match='second table lacks "21"'):
        analysed(kh.RDA, Y[1:], X, labels="id")


def test_analyze_estimates_missing_constraints():
    notes = analysed(kh.CanonicalCA, SOIL.mask(SOIL == 39)).notes
    assert any("2 missing cells of the second table were estimated" in note for note in notes)


@both
@pytest.mark.parametrize(
    ("Y", "message"),
    [
        (None, "requires y"),
        (SOIL.rename(index={"18": "x"}), 'Y lacks "18" and has "x"'),
        (SOIL.mask(SOIL == 39), 'Y, row "18", column "Al": the cell is missing'),
        (SOIL.replace(39, np.inf), 'column "Al": the cell is infinite'),
        (MIXED.replace("flat", None), 'row "24", column "slope": the cell is missing'),
        (SOIL.assign(name=SOIL.index + "x"), "identifies rows"),
        (SOIL.assign(day=pd.date_range("2020", periods=24)), '"day" holds dates'),
        (SOIL.assign(Al=[x if x != 39 else "<40" for x in SOIL["Al"]]), '"<40" is not a number'),
        (SOIL * 0, "No constraint varies"),
        (SOIL * 1j, "Complex data not supported in Y"),
    ],
)
def test_bad_constraints(method, Y, message):
    with pytest.raises(DataError, match=message):
        method().fit(SPECIES, Y)


@both
def test_other_messages(method, monkeypatch):
    with pytest.warns(KarhunenWarning, match='left out as constant: "one"'):
        model = method().fit(SPECIES, MIXED.assign(one="same"))
    with pytest.raises(DataError, match='the level "west" was not seen in training'):
        model.transform(SPECIES, MIXED.assign(one="same").replace("flat", "west"))
    with pytest.raises(DataError, match="Y has 1 columns, and the model was fitted on 3"):
        model.transform(SPECIES, np.ones(24))
    with pytest.raises(ParameterError, match="at most 3"):
        model.set_params(n_components=4).fit(SPECIES, SOIL)
    assert model._constraints.columns == ["Al", "slope", "one"]
    with pytest.warns(KarhunenWarning, match="in effect unconstrained"):
        analysed(method, SOIL[:4], SPECIES[:4], 9)
    with pytest.raises(ParameterError, match="needs a second table"):
        analysed(method, None)
    with pytest.raises(DataError, match="explain nothing"):
        method().fit([[1, 2], [2, 1], [1, 2], [2, 1]], [0, 0, 1, 1])
    with pytest.raises(DataError, match="No column of X varies"):
        method().fit([[1, 2, 4]] * 3, [0, 1, 3])
    monkeypatch.setenv("KARHUNEN_MEMORY_MB", "2")
    with pytest.raises(LimitError, match="all of X at once"):
        method().fit(np.ones((1000, 200)), np.arange(1000))


def test_bad_cells():
    with pytest.raises(DataError, match=r'column "Callvulg": the count is -0\.55'):
        kh.CanonicalCA().fit(-SPECIES, SOIL)
    with pytest.raises(DataError, match="too large or too small"):
        kh.RDA().fit(SPECIES * 1e200, SOIL)
    emptied = SPECIES.mul(SPECIES.index != "18", axis=0)
    with pytest.warns(KarhunenWarning, match='1 row is empty: "18"'):
        model = kh.CanonicalCA().fit(emptied, SOIL)
    assert_allclose(model.eigenvalues_, analysed(kh.CanonicalCA, X=emptied).model.eigenvalues_)
