"""A column that is included is analysed, and no other changes its role."""

import json

import numpy as np
import pytest
from sheets import measurements

import karhunen as kh

SHEET = measurements()
TABLE = SHEET.assign(id=np.arange(60) + 100, Class=np.repeat([1, 2, 3], 20))


def test_a_column_that_looks_like_a_code():
    result = kh.analyze(TABLE, include="Class")
    assert result.tables["roles"].loc["id", "role"] == "labels"
    expected = np.linalg.eigvalsh(TABLE.drop(columns="id").corr())[::-1]
    assert list(result.eigenvalues["eigenvalue"]) == pytest.approx(expected)


def test_a_column_of_a_sample_sheet(run):
    TABLE.drop(columns="mass").to_csv("t.csv", index=False)
    TABLE[["id", "mass"]].iloc[::-1].to_csv("sheet.csv", index=False)
    printed = json.loads(run("pca", "t.csv", "--samples=sheet.csv", "--include=ma*", "--json").out)
    assert printed["eigenvalues"] == pytest.approx(np.linalg.eigvalsh(SHEET.corr())[::-1])


def test_a_column_cannot_be_both_in_and_out():
    with pytest.raises(kh.errors.ParameterError, match="Choose one"):
        kh.analyze(TABLE, include="Class", exclude="Class")


def test_a_matrix_has_no_other_columns_to_include():
    result = kh.analyze(SHEET.corr(), n_samples=60, columns=list(SHEET)[:2], include=list(SHEET)[2])
    assert result.active_columns == tuple(SHEET)[:3]
    with pytest.raises(kh.errors.KarhunenError, match='"age"'):
        kh.analyze(SHEET.corr(), n_samples=60, include="age")
