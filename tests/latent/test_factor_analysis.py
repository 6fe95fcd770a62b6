import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from truth import RCase, dataset

import karhunen as kh
from karhunen._cli.main import main
from karhunen._linalg.blanks import incomplete_moments
from karhunen.errors import AccuracyWarning, DataError, LimitError, ParameterError

BFI = dataset("bfi")
HALVES = 0.5 + 0.5 * np.eye(3)
METHODS = ["ml", "principal_axis", "minres"]


def planted(seed, n, k=3, each=4):
    rng = np.random.default_rng(seed)
    loadings = np.kron(np.eye(k), np.ones((each, 1))) * rng.uniform(0.55, 0.85, (k * each, 1))
    noise = np.sqrt(1 - np.sum(loadings**2, axis=1))
    X = rng.standard_normal((n, k)) @ loadings.T + rng.standard_normal((n, k * each)) * noise
    return X, loadings


def as_in_r(model):
    """Return loadings and factor correlations by falling sum of squares, with positive sums."""
    L = model.loadings_
    turn = np.diag(np.sign(L.sum(axis=0)))[:, np.argsort(-np.sum(L**2, axis=0))]
    return L @ turn, turn.T @ model.factor_correlation_ @ turn


def test_maximum_likelihood_matches_factanal():
    case = RCase("factor_ml")
    plain, varimax, promax = (
        kh.FactorAnalysis(5, rotation=rotation).fit(case.X)
        for rotation in (None, "varimax", "promax")
    )
    case.check(
        uniquenesses=plain.uniquenesses_,
        loadings_unrotated=as_in_r(plain)[0],
        loadings_varimax=as_in_r(varimax)[0],
        loadings_promax=as_in_r(promax)[0],
        promax_factor_correlation=as_in_r(promax)[1],
        **{name: plain.statistics_[name] for name in ("objective", "chi_square", "df", "p_value")},
    )


@pytest.mark.parametrize(("name", "method"), [("pa", "principal_axis"), ("minres", "minres")])
def test_least_squares_matches_psych(name, method):
    case = RCase(f"factor_{name}")
    plain = kh.FactorAnalysis(5, method=method).fit(case.X)
    pattern, between = as_in_r(kh.FactorAnalysis(5, method=method, rotation="oblimin").fit(case.X))
    case.check(
        uniquenesses=plain.uniquenesses_,
        loadings_unrotated=as_in_r(plain)[0],
        loadings_oblimin=pattern,
        factor_correlation=between,
    )


def test_factorability_matches_psych():
    case = RCase("factorability")
    result = kh.analyze(case.X, kh.FactorAnalysis())
    assert result.model.n_components_ == result.statistics["recommended_components"] == 5
    case.check(
        kmo=result.statistics["kmo"],
        kmo_per_variable=result.columns.communalities["kmo"],
        **{name: result.statistics[f"bartlett_{name}"] for name in ("chi_square", "df", "p_value")},
    )


@pytest.mark.parametrize("method", METHODS)
def test_three_equal_correlations(method):
    model = kh.FactorAnalysis(1, method=method, n_samples=100).fit(HALVES)
    assert_allclose(model.loadings_, 0.5**0.5, 1e-7)
    assert model.statistics_["kmo"] == pytest.approx(0.6923, abs=5e-5)
    assert model.statistics_["bartlett_chi_square"] == pytest.approx(67.35, abs=5e-3)
    assert "p_value" not in model.statistics_


@pytest.mark.parametrize("kaiser", [None, True, False])
@pytest.mark.parametrize("rotation", ["promax", "oblimin"])
def test_oblique_outputs_agree_in_order(rotation, kaiser):
    model = kh.FactorAnalysis(3, rotation=rotation, kaiser_normalization=kaiser).fit(BFI)
    pattern, between = model.loadings_, model.factor_correlation_
    assert_allclose(model.structure_, pattern @ between, atol=1e-12)
    assert_allclose(np.diag(pattern @ between @ pattern.T), 1 - model.uniquenesses_, 1e-6)
    standard = stats.zscore(BFI.to_numpy(), ddof=1)
    assert_allclose(standard.T @ model.transform(BFI) / 249, model.structure_, atol=1e-10)
    assert (np.diff(model.explained_variance_ratio_) < 0).all()


def test_kaiser_normalisation_ignores_the_length_of_a_row():
    loadings = kh.FactorAnalysis(2).fit(BFI.iloc[:, :10]).loadings_
    found = []
    for lengths in (1, np.linspace(0.5, 1, 10)[:, None]):
        R = (loadings * lengths) @ (loadings * lengths).T
        np.fill_diagonal(R, 1)
        model = kh.FactorAnalysis(2, rotation="oblimin", kaiser_normalization=True, n_samples=99)
        found.append(abs(model.fit(R).factor_correlation_[0, 1]))
    assert found[0] == pytest.approx(found[1], abs=1e-5)


def test_bartletts_scores_are_unbiased():
    model = kh.FactorAnalysis(3, rotation="oblimin", scores="bartlett").fit(BFI)
    assert_allclose(
        model.transform(model.mean_ + model.loadings_.T * model.scale_), np.eye(3), atol=1e-10
    )


def test_likelihood_and_indices_of_fit():
    model = kh.FactorAnalysis(5).fit(BFI)
    implied = model.loadings_ @ model.loadings_.T + np.diag(model.uniquenesses_)
    normal = stats.multivariate_normal(model.mean_, implied * np.outer(model.scale_, model.scale_))
    assert model.score(BFI) == pytest.approx(normal.logpdf(BFI).mean())
    found = model.statistics_
    assert found["rmsea"] == pytest.approx(((351.97974 / 185 - 1) / 249) ** 0.5)
    assert found["tli"] == pytest.approx(1 - (351.97974 / 185 - 1) / (2176.08924 / 300 - 1))
    for end, level in (("rmsea_lower", 0.95), ("rmsea_upper", 0.05)):
        assert stats.ncx2.cdf(351.97974, 185, found[end] ** 2 * 185 * 249) == pytest.approx(level)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("noise", [1, 0.01])
def test_an_exact_structure_is_recovered_however_small_its_noise(method, noise):
    loadings = planted(0, 1)[1]
    C = loadings @ loadings.T + np.diag(own := np.linspace(0.2, 0.6, 12) * noise**2)
    model = kh.FactorAnalysis(method=method, rotation="varimax", n_samples=500).fit(C)
    assert model.n_components_ == 3
    assert_allclose(model.uniquenesses_, own / C.diagonal(), 1e-4)


def test_weights_offsets_and_single_precision():
    X, counts = planted(1, 300)[0], np.arange(300) % 3
    X[::7, 2] = np.nan
    for missing in ("impute", "pairwise", "listwise"):
        model = kh.FactorAnalysis(3, missing=missing)
        expected = model.fit(X.repeat(counts, axis=0)).loadings_
        assert_allclose(model.fit(X * 3 + 1e8, sample_weight=counts).loadings_, expected, atol=1e-6)
    assert model.fit(X.astype("f")).transform(X.astype("f")).dtype == np.float32


def test_deletion_matches_pandas():
    frame = BFI.mask(np.random.default_rng(0).random(BFI.shape) < 0.02)
    for missing, expected in (("pairwise", frame.corr()), ("listwise", frame.dropna().corr())):
        result = kh.analyze(frame, kh.FactorAnalysis(2, missing=missing))
        assert_allclose(result.columns.intercorrelations, expected, atol=1e-12)


def test_em_matches_the_closed_form_of_one_incomplete_column():
    """Anderson (1957): regress the column on the others, in the rows that have it."""
    X = planted(2, 400, 1)[0]
    seen = X[:, 0] < 0.3
    design = np.c_[np.ones(400), X[:, :3]]
    slopes, squares = np.linalg.lstsq(design[seen], X[seen, 3])[:2]
    expected = np.cov(np.c_[X[:, :3], design @ slopes].T, ddof=0)
    expected[3, 3] += squares[0] / seen.sum()
    filled = np.c_[X[:, :3], np.where(seen, X[:, 3], design @ slopes)]
    X[~seen, 3] = np.nan
    result = kh.analyze(X, kh.FactorAnalysis(1))
    roots = np.sqrt(expected.diagonal())
    assert_allclose(result.columns.intercorrelations, expected / np.outer(roots, roots), 1e-6)
    assert_allclose(result.rows.coordinates, result.model.transform(filled), atol=1e-6)


def test_a_questionnaire_with_blanks_takes_one_command(tmp_path, capsys):
    X, loadings = planted(3, 400, 4, 9)
    answers = pd.DataFrame(np.clip(np.round(3 + 1.2 * X), 1, 5)).add_prefix("q")
    answers = answers.mask(np.random.default_rng(0).random(X.shape) < 0.05).astype("Int64")
    answers.rename(index="r{}".format).to_csv(path := tmp_path / "a.csv", index_label="who")
    assert main(["factor-analysis", str(path), "--json"]) == 0
    pattern = np.array(json.loads(capsys.readouterr().out)["tables"]["column_coordinates"]["data"])
    assert_allclose(pattern[:, np.argmax(loadings.T @ pattern, axis=1)], loadings, atol=0.17)
    assert main(["factor-analysis", str(path), "--tables"]) == 0
    printed = capsys.readouterr().out
    for words in ("recommends 4 factors", "KMO", "Bartlett", "RMSEA", "Structure", "\nq35 "):
        assert words in printed


@pytest.mark.parametrize(
    "text",
    [
        ",a,b,c\na,1,.5,.5\nb,.5,1,.5\nc,.5,.5,1\n",
        "item,a,b,c\na,1,,\nb,.5,1,\nc,.5,.5,1\n",
        "item,a,b,c\na,1\nb,.5,1\nc,.5,.5,1\n",
        "item,a,b,c\na,,,\nb,.5,,\nc,.5,.5,\n",
        "item,a,b,c\nc,3,3,9\na,4,2,3\nb,2,4,3\n",
        "a,b,c\n1,.5,.5\n0,1,.5\n0,0,1\n",
    ],
)
def test_a_matrix_as_people_type_it(text, tmp_path, capsys):
    (path := tmp_path / "matrix.csv").write_text(text)
    report = str(tmp_path / "report.html") if text.startswith(",") else None
    flags = [
        "--n-samples",
        "100",
        "--pad-rows",
        "--json",
        *(["--report", report] if report else []),
    ]
    assert main(["factor-analysis", str(path), *flags]) == 0
    table = json.loads(capsys.readouterr().out)["tables"]["column_coordinates"]
    assert table["index"] == ["a", "b", "c"]
    assert_allclose(table["data"], 0.5**0.5, 1e-6)


def test_a_matrix_gives_what_its_rows_give():
    model = kh.FactorAnalysis(2, rotation="varimax")
    rows = kh.analyze(BFI, model, exclude="A1")
    matrix = kh.analyze(BFI.cov(), model.set_params(n_samples=250), exclude="A1")
    pd.testing.assert_frame_equal(matrix.columns.coordinates, rows.columns.coordinates, atol=1e-6)
    assert dict(matrix.statistics) == pytest.approx(dict(rows.statistics))
    with pytest.raises(ParameterError, match="knows no means"):
        matrix.model.transform(BFI)
    with pytest.raises(ParameterError, match="no rows to weigh"):
        kh.analyze(BFI.cov(), model, supplementary="A1")


@pytest.mark.parametrize("method", METHODS)
def test_a_heywood_case_is_named(method):
    R = pd.DataFrame([[1, 0.8, 0.8], [0.8, 1, 0.5], [0.8, 0.5, 1]], columns=list("abc"))
    with pytest.warns(AccuracyWarning, match=r'Heywood case.*"a"'):
        model = kh.FactorAnalysis(1, method=method, n_samples=50).fit(R)
    assert model.uniquenesses_[0] == pytest.approx(0.005)


def test_singular_correlations():
    items = BFI.iloc[:, :10]
    total = items.assign(total=items["A2"] + items["A3"])
    with pytest.raises(DataError, match=r'singular.*"A2", "A3" and "total"'):
        kh.FactorAnalysis(1).fit(total)
    with pytest.raises(DataError, match="singular, as 20 rows are too few for 25"):
        kh.FactorAnalysis(1).fit(BFI[:20])
    with pytest.warns(AccuracyWarning, match="no tests"):
        result = kh.analyze(BFI[:20], kh.FactorAnalysis(2, method="minres"))
    assert np.isfinite(result.rows.coordinates).all(axis=None)


def test_blanks_neither_hide_nor_invent_a_singular_matrix():
    items = BFI.iloc[:, :10].assign(total=BFI["A2"] + BFI["A3"])
    rng, model = np.random.default_rng(0), kh.FactorAnalysis(1, missing="impute")
    with pytest.raises(DataError, match=r'singular.*"A2", "A3" and "total"'):
        model.fit(items.mask(rng.random(items.shape) < 0.1))
    few = planted(5, 22, 1, 12)[0]
    expected = model.fit(few).loadings_
    with pytest.warns(AccuracyWarning, match="likelihood of the correlations has no maximum"):
        model.fit(np.where(rng.random(few.shape) < 0.15, np.nan, few))
    assert_allclose(model.loadings_, expected, atol=0.2)


def edited(matrix, *cells):
    matrix = np.array(matrix, float)
    for row, column, value in cells:
        matrix[row, column] = value
    return matrix


X = planted(4, 30, 1)[0]
APART = edited(X, (np.s_[:15], 0, np.nan), (np.s_[15:], 1, np.nan))


@pytest.mark.parametrize(
    ("arguments", "data", "message"),
    [
        ({"n_components": 2}, X, "4 columns can identify at most 1 factor"),
        ({"n_components": 19}, BFI, "at most 18 factors"),
        ({"method": "pa"}, X, "principal_axis"),
        ({}, X[:, :1], "no correlations"),
        ({}, X[:2], "needs at least 3"),
        ({}, HALVES, "looks like a correlation matrix"),
        ({}, edited(X, (np.s_[:], 2, 7)), "without variance.*Leave out 2"),
        ({}, APART, 'Row 0, column 0.*missing="impute"'),
        ({"missing": "impute"}, APART, "0 and 1 have values together in 0 rows"),
        ({"missing": "listwise"}, APART, "leaves 0 rows"),
        ({"missing": "impute"}, edited(X, (np.s_[4:], 1, np.nan)), "Column 1 has 4 values"),
        ({"n_samples": 9}, HALVES + 0j, "Complex"),
        ({"n_samples": 9}, X, "square matrix"),
        ({"n_samples": 9}, edited(HALVES, (0, 1, 0.4)), "0 and 1 differs from its mirror"),
        ({"n_samples": 9}, edited(HALVES, (0, 1, 5), (1, 0, 5)), "beyond -1 to 1"),
        ({"n_samples": 9}, edited(HALVES, (0, 1, np.nan), (1, 0, np.nan)), "is blank"),
        ({"n_samples": 9}, edited(HALVES, (0, 1, -0.9), (1, 0, -0.9)), "not positive definite"),
        ({"n_samples": 9, "method": "minres"}, np.eye(3), "fewer common factors than 1"),
        ({"n_samples": 9}, np.eye(4), "fewer common factors than 1"),
        ({"n_samples": 9, "n_components": 2}, 0.5 + 0.5 * np.eye(6), "fewer common factors than 2"),
    ],
)
def test_refusals(arguments, data, message):
    with pytest.raises((DataError, ParameterError), match=message):
        kh.FactorAnalysis(**arguments).fit(data)


def test_warnings_and_limits(monkeypatch):
    with pytest.warns(AccuracyWarning, match=r"still moved by \d"):
        kh.FactorAnalysis(5, max_iter=2).fit(BFI)
    with pytest.warns(AccuracyWarning, match="Two columns cannot identify"):
        assert_allclose(kh.FactorAnalysis(n_samples=9).fit(HALVES[:2, :2]).loadings_, 0.5**0.5)
    monkeypatch.setattr(incomplete_moments, "_MAX_ITERATIONS", 2)
    with pytest.warns(AccuracyWarning, match=r"EM for the correlations still moved by \d"):
        kh.FactorAnalysis(1, missing="impute").fit(BFI.assign(A1=BFI["A1"][9:]))
    with pytest.raises(LimitError, match="1,000,000 columns"):
        kh.FactorAnalysis(2).fit(np.broadcast_to(1.0, (5, 10**6)))
