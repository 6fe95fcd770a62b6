"""The tables of `analyze`, against FactoMineR and against their definitions."""

import dataclasses
import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from truth import RCase, correlated, dataset

import karhunen as kh


def cloud(prefix, elements, contributions=True):
    found = {f"{prefix}_coord": elements.coordinates, f"{prefix}_cos2": elements.cos2}
    return found | ({f"{prefix}_contrib": 100 * elements.contributions} if contributions else {})


def test_supplementary_elements_match_factominer():
    r = RCase("pca_supplementary")
    result = kh.analyze(
        r.table,
        kh.PCA(5, scale=True, ddof=0),
        supplementary=["Rank", "Points", "Competition"],
        supplementary_rows=r.params["sup_rows"],
    )
    r.check(
        eigenvalues=result.eigenvalues["eigenvalue"],
        **cloud("row", result.rows),
        **cloud("var", result.columns),
        **cloud("sup_row", result.supplementary_rows, False),
        **cloud("sup_var", result.supplementary_columns, False),
        **cloud("category", result.categories, False),
        category_vtest=result.categories.v_test,
        eta2=result.tables["eta2"],
        dimdesc_qualitative_p=result.tables["eta2_p_value"],
        dimdesc_category_p=result.categories.p_value,
    )
    expected = r["dimdesc_quantitative_p"]
    p_values = pd.concat([result.columns.p_value, result.supplementary_columns.p_value])
    assert_allclose(p_values.loc[expected.index].iloc[:, :3], expected, rtol=1e-7)
    first = result.tables["axis_description"].loc["PC1"]
    assert set(first[first["measure"] == "correlation"]["name"]) == set(
        expected.index[expected["1"] < 0.05]
    )


def test_weights_match_factominer():
    r = RCase("pca_weighted")
    model = kh.PCA(5, scale=True, ddof=0, column_weights=r.params["column_weights"])
    result = kh.analyze(r.table, model, columns=r.columns, weights="Rank")
    r.check(center=result.model.mean_, scale=result.model.scale_)
    r.check(
        eigenvalues=result.eigenvalues["eigenvalue"],
        **cloud("row", result.rows),
        **cloud("var", result.columns),
    )
    assert not hasattr(model, "components_")


@pytest.mark.parametrize("options", [{}, {"scale": True, "whiten": True}, {"ddof": 0}])
def test_the_parts_add_up(options):
    X = dataset("usarrests")
    result = kh.analyze(X.assign(copy=X["Rape"]), kh.PCA(**options), supplementary="copy")
    for elements in (result.rows, result.columns):
        assert_allclose(elements.cos2.sum(axis=1), 1)
        assert_allclose(elements.contributions.sum(), 1)
    assert_allclose(
        result.supplementary_columns.coordinates.iloc[0], result.columns.coordinates.loc["Rape"]
    )
    scores = result.rows.coordinates
    assert_allclose(result.columns.correlations, np.corrcoef(X.T, scores.T)[:4, 4:])
    split = kh.analyze(X, kh.PCA(2, **options)).tables["column_variance"]
    assert_allclose(split.sum(axis=1), X.var(ddof=options.get("ddof", 1)))


def test_weights_are_repeats_in_the_tests_too():
    iris = dataset("iris").reset_index(drop=True)
    repeats = np.arange(150) % 3
    weighted = kh.analyze(iris, kh.PCA(2), weights=repeats)
    repeated = kh.analyze(iris.loc[iris.index.repeat(repeats)], kh.PCA(2))
    for name in (
        "eigenvalues",
        "category_v_test",
        "category_cos2",
        "eta2_p_value",
        "column_p_value",
    ):
        assert_allclose(weighted.tables[name], repeated.tables[name], rtol=1e-7)


def test_blanks_in_supplementary_columns_are_left_out():
    iris = dataset("iris")
    iris.iloc[::7, 3:] = np.nan
    result = kh.analyze(iris, kh.PCA(2), supplementary=iris.columns[3:])
    known = iris.dropna()
    scores = result.rows.coordinates["PC2"][known.index]
    expected = stats.pearsonr(scores, known.iloc[:, 3]).pvalue
    assert result.supplementary_columns.p_value["PC2"].item() == pytest.approx(expected)
    expected = stats.f_oneway(*(part for _, part in scores.groupby(known.iloc[:, 4]))).pvalue
    assert result.tables["eta2_p_value"]["PC2"].item() == pytest.approx(expected)


@pytest.mark.parametrize("store", [sparse.csr_array, lambda X: da.from_array(X, 30)])
def test_any_storage(store):
    X = correlated(0, 80, 6)
    got, expected = kh.analyze(store(X), kh.PCA(2)), kh.analyze(X, kh.PCA(2))
    for name in ("eigenvalues", "row_cos2", "column_contributions", "diagnostics"):
        pd.testing.assert_frame_equal(
            got.tables[name], expected.tables[name], check_index_type=False
        )
    assert kh.analyze(store(X)).model.n_components_ == kh.analyze(X).model.n_components_


def test_a_result_cannot_be_changed():
    result = kh.analyze(dataset("usarrests"))
    table = result.rows.coordinates
    table.iloc[:] = 0
    assert result.rows.coordinates.abs().to_numpy().min() > 0
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.notes = ()
    with pytest.raises(TypeError):
        result.tables["eigenvalues"] = table
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_what_is_absent_is_explained():
    result = kh.analyze(dataset("usarrests"))
    assert not result.categories
    with pytest.raises(AttributeError, match="no category v_test"):
        result.categories.v_test  # noqa: B018
    with pytest.raises(KeyError, match='Did you mean "eigenvalues"'):
        result.tables["eigenvalue"]


def test_text_and_html():
    result = kh.analyze(dataset("usarrests").rename(columns={"Murder": "<script>"}))
    assert "62.0%" in repr(result)
    assert "&lt;script&gt;" in result._repr_html_()
    assert "<script>" not in result._repr_html_()
