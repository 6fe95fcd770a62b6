"""Every estimator gives an array on a device the answer that it gives NumPy's."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter
from test_every_input import EXAMPLES, arguments

import karhunen as kh
from karhunen._sources.device import on_host
from karhunen.errors import KarhunenError, KarhunenWarning

pytestmark = pytest.mark.long
METHODS = (
    "transform predict predict_proba decision_function score score_samples check impute".split()
)


def as_numbers(values):
    if isinstance(values, pd.Series):
        return as_numbers(values.to_frame())[:, 0]
    if isinstance(values, pd.DataFrame):
        values = values.apply(lambda x: x if x.dtype.kind in "if" else pd.factorize(x)[0])
    return None if values is None else np.array(values, float)


def answers(model, X, y, weights, way):
    """Return what each of the model's methods gives, or the words of its refusal."""
    options = {} if weights is None else {"sample_weight": weights}
    calls = {"fit": lambda: model.fit(X, y, **options).n_features_in_}
    for name in filter(lambda name: hasattr(model, name), METHODS):
        calls[name] = lambda name=name: getattr(model, name)(*(X, y)[: 1 + (name == "score")])
    if hasattr(model, "inverse_transform") and way != "pandas":
        calls["inverse_transform"] = lambda: model.inverse_transform(model.transform(X))
    if hasattr(model, "fit_transform"):
        calls["fit_transform"] = lambda: clone(model).fit_transform(X, y, **options)
    if hasattr(model, "partial_fit"):
        calls["partial_fit"] = lambda: clone(model).partial_fit(X, y).transform(X)
    if way == "plain":
        roles = {} if y is None else {"y": y}
        calls["analyze"] = lambda: next(iter(kh.analyze(X, clone(model), **roles).tables.values()))
    given = {}
    for name, call in calls.items():
        try:
            with warnings.catch_warnings(action="ignore", category=KarhunenWarning):
                answer = call()
            given[name] = as_numbers(answer if hasattr(answer, "iloc") else on_host(answer))
        except KarhunenError as error:
            given[name] = str(error)
            if name == "fit":
                break
    return given


def cases():
    for name, example in EXAMPLES.items():
        model = example.model
        ways = {
            "plain": True,
            "blank": True,
            "weights": has_fit_parameter(model, "sample_weight"),
            "steps": "preprocess" in model.get_params(),
            "pandas": hasattr(model, "set_output") and hasattr(model, "transform"),
        }
        yield from ((name, way) for way, applies in ways.items() if applies)


@pytest.mark.parametrize(("name", "way"), list(cases()))
def test_the_answer_is_that_for_numpy(name, way, put):
    (X, y), model = map(as_numbers, arguments(name)), clone(EXAMPLES[name].model)
    if "groups" in model.get_params():
        model.set_params(groups={"odour": [0, 1, 2, 3, 4], "look": [5, 6, 7]})
    if way == "blank":
        X.flat[X.size // 2 + 1] = np.nan
        model.set_params(**{x: "impute" for x in model.get_params() if x == "missing"})
    elif way == "steps":
        X = np.abs(X)
        model.set_params(preprocess="sqrt")
    elif way == "pandas":
        model.set_output(transform="pandas")
    given = X, y, 1.0 + np.arange(len(X)) % 3 if way == "weights" else None
    expected = answers(clone(model), *given, way)
    assert way == "blank" or not isinstance(expected["fit"], str)
    got = answers(model, *(None if each is None else put(each) for each in given), way)
    assert got.keys() == expected.keys()
    for method, answer in expected.items():
        if isinstance(answer, str) or isinstance(got[method], str):
            assert str(got[method]) == str(answer), method
        else:
            np.testing.assert_allclose(got[method], answer, 1e-6, 1e-6, err_msg=method)
