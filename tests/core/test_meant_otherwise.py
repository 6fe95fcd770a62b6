"""Input that is not what it seems at first: masks, images, matrices and labelled weights."""

import dask.array as da
import dask.dataframe as dd
import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from truth import assert_same_model, correlated

import karhunen as kh
from karhunen.errors import DataError, KarhunenWarning

X = correlated(0, 60, 4).round(2)
BLANK = np.isin(np.arange(X.size), [29, 80, 203]).reshape(X.shape)
MASKED = np.ma.masked_equal(np.where(BLANK, -999, X), -999)


def in_netcdf(path, kind="f8", scale=None, **options):
    file = netCDF4.Dataset(path, "w")
    file.createDimension("time", 60)
    file.createDimension("station", 4)
    variable = file.createVariable("level", kind, ("time", "station"), **options)
    if scale:
        variable.scale_factor = scale
    variable[:] = MASKED
    return file


def through_xarray(path, opening=None, **options):
    in_netcdf(path, **options).close()
    return xr.open_dataarray(path, **(opening or {}))


def in_hdf5(path):
    dataset = h5py.File(path, "w").create_dataset("x", data=MASKED.data, chunks=(25, 4))
    dataset.attrs["_FillValue"] = -999.0
    return dataset


HOLDERS = {
    "rows": lambda _: list(MASKED),
    "dask": lambda _: da.from_array(MASKED, (25, 2), asarray=False),
    "netcdf": lambda path: in_netcdf(path, fill_value=-999)["level"],
    "netcdf's default fill": lambda path: in_netcdf(path)["level"],
    "xarray": through_xarray,
    "xarray, packed": lambda path: through_xarray(path, kind="i2", scale=0.01),
    "xarray, lazy": lambda path: through_xarray(path, {"chunks": {"time": 25}}),
    "xarray, raw": lambda path: through_xarray(path, {"mask_and_scale": False}, fill_value=-999),
    "hdf5": in_hdf5,
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_cell_that_its_library_calls_missing_is_a_blank(holder, tmp_path):
    data, holed = HOLDERS[holder](tmp_path / "file"), MASKED.filled(np.nan)
    with pytest.raises(DataError, match=r"Row (7, column 1|50, column 3): the cell is missing"):
        kh.PCA(2).fit(data)
    model, expected = (kh.PCA(2, missing="impute").fit(each) for each in (data, holed))
    assert_same_model(model, expected, 1e-7)
    assert_allclose(model.transform(data), expected.transform(holed), atol=1e-6)
    field = kh.EOF(2, missing="impute").fit(data)
    assert_allclose(field.explained_variance_, expected.explained_variance_, 1e-6)


def test_a_masked_weight_or_response_is_missing():
    with pytest.raises(DataError, match="sample_weight is nan at row 7"):
        kh.PCA().fit(X, sample_weight=abs(MASKED[:, 1]))
    with pytest.raises(DataError, match=r"Row 7.*missing"):
        kh.PCR(1).fit(X, MASKED[:, 1])


def test_a_list_of_images_is_not_silently_rows():
    images = np.random.default_rng(0).normal(size=(30, 8, 8))
    for given in (list(images), [image.copy() for image in images], list(images[:, :, :1])):
        with pytest.warns(KarhunenWarning, match=r"30 arrays of 8 x \d.*np.reshape"):
            kh.PCA(1).fit(given)
    rows = images.reshape(240, 8).copy()
    for blocks in (iter(images), np.split(rows, 30), [x.copy() for x in np.split(rows, 3)]):
        assert kh.PCA(1).fit(blocks).n_samples_ == 240


@pytest.mark.parametrize(
    ("kind", "matrix"),
    [("covariance", np.cov(X.T)), ("correlation", np.corrcoef(X.T)), ("distance", cdist(X, X))],
)
def test_a_matrix_is_not_silently_rows(kind, matrix):
    with pytest.warns(KarhunenWarning, match=f"looks like a {kind} matrix"):
        kh.PCA(2).fit_transform(matrix)
    with pytest.raises(DataError, match=f"{kind} matrix"):
        kh.analyze(pd.DataFrame(matrix))
    assert len(kh.analyze(pd.DataFrame(matrix), columns="*").rows.coordinates) == len(matrix)


def test_square_data_and_kernels_raise_no_doubt():
    for result in (kh.analyze(X[:4]), kh.analyze(X @ X.T, kh.KernelPCA(2, kernel="precomputed"))):
        assert not any("looks like" in note for note in result.notes)


@pytest.mark.parametrize(
    "rows",
    [[[1, 2], [3], [4, 5]], [[1, 2], 3], [np.ones(2), np.ones(3)], pd.Series([[1, 2], [3]])],
)
@pytest.mark.parametrize("model", [kh.PCA(), kh.MCA()])
def test_ragged_rows_are_named(rows, model):
    with pytest.raises(DataError, match=r"Row 1 .* differ in length"):
        model.fit(rows)


def test_weights_whose_labels_leave_a_doubt():
    table, weights = pd.DataFrame(X), pd.Series(np.arange(60) % 3 + 1)
    with pytest.raises(DataError, match="different orders"):
        kh.PCA().fit(table, sample_weight=weights[::-1])
    with pytest.raises(DataError, match="rows do not match"):
        kh.PCA().fit(table.add_prefix("a", 0), sample_weight=weights.add_prefix("b"))


def test_a_saturated_reading_taken_for_the_default_fill_is_named(tmp_path):
    cells = np.where(BLANK, 65535, 1000 + 10 * X).astype("u2")
    xr.DataArray(cells, dims=["time", "x"]).to_netcdf(tmp_path / "t.nc")
    data = xr.load_dataarray(tmp_path / "t.nc")
    with pytest.warns(KarhunenWarning, match=r"65,535.*drop_encoding"):
        kh.PCA(2, missing="impute").fit(data)
    assert_same_model(kh.PCA(2).fit(data.drop_encoding()), kh.PCA(2).fit(cells))


@pytest.mark.parametrize("name", ["SparsePCA", "ProbabilisticPCA", "RobustPCA", "PCAMonitor"])
def test_every_method_says_once_that_it_was_given_a_matrix(name):
    with pytest.warns(KarhunenWarning) as caught:
        getattr(kh, name)(1).fit(np.cov(correlated(1, 50, 8).T))
    assert sum("covariance matrix" in str(each.message) for each in caught) == 1


def test_weights_go_by_the_labels_of_an_xarray_and_dask_has_none():
    frame = pd.DataFrame(X).rename("r{}".format)
    weights = pd.Series(np.arange(len(X)) ** 2.0, frame.index)
    found = kh.PCA(1).fit(xr.DataArray(frame), sample_weight=weights[::-1])
    assert_allclose(found.mean_, np.average(X, 0, weights))
    with pytest.raises(DataError, match="has labels"):
        kh.PCA(1).fit(dd.from_pandas(frame, 2), sample_weight=weights[::-1])
