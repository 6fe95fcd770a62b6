"""Codes for missing in every kind of data and storage, and readings that only look like them."""

from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pyreadstat
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose
from scipy import sparse
from truth import correlated

import karhunen as kh
from karhunen._sources import stream
from karhunen.errors import DataError, KarhunenWarning

X = pd.DataFrame(50 + correlated(0, 200, 4), columns=list("abcd"))
HOLED = X.assign(a=X["a"].mask(X.index == 190))
RATINGS = X.apply(lambda column: pd.qcut(column, 5, labels=False) + 1)


def variances(table, **roles):
    return kh.analyze(table, kh.PCA(2, scale=True), **roles).model.explained_variance_


@pytest.mark.parametrize("scale", [[-2, -1, 1, 2, 2], [-1, -1, 1, 2, 3], [-3, -1, 1, 3, 4]])
def test_a_scale_without_a_zero_keeps_its_negative_answers(scale):
    table = RATINGS.map(lambda answer: scale[answer - 1])
    assert_allclose(variances(table), np.linalg.eigvalsh(table.corr())[:1:-1])


def test_any_count_may_turn_up_among_many_columns_of_counts():
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(rng.normal(2, 1, 300)), (9, 300))
    model = kh.analyze(counts, kh.PCA(2), columns="*").model
    for count in (99, 999):
        new = np.full((1, 300), count)
        assert_allclose(model.transform(new), (new - model.mean_) @ model.components_.T)


@pytest.mark.parametrize("fill", [1e20, 9.96921e36, 9.969209968386869e36, -3.4028235e38])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_fill_of_a_grid_is_a_blank(fill, dtype):
    assert_allclose(variances(HOLED.fillna(fill).astype(dtype)), variances(HOLED), 1e-4)


def test_a_reading_of_that_size_is_not():
    table = X.assign(a=10.0 ** np.resize([16, 17, 18, 19, 20], 200))
    assert_allclose(variances(table), np.linalg.eigvalsh(table.corr())[:1:-1])


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array, da.from_array, "scan"])
def test_a_new_code_is_a_blank_in_any_storage(storage, tmp_path):
    model, coded = kh.analyze(X).model, HOLED.fillna(-999)
    coded.to_csv(tmp_path / "t.csv", index=False)
    rows = kh.scan(tmp_path / "t.csv") if storage == "scan" else storage(coded.to_numpy())
    with pytest.warns(KarhunenWarning, match="Took -999"):
        assert_allclose(np.asarray(model.transform(rows)), model.transform(HOLED))


def test_a_nine_beyond_the_scale_of_a_fit():
    model, new = kh.analyze(RATINGS).model, RATINGS[:1].assign(a=9)
    with pytest.warns(KarhunenWarning, match="Took 9"):
        assert_allclose(model.transform(new), model.transform(new.assign(a=np.nan)))
    with pytest.warns(KarhunenWarning, match='9 lies beyond the scale of "a".*na="9"'):
        kh.analyze(RATINGS + 2).model.transform((new + 2).assign(a=9))


def test_a_code_in_the_last_block_is_found(run, monkeypatch):
    monkeypatch.setattr(stream, "BLOCK_BYTES", 1000)
    np.save("t.npy", HOLED.fillna(-999))
    assert "--missing mean" in run("reduce", "t.npy", "s.npy", "-k", 2, fails=True).err
    assert not Path("s.npy").exists()
    run("reduce", "t.npy", "s.npy", "-k", 2, "--missing", "mean")
    assert_allclose(np.load("s.npy"), kh.PCA(2, missing="mean").fit_transform(HOLED), atol=1e-9)
    with pytest.raises(DataError, match="clearly a code"):
        kh.analyze(kh.scan("t.npy"))


def test_a_model_of_reduce_knows_the_ranges(run):
    X.to_csv("t.csv", index=False)
    run("reduce", "t.csv", "s.csv", "-k", 2, "--missing", "mean", "--save", "m.npz")
    with pytest.warns(KarhunenWarning, match="Took -999"):
        assert_allclose(*map(kh.load("m.npz").transform, (HOLED.fillna(-999), HOLED)))


@pytest.mark.parametrize("model", [kh.EOF(1), kh.Tucker((1, 1, 1))])
def test_fields_and_tensors_have_codes_too(model):
    holed = xr.DataArray(HOLED.to_numpy().reshape(200, 2, 2), dims=("time", "y", "x"), name="t")
    found, expected = (kh.analyze(each, model) for each in (holed.fillna(-999), holed))
    assert_allclose(found.rows.coordinates, expected.rows.coordinates)
    assert_allclose(found.model.transform(holed.fillna(-999)), expected.model.transform(holed))
    with pytest.warns(KarhunenWarning, match="Took -9999"):
        assert_allclose(*map(expected.model.transform, (holed.fillna(-9999), holed)))
    assert "-999" not in " ".join(kh.analyze(holed.fillna(-999), model, keep_codes=True).notes)


def test_a_code_that_spss_declares_is_remembered(tmp_path):
    pyreadstat.write_sav(HOLED.fillna(0), tmp_path / "t.sav", missing_ranges={"a": [0]})
    model = kh.analyze(kh.read_table(tmp_path / "t.sav")).model
    assert_allclose(model.transform(HOLED.fillna(0)), model.transform(HOLED))


def test_a_refused_blank_is_traced_to_its_code():
    with pytest.raises(DataError, match=r"missing \(NaN\).*Took -999"):
        kh.analyze(HOLED.fillna(-999), kh.PLS(1), y="a")


def test_a_format_that_takes_no_codes_is_refused(run):
    zarr.save_array("t.zarr", HOLED.fillna(-999).to_numpy())
    assert (
        "as NaN" in run("reduce", "t.zarr", "s.npy", "-k", 2, "--missing", "mean", fails=True).err
    )
