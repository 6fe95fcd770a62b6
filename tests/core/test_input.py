"""Frames, and input that has to be refused."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from truth import A, dataset

import karhunen as kh
from karhunen.errors import DataError, ParameterError

FRAME = pd.DataFrame(A, index=list("wxyz"), columns=["ash", "hue"])


def with_cell(value, dtype=float):
    frame = FRAME.astype(dtype)
    frame.loc["y", "hue"] = value
    return frame


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype(pd.SparseDtype(float, 0)),
        lambda frame: frame.set_axis([len(name) + ord(name[0]) for name in frame], axis=1),
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).lazy(),
        lambda frame: pa.table(frame.reset_index(drop=True)),
    ],
)
def test_columns_are_matched_by_name(convert):
    frame = dataset("usarrests")
    pca, expected = kh.PCA().fit(convert(frame)), kh.PCA().fit_transform(frame.to_numpy())
    assert_allclose(pca.transform(convert(frame.iloc[:, ::-1])), expected, atol=1e-9)


def test_other_columns_are_ignored_and_arrays_go_by_position():
    pca = kh.PCA().fit(FRAME)
    assert list(pca.feature_names_in_) == ["ash", "hue"]
    for same in (FRAME.assign(name="text"), A, A.tolist(), pd.DataFrame(A)):
        assert_array_equal(pca.transform(same), pca.transform(FRAME))


def test_column_weights_by_name():
    expected = kh.PCA(column_weights=[1, 4]).fit_transform(A)
    for weights in ({"hue": 4}, pd.Series({"hue": 4, "ash": 1})):
        assert_allclose(kh.PCA(column_weights=weights).fit_transform(FRAME), expected)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (with_cell(np.nan), 'Row "y", column "hue".*NaN.*missing="impute"'),
        (with_cell(pd.NA, "Int64"), 'Row "y", column "hue".*NaN'),
        (with_cell(np.inf), 'Row "y", column "hue".*infinite'),
        (with_cell("approx 2", object), 'Row "y", column "hue": "approx 2" is not a number'),
        (with_cell(np.nan).to_numpy(), "Row 2, column 1.*NaN"),
        (sparse.coo_array(with_cell(-np.inf).to_numpy()), "Row 2, column 1.*infinite"),
        (np.ma.masked_equal(A, 5), "Row 3, column 0.*NaN"),
        (FRAME.assign(day=pd.Timestamp("2020-01-01")), 'Column "day" holds dates'),
        (FRAME.set_axis(["ash", "ash"], axis=1), 'Duplicate column names: "ash"'),
        (A[:0], "no rows"),
        (A[:1], "1 sample"),
        (A[:, :0], "no columns"),
        (A[:, 0], "Reshape"),
        (FRAME["ash"], "Reshape"),
        (np.ones((2, 2, 2)), "Reshape"),
        ([[1, 2], [3]], "Row 1 has 1 cells"),
        ("wine.csv", "read_table"),
    ],
)
def test_bad_data_is_named_and_changes_nothing(data, message):
    pca = kh.PCA().fit(FRAME)
    before = dict(vars(pca))
    with pytest.raises(DataError, match=message):
        pca.fit(data)
    assert vars(pca).keys() == before.keys()
    assert all(vars(pca)[name] is value for name, value in before.items())


@pytest.mark.parametrize("solver", ["covariance_eigh", "gram", "full", "lanczos", "power"])
def test_the_first_bad_cell_is_named_whichever_thread_meets_it(solver):
    X = np.ones((900, 900))
    X[[800, 500, 300], [1, 2, 3]] = np.nan
    with pytest.raises(DataError, match="Row 300, column 3"):
        kh.PCA(2, svd_solver=solver).fit(X)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (
            FRAME.rename(columns={"hue": "Hue"}),
            'lacks 1 column.*"hue".*nearest name there is "Hue"',
        ),
        (np.ones((2, 3)), "X has 3 features"),
        (with_cell(np.nan).iloc[:, ::-1], 'Row "y", column "hue"'),
        (A * 1j, "complex"),
    ],
)
def test_bad_new_rows(data, message):
    with pytest.raises(DataError, match=message):
        kh.PCA().fit(FRAME).transform(data)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 3}, "at most 2"),
        ({"n_components": 1.0}, "whole number"),
        ({"n_components": True}, "whole number"),
        ({"svd_solver": "svd"}, "one of 'auto'"),
        ({"scale": "no"}, "True or False"),
        ({"tol": float("nan")}, "tol=nan"),
        ({"column_weights": [1]}, "each of the 2 columns"),
        ({"column_weights": [1, -1]}, 'column "hue"'),
        ({"forgetting_factor": 0}, "above 0"),
    ],
)
def test_bad_parameters(options, message):
    with pytest.raises(ParameterError, match=message):
        kh.PCA(**options).fit(FRAME)


@pytest.mark.parametrize(
    ("weights", "message"),
    [([1, 1], "each of the 4 rows"), ([1, -1, 1, 1], "at row 1"), ([0.25] * 4, "ddof=0")],
)
def test_bad_weights(weights, message):
    with pytest.raises(DataError, match=message):
        kh.PCA().fit(A, sample_weight=weights)


@pytest.mark.parametrize("method", ["transform", "inverse_transform", "score", "impute"])
def test_unfitted(method):
    with pytest.raises(NotFittedError):
        getattr(kh.PCA(), method)(A)
