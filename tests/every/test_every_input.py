"""What every estimator makes of masks, labelled weights and columns of mere rounding."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from jobs import all_examples
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

import karhunen as kh
from karhunen.errors import KarhunenError, KarhunenWarning

EXAMPLES = all_examples()


def arguments(name):
    """Return what `fit` takes, with labelled rows."""
    example = EXAMPLES[name]
    X, y = example.data, example.roles.get("y")
    if isinstance(X, pd.DataFrame):
        X = {"LDA": X[::3], "SpikeTriggeredCovariance": X}.get(name, X.dropna()[:60])
        X = X.set_axis([f"r{i}" for i in range(len(X))])
    return (X, None) if y is None else (X.drop(columns=y), X[y])


def outcome(model, X, y, **options):
    """Return the fitted model's public numbers, or the words of its refusal."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", KarhunenWarning)
        try:
            fitted = clone(model).fit(X, y, **options)
        except KarhunenError as error:
            return str(error)
    public = {name: x for name, x in vars(fitted).items() if name.endswith("_")}
    public = {name: np.asarray(x) for name, x in public.items() if not isinstance(x, list | tuple)}
    return {name: x for name, x in public.items() if x.dtype.kind == "f"}


def assert_same(got, expected, tolerance=1e-9):
    if not isinstance(expected, dict):
        assert got == expected
        return
    assert expected
    assert got.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(got[name], values, tolerance, tolerance, err_msg=name)


@pytest.mark.parametrize(
    "name", [name for name, x in EXAMPLES.items() if has_fit_parameter(x.model, "sample_weight")]
)
def test_weights_are_matched_by_label(name):
    (X, y), model = arguments(name), EXAMPLES[name].model
    if not isinstance(X, pd.DataFrame):
        X = pd.DataFrame(X.reshape(len(X), -1)).add_prefix("r", 0)
        model = clone(model).set_params(manifold="shape", n_dimensions=2)
    weights = pd.Series(1 + np.arange(len(X)) ** 2 % 5, X.index)
    expected = outcome(model, X, y, sample_weight=weights.to_numpy())
    assert isinstance(expected, dict)
    assert_same(outcome(model, X, y, sample_weight=weights[::-1]), expected)


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_masked_cell_is_a_blank(name):
    (X, y), model = arguments(name), clone(EXAMPLES[name].model)
    if isinstance(X, pd.DataFrame):
        X = X.apply(lambda x: x if x.dtype.kind in "if" else pd.factorize(x)[0])
    if "groups" in model.get_params():
        model.set_params(groups={"odour": [0, 1, 2, 3, 4], "look": [5, 6, 7]})
    holed = np.array(X, float)
    masked = np.ma.array(holed.copy(), mask=False)
    known = np.flatnonzero(~np.isnan(holed))
    holed.flat[known[len(known) // 2 + 1]] = np.nan
    masked[np.isnan(holed)] = np.ma.masked
    expected = outcome(model, holed, y)
    assert_same(outcome(model, masked, y), expected)
    # What lies under the mask would be fitted, so only the mask can be the cause.
    unmasked = outcome(model, masked.data, y)
    assert isinstance(unmasked, dict)
    if isinstance(expected, str):
        assert re.search("missing|NaN|blank", expected)
    else:
        assert any(not np.array_equal(x, unmasked[name]) for name, x in expected.items())


STANDARDISING = """PCA PCAMonitor PCR ProbabilisticPCA FactorAnalysis CanonicalCorrelation LDA FAMD
    RobustPCA WeightedPCA PrincipalComponentPursuit SparsePCA RDA Coinertia MFA STATIS KernelPCA
    PrincipalCurve ElasticMap""".split()


@pytest.mark.parametrize("dtype", ["d", "f"])
@pytest.mark.parametrize("name", STANDARDISING)
def test_rounding_is_as_good_as_constant(name, dtype):
    (X, y), model = arguments(name), EXAMPLES[name].model
    X = X.astype(dict.fromkeys(X.select_dtypes("number"), dtype))
    last = X.select_dtypes("number").columns[-1]
    exact = np.full(len(X), 100, dtype)
    rounded = exact + np.spacing(exact) * (np.arange(len(X)) ** 2 % 3 - 1).astype(dtype)
    got, expected = (outcome(model, X.assign(**{last: x}), y) for x in (rounded, exact))
    assert_same(got, expected, 1e-6 if dtype == "d" else 2e-3)


@pytest.mark.filterwarnings("ignore::karhunen.errors.KarhunenWarning")
@pytest.mark.parametrize("name", STANDARDISING)
def test_a_column_of_long_integers_can_be_analysed(name):
    example = EXAMPLES[name]
    last = example.data.select_dtypes("number").columns[-1]
    ticks = 2**60 + 2**16 * example.data[last].rank().fillna(0).astype(int)
    result = kh.analyze(example.data.assign(**{last: ticks}), example.model, **example.roles)
    assert np.isfinite(result.tables["row_coordinates"].to_numpy()).all()
