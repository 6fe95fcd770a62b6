"""Steps inside the model: their numbers, in every storage and every estimator."""

import inspect
import json

import array_api_strict as strict
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.signal import savgol_filter
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_predict
from truth import RCase, assert_same_model, dataset, variances

import karhunen as kh
from karhunen._analysis.application import apply_model
from karhunen._catalogue import ESTIMATORS
from karhunen._sources.device import on_host
from karhunen.errors import DataError, KarhunenWarning, ParameterError


def amounts(n=60, p=9, seed=0):
    rng = np.random.default_rng(seed)
    logs = rng.normal(size=(n, 2)) @ rng.normal(size=(2, p)) * 0.4 + 0.3 * rng.normal(size=(n, p))
    names = [f"c{j}" for j in range(p)]
    return pd.DataFrame(np.exp(logs + np.linspace(1, 3, p)), [f"r{i}" for i in range(n)], names)


def counts(n=40, p=30):
    return np.random.default_rng(1).poisson(amounts(n, p).to_numpy() / 8).astype(float)


def shares(X):
    return X / X.sum(axis=1, keepdims=True)


def scatter_corrected(X, mean):
    slopes, levels = np.polyfit(mean, X.T, 1)
    return (X - levels[:, None]) / slopes[:, None]


FORMULAS = {
    "log": np.log,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "total": shares,
    "cpm": lambda X: 1e6 * shares(X),
    "hellinger": lambda X: shares(X) ** 0.5,
    "clr": lambda X: np.log(X / np.exp(np.log(X).mean(axis=1, keepdims=True))),
    "snv": lambda X: ((X.T - X.mean(axis=1)) / X.std(axis=1, ddof=1)).T,
    "msc": lambda X: scatter_corrected(X, X.mean(axis=0)),
    "smooth:5": lambda X: savgol_filter(X, 5, 2),
    "derivative:7": lambda X: savgol_filter(X, 7, 2, deriv=1),
    "derivative2:3": lambda X: savgol_filter(X, 3, 2, deriv=2),
    "top:4": lambda X: X[:, np.sort(np.argsort(-X.var(axis=0))[:4])],
}


@pytest.mark.parametrize("step", FORMULAS)
def test_each_step_is_its_formula(step):
    X = amounts().to_numpy()
    given, changed = X.copy(), FORMULAS[step](X)
    model = kh.PCA(3, preprocess=[step])
    scores = model.fit_transform(X)
    assert_same_model(model, plain := kh.PCA(3).fit(changed), 1e-8)
    assert_allclose(scores, plain.transform(changed), 1e-7, 1e-9 * np.abs(scores).max())
    assert_allclose(model.transform(X[:1]), scores[:1])
    assert model.n_features_in_ == 9
    assert np.array_equal(X, given)


@pytest.mark.parametrize("name", ["total", "hellinger", "clr", "msc", "plot_pca"])
def test_steps_match_r(name):
    case = RCase(f"steps_{name}")
    model = kh.PCA(5, preprocess=case.params["preprocess"])
    result = kh.analyze(case.X, model, columns=case.columns)
    case.check(scores=result.rows.coordinates)
    if name == "plot_pca":
        case.check(shares=result.model.explained_variance_ratio_[:2])
    else:
        case.check(sdev=result.model.explained_variance_**0.5)


def test_new_rows_get_what_was_learnt_from_the_old(tmp_path):
    old, new = amounts(), amounts(7, seed=5)
    path = kh.save(kh.PCA(2, preprocess="msc, top:4").fit(old), tmp_path / "model.npz")
    mean = old.mean().to_numpy()
    seen, unseen = (scatter_corrected(each.to_numpy(), mean) for each in (old, new))
    kept = np.sort(np.argsort(-seen.var(axis=0))[:4])
    expected = kh.PCA(2).fit(seen[:, kept]).transform(unseen[:, kept])
    assert_allclose(kh.load(path).transform(new.iloc[:, ::-1]), expected, atol=1e-9)


def scanned(X, folder):
    np.save(folder / "X.npy", X)
    return kh.scan(folder / "X.npy")


STORAGES = {
    "sparse": lambda X, _: sparse.csc_matrix(X),
    "integers": lambda X, _: X.astype(np.uint16),
    "file": scanned,
    "dask": lambda X, _: da.from_array(X, (17, 11)),
    "device": lambda X, _: strict.asarray(X, device=strict.Device("device1")),
}


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("steps", ["cpm,log1p,top:12", "top:20,sqrt,msc,derivative:5,top:9"])
def test_every_storage_gives_the_same_model(storage, steps, tmp_path):
    X, weights = counts(), np.arange(40) % 3
    repeats = kh.PCA(3, preprocess=steps).fit(X.repeat(weights, axis=0))
    stored = STORAGES[storage](X, tmp_path)
    model = kh.PCA(3, preprocess=steps).fit(stored, sample_weight=weights)
    assert_allclose(on_host(model.explained_variance_), repeats.explained_variance_, 1e-8)
    assert_allclose(on_host(model.transform(stored)), repeats.transform(X), atol=1e-6)


def test_sparse_counts_stay_sparse():
    X = sparse.csr_array(counts().astype(np.float32))
    given = X.copy()
    table = kh.PCA(2, preprocess="cpm,log1p,hellinger,top:9").fit(X)._table(X)
    assert (table.source.storage, table.source.dtype) == ("sparse", np.float32)
    assert (given != X).nnz == 0


def test_batches_take_steps_that_learn_nothing():
    X = counts(40, 8) + 1
    whole, model = kh.PCA(2, preprocess="hellinger").fit(X), kh.PCA(2, preprocess="hellinger")
    assert_same_model(clone(model).fit(iter([X[:9], X[9:]])), whole)
    assert_same_model(clone(model).partial_fit(X[:9]).partial_fit(X[9:]), whole)
    assert_same_model(clone(model).fit(X[:9]).merge(clone(model).fit(X[9:])), whole)
    assert_allclose(whole.transform(iter([X[:9], X[9:]])), whole.transform(X))
    with pytest.raises(ParameterError, match="not all preprocessed alike"):
        whole.merge(kh.PCA(2).fit(X))
    with pytest.raises(ParameterError, match='"top:3" learns from all the rows'):
        kh.PCA(2, preprocess="top:3").partial_fit(X)


TAKERS = [n for n in ESTIMATORS if "preprocess" in inspect.signature(getattr(kh, n)).parameters]
TAKERS = [name for name in TAKERS if name not in ("MFA", "STATIS")]
SETTINGS = {
    "PCoA": {"n_components": 2, "metric": "cityblock"},
    "ElasticMap": {"n_components": 1, "n_nodes": 5},
    "PrincipalComponentPursuit": {},
    "PrincipalCurve": {},
    "RDA": {"n_permutations": 0},
    "Coinertia": {"n_permutations": 0},
}


def job(name):
    X, model = amounts(), getattr(kh, name)(**SETTINGS.get(name, {"n_components": 2}))
    y = {None: None, "labels": pd.qcut(X["c0"], 3, labels=list("abc")).rename("y")}.get(
        model._method.needs.response,
        np.log(X[["c0", "c1"]]).add_prefix("y") + np.sin(X[["c2"]].values),
    )
    return X, y, model


@pytest.mark.parametrize("name", TAKERS)
def test_every_estimator_fits_what_the_steps_give(name, tmp_path):
    X, y, plain = job(name)
    changed = np.log(X.div(X.sum(axis=1), axis=0))
    changed = changed.loc[:, changed.var().rank(ascending=False) <= 7]
    model = clone(plain).set_params(preprocess=["total", "log", "top:7"])
    result, expected = kh.analyze(X, model, y=y), kh.analyze(changed, plain, y=y)
    assert result.active_columns == expected.active_columns
    assert_allclose(result.rows.coordinates, expected.rows.coordinates, atol=1e-6)
    assert "natural logarithms (log); then the 7 columns of largest variance" in result.methods
    wanted = apply_model(expected.model, changed)[0].select_dtypes("number")
    for fitted in (kh.load(kh.save(result, tmp_path / "model.npz")), model.fit(X, y)):
        found = apply_model(fitted, X)[0].select_dtypes("number")
        assert_allclose(found.iloc[:, :2], wanted.iloc[:, :2], atol=1e-6)


@pytest.mark.parametrize(
    "name", [n for n in TAKERS if hasattr(getattr(kh, n), "inverse_transform")]
)
def test_rows_come_back_in_the_datas_units(name):
    X, _, plain = job(name)
    model, logs = clone(plain).set_params(preprocess=["log"]).fit(X), np.log(X)
    scores = plain.fit(logs).transform(logs)[:5]
    assert_allclose(model.inverse_transform(scores), np.exp(plain.inverse_transform(scores)), 1e-6)


@pytest.mark.parametrize("method", [kh.MFA, kh.STATIS])
def test_each_group_goes_through_the_steps_alone(method, tmp_path):
    X = amounts().to_numpy()
    changed = np.c_[FORMULAS["clr"](X[:, :4]), FORMULAS["clr"](X[:, 4:])]
    expected = method(2, groups=[4, 5]).fit_transform(changed)
    model = method(2, groups=[4, 5], preprocess="clr")
    assert_allclose(model.fit(X).transform(X), expected, atol=1e-9)
    result = kh.analyze(amounts(), model)
    assert "centred log-ratios" in result.methods
    saved = kh.load(kh.save(result, tmp_path / "model.npz"))
    assert_allclose(saved.transform(amounts()), expected, atol=1e-9)


@pytest.mark.parametrize("model", [kh.PCA(2, missing="impute"), kh.ProbabilisticPCA(2)])
def test_blanks_are_estimated_on_the_scale_of_the_steps(model):
    X = amounts()
    X.iloc[3, 2] = X.iloc[8, 5] = np.nan
    expected = np.exp(model.fit(np.log(X)).impute(np.log(X)))
    assert_allclose(clone(model).set_params(preprocess="log").fit(X).impute(X), expected)


def test_steps_that_cannot_be_undone_say_so():
    model = kh.PCA(2, preprocess="snv").fit(X := amounts())
    with pytest.warns(KarhunenWarning, match='"snv" cannot be undone'):
        assert_allclose(model.inverse_transform(np.zeros((1, 2)))[0], model.mean_)
    with pytest.raises(ParameterError, match='"snv" cannot be undone'):
        model.impute(X)


def test_top_counts_the_variance_of_the_observed_cells():
    X = amounts()
    X.iloc[5:, 8] = np.nan
    result = kh.analyze(X, kh.PCA(1, preprocess="top:3"), columns="*")
    assert set(result.active_columns) == set(X.var().nlargest(3).index)


def test_analyze_estimates_blanks_before_a_step_that_reads_whole_rows():
    X = amounts()
    whole = kh.analyze(X, model := kh.PCA(2, preprocess="clr"))
    X.iloc[3, 2] = np.nan
    result = kh.analyze(X, model)
    assert any("1 missing cell was estimated beforehand" in note for note in result.notes)
    assert_allclose(result.model.explained_variance_, whole.model.explained_variance_, 0.02)
    assert_allclose(apply_model(result.model, X)[0], result.rows.coordinates, atol=1e-9)


def test_a_constant_column_counts_towards_a_rows_total():
    X = amounts().assign(spike=50.0, absent=0.0)
    result = kh.analyze(X, kh.PCA(2, preprocess="total"))
    assert_allclose(result.model.explained_variance_, variances(shares(X.to_numpy()))[:2])
    assert 'Set aside as constant: "absent".' in result.notes
    assert_allclose(result.model.transform(X), result.rows.coordinates, atol=1e-12)


def test_each_fold_learns_its_own_steps():
    X, y = amounts(30, 40), np.random.default_rng(2).normal(size=30)
    folds, steps = KFold(5), ["msc", "top:6"]
    errors = kh.PCR(cv=folds, preprocess=steps).fit(X, y).cv_errors_
    held_out = cross_val_predict(kh.PCR(3, preprocess=steps), X, y, cv=folds)
    assert errors[3] == pytest.approx(np.sqrt(np.mean((held_out - y) ** 2)))

    classes = np.repeat(["a", "b", "c"], 10)
    lda = kh.LDA(priors="equal", preprocess=steps)
    splits = [(np.flatnonzero(~held), np.flatnonzero(held)) for held in np.tile(np.eye(10) > 0, 3)]
    found = kh.analyze(X, lda, y=classes).tables["row_classes"]["held_out"]
    assert list(found) == list(cross_val_predict(lda, X, classes, cv=splits))


@pytest.mark.parametrize(
    ("steps", "value", "message"),
    [
        ("log", 0, r'Row "r4", column "c7": "log" cannot take 0\. Use "log1p"'),
        ("top:3,sqrt", -2, r'Row "r4", column "c7": after "top:3", "sqrt" cannot take -2\.'),
        ("log1p", -1, r'"r4", column "c7": "log1p" cannot take -1\.'),
        ("clr", 0, r'"r4", column "c7": "clr" cannot take 0\. .*"clr:0\.5"'),
        ("hellinger", -1, r'"r4", column "c7": "hellinger" cannot take -1\.'),
        ("snv", np.nan, r'"r4", column "c7": "snv" cannot take a missing cell'),
        ("msc", np.nan, r'"r4", column "c7": "msc" cannot take a missing cell'),
        ("total", -1e4, r'Row "r4": "total" cannot take a row that has no positive total'),
    ],
)
def test_a_cell_that_a_step_cannot_take_is_named(steps, value, message):
    model = kh.PCA(2, preprocess=steps).fit(X := amounts())
    X.iloc[4, 7] = value
    for method in (model.transform, model.fit):
        with pytest.raises(DataError, match=message):
            method(X)


def test_such_a_cell_is_named_in_any_storage(tmp_path):
    X = amounts().to_numpy().copy()
    X[41, 3] = -1
    for stored in (sparse.csr_array(X), da.from_array(X, (16, 9))):
        with pytest.raises(DataError, match=r'Row 41, column 3: "sqrt" cannot take -1'):
            kh.PCA(2, preprocess="sqrt").fit(stored)
    pd.DataFrame(X).add_prefix("c").to_csv(tmp_path / "X.csv", index=False)
    with pytest.raises(DataError, match=r'X\.csv, row 43, column "c3": "sqrt" cannot take -1'):
        kh.PCA(2, preprocess="sqrt").fit(kh.scan(tmp_path / "X.csv"))


@pytest.mark.parametrize(
    "steps", ["logs", "top", "top:0", "top:2.5", "smooth:4", "smooth:11", "log:2", [np.log], 3]
)
def test_steps_that_make_no_sense_are_refused(steps):
    with pytest.raises(ParameterError, match=r"step|window"):
        kh.PCA(2, preprocess=steps).fit(amounts())


@pytest.mark.parametrize("name", [n for n in TAKERS if "scale" in getattr(kh, n)().get_params()])
def test_pareto_scaling_divides_by_the_root_of_the_deviation(name):
    X, y, plain = job(name)
    result = kh.analyze(X, clone(plain).set_params(scale="pareto"), y=y)
    assert "Pareto" in result.methods or "root of its MAD" in result.methods
    if name not in ("RobustPCA", "WeightedPCA", "PrincipalComponentPursuit"):  # Their own spreads.
        ddof = 0 if name == "ProbabilisticPCA" else 1
        expected = kh.analyze(X / X.std(ddof=ddof) ** 0.5, plain.set_params(scale=False), y=y)
        assert_allclose(result.rows.coordinates, expected.rows.coordinates, atol=1e-6)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("shape", [(40, 30), (12, 30)])
def test_pareto_scaling_in_every_storage(storage, shape, tmp_path):
    X = counts(*shape) + np.eye(*shape)[::-1, ::-1] + np.eye(*shape)
    X = X[:, X.std(axis=0) > 0]
    model = kh.PCA(3, scale="pareto").fit(STORAGES[storage](X, tmp_path))
    expected = variances(X / X.std(axis=0, ddof=1) ** 0.5)
    assert_allclose(on_host(model.explained_variance_), expected[:3])
    assert_allclose(on_host(model.explained_variance_ratio_), expected[:3] / expected.sum())


def suggested(table):
    notes = [note for note in kh.analyze(table, kh.PCA(2)).notes if "preprocess=" in note]
    return notes[0].split("preprocess='")[1].split("'")[0] if notes else None


def test_steps_are_suggested_for_their_kinds_of_table():
    rng = np.random.default_rng(3)
    assert suggested(dataset("simulated_counts")) == "cpm,log1p,top:500"
    assert suggested(dataset("dune")) == "hellinger"
    assert suggested(dataset("gasoline").iloc[:, 1:]) == "snv"
    assert suggested(100 * shares(amounts().to_numpy()).round(3)) == "clr"
    assert suggested(rng.lognormal(size=(200, 6))) == "log"
    for name in ("usarrests", "bfi", "iris", "decathlon", "wine", "swiss"):
        assert suggested(dataset(name)) is None, name


def test_commands_take_steps_and_repeat_them(run):
    amounts().rename_axis("name").to_csv("sheet.csv")
    flags = ("-k", 2, "--preprocess", "log,top:5", "--scale", "pareto")
    assert "Each column was standardised" in run("pca", "--scale", "sheet.csv").err
    printed = json.loads(run("pca", "sheet.csv", *flags, "--save", "model.npz", "--json").out)
    model = kh.PCA(2, scale="pareto", preprocess=["log", "top:5"])
    scores = model.fit_transform(amounts())
    assert_allclose(printed["eigenvalues"][:2], model.explained_variance_)
    run("apply", "model.npz", "sheet.csv", "--out", "applied.csv")
    run("reduce", "sheet.csv", "reduced.csv", *flags)
    for path in ("applied.csv", "reduced.csv"):
        assert_allclose(pd.read_csv(path)[["PC1", "PC2"]], scores, atol=1e-9)


@pytest.mark.parametrize(
    "waves",
    [
        np.r_[1100:1200:2, 1500:1600:2],
        np.r_[1100:1200:2, 1200:1600:8],
        np.r_[1600:1500:-2, 1200:1100:-2],
    ],
)
def test_filters_go_by_the_wavelengths_and_stop_at_a_gap(waves, tmp_path):
    """A parabola on each side of any gap comes through exactly."""
    terms = np.random.default_rng(0).normal(size=(3, 12, 1))
    jumps = np.cumsum(np.r_[0, np.abs(np.diff(waves)) > 100])
    x, step = (waves - 1300) / 100, np.median(np.diff(waves)) / 100
    curves = terms[0] * (1 + jumps) + terms[1] * x + terms[2] * x**2
    table = pd.DataFrame(curves, columns=[f"nir_{each}" for each in waves])
    for name, expected in (
        ("smooth", curves),
        ("derivative", (terms[1] + 2 * terms[2] * x) * step),
    ):
        model = kh.load(kh.save(kh.PCA(2, preprocess=f"{name}:11").fit(table), tmp_path / "m.npz"))
        np.testing.assert_allclose(
            model.transform(table), kh.PCA(2).fit_transform(expected), atol=1e-9
        )


def test_negative_values_that_a_step_made_are_put_down_to_it():
    with pytest.raises(kh.errors.DataError, match='after the steps "clr"'):
        kh.analyze(amounts(), kh.PCoA(2, preprocess="clr"))


def test_filters_know_rounded_names_separate_bands_and_other_columns():
    from scipy.signal import savgol_filter

    values = np.random.default_rng(1).normal(size=(12, 41))
    rounded = [str(round(400 + 1.5 * j)) for j in range(20)]
    names = [*rounded, *(f"S1_{j}" for j in range(20)), "protein"]
    bands = [savgol_filter(values[:, j : j + 20], 5, 2, 1) for j in (0, 20)]
    model = kh.PCA(2, preprocess="derivative:5").fit(pd.DataFrame(values, columns=names))
    np.testing.assert_allclose(model.mean_, np.c_[*bands, values[:, 40]].mean(axis=0), atol=1e-12)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_variable_genes_are_those_that_vary_more_than_their_means_explain(form):
    rng = np.random.default_rng(0)
    rates = np.geomspace(0.3, 30, 600) * np.ones((400, 1))
    rates[:, 5:400:20] *= np.where(rng.random((400, 1)) < 0.1, 6, 0.4)
    counts = np.c_[rng.poisson(rates), np.zeros(400)]
    model = kh.PCA(2, preprocess="total:10000,log1p,variable:20").fit(form(counts))
    logs = np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True))
    chosen = [5, 45, *range(85, 400, 20), 406, 561]  # By scanpy 1.11's highly_variable_genes.
    assert_allclose(model.mean_, logs[:, chosen].mean(axis=0))
    with pytest.raises(DataError, match="takes logarithms of counts"):
        kh.PCA(2, preprocess="variable:20").fit(form(counts))
