from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from karhunen._files import netcdf
from karhunen._sources import memory
from karhunen.errors import FileError


@pytest.fixture
def field(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("바다").mkdir()
    grid = {"time": xr.date_range("2000", periods=12), "lat": [0.0, 30, 60], "lon": [5.0, 15]}
    cells = np.random.default_rng(0).normal(size=(2, 12, 3, 2))
    arrays = (xr.DataArray(each, grid, attrs={"units": "K"}) for each in cells)
    return xr.Dataset(dict(zip(["sst", "air"], arrays, strict=True)))


def write(*parts):
    for name, part in zip("abcd", parts, strict=False):
        netcdf.write_field(part, f"바다/{name}.nc")


@pytest.mark.parametrize("way", ["held", "chunked", "as on Windows"])
def test_files_join_by_time_and_by_variable(field, way, monkeypatch):
    field["area"] = field["sst"][0].drop_vars("time") ** 2
    early, late = field.isel(time=slice(11)), field.isel(time=11)
    air = early[["air"]].isel(lat=slice(None, None, -1)).assign_coords(height=2.0)
    write(late, early[["sst", "area"]].transpose("lon", ...), air)
    monkeypatch.setattr(memory, "fits", lambda _: way != "chunked")
    monkeypatch.setattr(
        netcdf, "_is_misread", lambda _, own=netcdf._is_misread: "W" in way or own(_)
    )
    found = netcdf.read_field("바다")
    assert bool(found["sst"].chunks) == (way == "chunked")
    xr.testing.assert_equal(found.transpose("time", "lat", "lon"), field)


def test_the_commands_take_them_and_spare_them(field, run):
    field.to_netcdf("whole.nc")
    write(field.isel(time=slice(5, None)), field.isel(time=slice(5)))
    run("eof", "바다/*.nc", "-k", 2, "--save", "m.npz")
    assert run("apply", "m.npz", "바다").out == run("apply", "m.npz", "whole.nc").out
    for source in ("바다", "바다/*.nc"):
        assert (
            "is an input" in run("eof", source, "--netcdf", "바다/b.nc", "--force", fails=True).err
        )


def test_dates_past_those_of_numpy(field):
    late = field.assign_coords(time=xr.date_range("2300", periods=12, use_cftime=True))
    write(late, field)
    with pytest.warns(xr.SerializationWarning):
        assert (
            netcdf.read_field("바다")["time"].dt.year.values.tolist() == [2000] * 12 + [2300] * 12
        )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x: x.assign_coords(time=x["time"] - np.timedelta64(1, "D")), "overlap in time"),
        (lambda x: x.assign_coords(lat=x["lat"] + 1), 'lacks .* along "lat"'),
        (lambda x: x.isel(lon=[0]), '1 position along "lon"'),
        (lambda x: x.assign(sst=x["sst"].assign_attrs(units="degC")), 'units of "sst" are "degC"'),
        (lambda x: x.convert_calendar("noleap"), "noleap calendar"),
        (lambda x: x.drop_vars("time"), "times are without values"),
        (lambda x: x[["sst"]], '"air" has 6 times and "sst" has 12'),
        (lambda x: x.rename(time="day"), 'no dimension "time"'),
    ],
)
def test_files_that_disagree_are_named(field, change, words):
    write(field.isel(time=slice(6)), change(field.isel(time=slice(6, None))))
    with pytest.raises(FileError, match=words) as caught:
        netcdf.read_field("바다/*.nc")
    assert all(name in str(caught.value) for name in ("a.nc", "b.nc"))
