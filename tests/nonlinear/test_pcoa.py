import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist, squareform
from truth import RCase, correlated, dataset

import karhunen as kh
from karhunen.errors import KarhunenError


def test_against_cmdscale_and_vegan():
    case = RCase("pcoa")
    result = kh.analyze(case.X, kh.PCoA(2), samples=case.tables[1])
    test, arrow = result.tables["group_tests"].loc[["Management"]], result.tables["arrow_tests"]
    case.check(
        eigenvalues=result.model.eigenvalues_,
        points=result.rows.coordinates,
        arrow=arrow.iloc[:, :2],
        arrow_r2=arrow["r2"][["A1"]],
        **test[["r2", "f", "dispersion_f"]],
    )
    assert test["p_value"].item() == pytest.approx(case["p_value"].item(), abs=0.006)
    assert arrow["p_value"]["A1"] == pytest.approx(case["arrow_p_value"].item(), abs=0.016)
    assert len(result.tables["negative_eigenvalues"]) == np.sum(case["eigenvalues"] < -1e-9)
    flat = kh.analyze(case.X, kh.PCA(2, scale=True), samples=case.tables[1])
    case.check(pca_f=flat.tables["group_tests"]["f"][["Management"]])


def test_euclidean_distances_give_pca_for_new_rows_too():
    X = correlated(0, 60, 5)
    ours = kh.PCoA(3, metric="euclidean").fit(X[:40]).transform(X)
    np.testing.assert_allclose(abs(ours), abs(kh.PCA(3).fit(X[:40]).transform(X)), atol=1e-9)


@pytest.mark.parametrize("metric", ["braycurtis", "jaccard", "canberra", "cosine"])
def test_precomputed_distances_give_the_same(metric):
    X = dataset("dune").to_numpy(float)
    own = kh.PCoA(3, metric=metric).fit(X[:15])
    given = kh.PCoA(3, metric="precomputed").fit(cdist(X[:15], X[:15], metric))
    np.testing.assert_allclose(
        own.transform(X), given.transform(cdist(X, X[:15], metric)), atol=1e-9
    )


def test_a_triangle_of_distances_is_enough():
    X = dataset("usarrests")[:12]
    whole = pd.DataFrame(cdist(X, X), X.index, X.index)
    sheet = X[["Murder", "Rape"]].mask(np.eye(12, 2, -10, bool))
    expected = kh.analyze(X, kh.PCoA(2, metric="euclidean"), samples=sheet.add_suffix("!"))
    lower, model = whole.where(np.tri(12, k=-1, dtype=bool)), kh.PCoA(2, metric="precomputed")
    for given in (whole, lower, lower.T, lower.iloc[1:, :-1], lower.iloc[1:, :-1].reset_index()):
        result = kh.analyze(given, model, samples=sheet)
        np.testing.assert_allclose(result.rows.coordinates, expected.rows.coordinates)
        np.testing.assert_allclose(result.tables["arrow_tests"], expected.tables["arrow_tests"])
    np.testing.assert_allclose(model.fit_transform(lower), expected.rows.coordinates)


def test_blank_counts_are_absences_and_constant_ones_count():
    table = dataset("dune").assign(everywhere=3)
    result = kh.analyze(table.mask(table == 0), kh.PCoA(2))
    np.testing.assert_allclose(result.rows.coordinates, kh.PCoA(2).fit_transform(table))


def test_empty_rows_lie_together_and_are_named():
    table = dataset("dune")
    table.iloc[:2] = 0
    result = kh.analyze(table, kh.PCoA(2))
    np.testing.assert_allclose(*result.rows.coordinates.to_numpy()[:2])
    assert 'leaving out "1" and "2"' in " ".join(result.findings)


@pytest.mark.parametrize(
    ("rows", "metric", "message"),
    [
        ([[1, 2], [0, 0], [0, 0], [3, 1]], "cosine", "empty row"),
        ([[1, 2], [-1, 0], [3, 1]], "braycurtis", "cannot be negative"),
        ([[1, 2], [2, 0], [3, 1]], "unifrac", "SciPy"),
        ([[1, 0.5], [0.5, 1]], "precomputed", "zeros on its diagonal"),
        ([[0, 1, 2], [3, 0, 1], [2, 1, 0]], "precomputed", "symmetric"),
    ],
)
def test_bad_input(rows, metric, message):
    with pytest.raises(KarhunenError, match=message):
        kh.PCoA(1, metric=metric).fit(rows)


@pytest.mark.parametrize("metric", ["dice", "Dice", "sokalsneath", "rogerstanimoto", "yule"])
def test_distances_of_presence_ignore_how_much(metric):
    counts = np.random.default_rng(0).poisson(1.5, (20, 10))
    model = kh.PCoA(2, metric=metric).fit(counts)
    expected = kh.PCoA(2, metric="precomputed").fit_transform(
        squareform(pdist(counts > 0, metric.lower()))
    )
    np.testing.assert_allclose(model.transform(counts), expected, atol=1e-10)


def test_mahalanobis_distances_are_free_of_units():
    X = np.random.default_rng(0).normal(size=(40, 3))
    model = kh.PCoA(metric="mahalanobis").fit(np.c_[X * [1e6, 1, 1e-3], X[:, 0] + X[:, 1]])
    np.testing.assert_allclose(model.eigenvalues_[:4], [39, 39, 39, 0], atol=1e-6)


def test_a_metric_means_the_same_however_it_is_spelt():
    points = np.random.default_rng(0).normal(size=(8, 3))
    names = list("abcdefgh")
    table = pd.DataFrame(np.linalg.norm(points - points[:, None], axis=2), names, names)
    plain, capital = (
        kh.analyze(table, kh.PCoA(2, metric=x)) for x in ("precomputed", "Precomputed")
    )
    assert capital.notes == plain.notes
    assert capital.rows.coordinates.equals(plain.rows.coordinates)
