"""What every estimator promises. A new one is picked up from the catalogue."""

import json
import pickle
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from jobs import all_examples
from matplotlib.text import Text
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import check_estimator
from test_model_format import SNAPSHOT, written

import karhunen as kh
from karhunen._analysis.application import apply_model
from karhunen._catalogue import ESTIMATORS
from karhunen._cli.main import main
from karhunen._report import pictures
from karhunen._results.result import axis_names

EXAMPLES = all_examples()
SAVED = Path(__file__).parent / "saved"


@pytest.fixture(scope="module", params=ESTIMATORS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def example(name):
    return EXAMPLES[name]


@pytest.fixture(scope="module")
def result(example):
    return kh.analyze(example.data, example.model, **example.roles)


@pytest.mark.long
def test_protocol(name, example):
    assert type(example.model) is getattr(kh, name)
    assert repr(clone(example.model)) == repr(example.model)
    assert "Examples" in type(example.model).__doc__
    if example.warns:
        warnings.filterwarnings("ignore", example.warns)  # pytest restores the filters.
    if example.exempt is None:
        check_on_own_data(name, example)
    else:
        check_estimator(example.model, expected_failed_checks=example.exempt, on_skip=None)


def check_on_own_data(name, example):
    """scikit-learn's checks fit plain matrices, so here its rules are applied to the example."""
    for check in (
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
        estimator_checks.check_mixin_order,
        estimator_checks.check_valid_tag_types,
    ):
        check(name, clone(example.model))
    X, y = example.data, example.roles.get("y")
    X, y = (X.drop(columns=y), X[y]) if isinstance(y, str) else (X, y)
    model, given = clone(example.model), np.array(X, object)
    with pytest.raises(NotFittedError):
        model.transform(X)
    assert model.fit(X, y) is model
    assert model.get_params() == example.model.get_params()
    learnt = vars(model).keys() - model.get_params().keys()
    assert all(each.startswith("_") or each.endswith("_") for each in learnt)
    scores = np.asarray(model.transform(X))
    for again in (pickle.loads(pickle.dumps(model)), clone(model).fit(X, y), model.fit(X, y)):
        np.testing.assert_array_equal(again.transform(X), scores)
    np.testing.assert_allclose(clone(model).fit_transform(X, y), scores, atol=1e-6)
    assert repr(np.array(X, object).tolist()) == repr(given.tolist())


def test_analysis_is_repeatable_and_leaves_the_model_unfitted(example, result):
    again = kh.analyze(example.data, example.model, **example.roles)
    assert not example.model.__sklearn_is_fitted__()
    for name, table in result.tables.items():
        pd.testing.assert_frame_equal(table, again.tables[name], check_exact=True)


def test_report_and_export(name, result, tmp_path, monkeypatch):
    drawn, save = [], pictures._saved

    def saved(figure, *how):
        drawn.extend(text.get_text() for text in figure.findobj(Text))
        return save(figure, *how)

    monkeypatch.setattr(pictures, "_saved", saved)
    page = kh.report(result, tmp_path / "report.html").read_text("utf-8")
    assert "<figure" in page
    if axis_names(result.model).prefix != "PC":
        words = re.sub('src="data:[^"]*"|"[A-Za-z0-9+/=]{40,}"', "", page) + " ".join(drawn)
        assert not re.findall(r"(?<!Linear )\bPC\d.{0,40}", f"{words} {result!r}")
    assert '"observed":"' not in page
    assert "This file holds results only" in page
    if "row_coordinates" in result.tables and name != "DISTATIS":  # Distances have no columns.
        monkeypatch.setattr("karhunen._report.report.pictures", lambda *_: [])
        page = kh.report(result, tmp_path / "report.html", with_data=True).read_text("utf-8")
        assert '"observed":"' in page
    sheets = pd.read_excel(kh.export(result, tmp_path / "tables.xlsx"), None, engine="calamine")
    assert [len(sheet) for sheet in sheets.values()][1:] == [len(x) for x in result.tables.values()]


def test_the_methods_tell_of_blanks(name, example, result):
    if not isinstance(example.data, pd.DataFrame) or name == "SpikeTriggeredCovariance":
        pytest.skip("It takes no table with blanks.")
    column = result.active_columns[0]
    gappy = example.data.assign(
        **{column: example.data[column].mask(np.arange(len(example.data)) == 3)}
    )
    assert re.search("issing|lank", kh.analyze(gappy, example.model, **example.roles).methods)


def test_a_loaded_model_gives_identical_output(example, result, tmp_path):
    loaded = kh.load(kh.save(result.model, tmp_path / "model.npz"))
    assert repr(loaded) == repr(result.model)
    assert vars(loaded).keys() == vars(result.model).keys() - {"low_rank_", "sparse_"}
    assert written(tmp_path / "model.npz") <= set(SNAPSHOT.read_text("utf-8").splitlines())
    got, expected = (apply_model(model, example.data)[0] for model in (loaded, result.model))
    pd.testing.assert_frame_equal(got, expected, check_exact=True)


def test_a_file_of_format_1_still_opens(name, example):
    """`make catalogue` writes the pair, once, when an estimator is added."""
    got = apply_model(kh.load(SAVED / f"{name}.npz"), example.data)[0].select_dtypes("number")
    kept = np.load(SAVED / f"{name}.npy")  # Later releases may add columns after these.
    np.testing.assert_allclose(got.iloc[:5, : kept.shape[1]], kept, rtol=1e-7, atol=1e-9)


def test_the_command_does_the_same_job(name, example, result, tmp_path, capsys):
    command = example.model._method.command.name
    file, model = str(example.write(tmp_path)), str(tmp_path / "model.npz")
    assert main([command, file, *example.flags, "--json", "--save", model]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["n_rows"] == result.n_rows
    if "eigenvalues" in result.tables:
        assert printed["eigenvalues"] == pytest.approx(list(result.eigenvalues["eigenvalue"]))
    assert main([command, file, *example.flags]) == 0
    assert (screen := capsys.readouterr().out).startswith(result.title)
    assert len(screen.splitlines()) <= 24
    assert main(["apply", model, file, "--json"]) == 0
    printed, expected = (
        json.loads(capsys.readouterr().out),
        apply_model(result.model, example.data)[0],
    )
    found = pd.DataFrame(printed["data"], columns=printed["columns"]).select_dtypes("number")
    np.testing.assert_allclose(found, expected[found.columns].astype(float), rtol=1e-6, atol=1e-6)
