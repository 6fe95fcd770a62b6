import json

import netCDF4
import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from planted import by_svd, cosines, planted, with_land

import karhunen as kh
from karhunen._cli.main import main
from karhunen._files.netcdf import read_field
from karhunen.errors import DataError, KarhunenWarning

SEA = with_land(planted(24)[0])
CLOCKS = {
    "dates": SEA.time.values,
    "durations": SEA.time.values - SEA.time.values[0],
    "360 days": xr.date_range("0850", periods=24, freq="MS", calendar="360_day", use_cftime=True),
    "text": [f"run {number}" for number in range(24)],
}


@pytest.mark.parametrize("clock", CLOCKS)
def test_a_model_file_keeps_coordinates_and_weights(clock, tmp_path):
    field = SEA.assign_coords(time=CLOCKS[clock])
    areas = 1 + abs(field.lat)
    result = kh.analyze(field, kh.EOF(2, cell_weights=areas))
    loaded = kh.load(kh.save(result, tmp_path / "model.npz"))
    assert loaded.scores_.indexes["time"].equals(field.indexes["time"])
    xr.testing.assert_identical(loaded.cell_weights, areas)
    xr.testing.assert_identical(loaded.reconstruct(), result.model.reconstruct())


def test_the_command_reads_packed_netcdf4_and_writes_netcdf(tmp_path, capsys):
    file, out = str(tmp_path / "sst.nc"), str(tmp_path / "modes.nc")
    data = xr.Dataset({"sst": SEA, "other": SEA * 2})
    data = data.assign_coords(time=("time", np.arange(24.0), {"units": "months since 1960-01-01"}))
    packing = {"dtype": "int16", "scale_factor": 1e-3, "add_offset": 280, "_FillValue": -32768}
    data.to_netcdf(file, format="NETCDF4", encoding={"sst": packing})
    assert main(["eof", file, "-k", "3", "--columns", "sst", "--json", "--netcdf", out]) == 0
    eigenvalues, _, patterns, _ = by_svd(SEA, cosines(SEA), 3)
    assert_allclose(json.loads(capsys.readouterr().out)["eigenvalues"][:3], eigenvalues, 1e-4)
    assert_allclose(xr.load_dataset(out, decode_times=False)["sst_patterns"], patterns, atol=1e-4)
    assert main(["eof", file, "--hilbert", "--scale", "cell", "--netcdf", out]) == 0
    assert "scores_imag" in xr.load_dataset(out, decode_times=False)


def test_the_command_names_what_is_wrong(tmp_path, capsys):
    (file := tmp_path / "table.nc").write_text("a,b\n1,2\n")
    for flags, words in {
        (str(file),): "cannot be read as NetCDF",
        (str(tmp_path / "*.nc4"),): "matches no file",
        (str(file), "--netcdf", str(file)): "is an input",
    }.items():
        assert main(["eof", *flags]) == 1
        assert words in capsys.readouterr().err


def test_the_map_has_longitude_across_and_the_loadings_as_colours():
    result = kh.analyze(SEA.transpose("time", "lon", "lat"), kh.EOF(2))
    chart, series = kh.plot.patterns(result, 2, ax=Figure().add_subplot()).child_axes
    assert (chart.get_xlabel(), chart.get_ylabel()) == ("lon", "lat")
    assert_allclose(chart.collections[0].get_array().filled(np.nan), result.model.loadings_[1].T)
    scores = result.model.scores_[:, 1]
    assert_allclose(series.lines[-1].get_ydata(), scores / scores.std(ddof=1))


@pytest.mark.parametrize(
    ("field", "title"),
    [
        (xr.concat([SEA, 2 * SEA], "depth"), "sst (K), depth=1"),
        (SEA.stack(node=["lat", "lon"]).dropna("node"), "sst (K)"),
        (SEA.mean("lon").rename("$\\x$"), "$\\x$ (K)"),
    ],
)
def test_other_grids_are_drawn(field, title):
    result = kh.analyze(field.assign_attrs(units="K"), kh.EOF(1))
    ax = kh.plot.patterns(result, ax=Figure().add_subplot())
    ax.figure.draw_without_rendering()
    assert ax.child_axes[0].get_title().endswith(title)


@pytest.mark.parametrize("kind", ["f8", "i2"])
def test_unwritten_and_invalid_cells_are_blanks(tmp_path, kind):
    values = np.random.default_rng(0).normal(size=(49, 2, 2)).round(2)
    values[3, 0, 0], values[4, 0, 0], values[5, 1, 1] = 60, 50, -70
    with netCDF4.Dataset(path := tmp_path / "field.nc", "w") as file:
        for name, size in {"time": 50, "y": 2, "x": 2}.items():
            file.createDimension(name, size)
        level = file.createVariable("level", kind, ("time", "y", "x"))
        level.valid_range = np.array([-50, 50] if kind == "f8" else [-5000, 5000], kind)
        if kind == "i2":
            level.scale_factor = 0.01
        level[:49] = values
        expected = level[:].filled(np.nan)
    assert np.isnan(expected).sum() == 6
    np.testing.assert_allclose(read_field(path)["level"], expected)


def test_the_valid_range_of_unsigned_shorts_is_unsigned(tmp_path):
    values = np.random.default_rng(0).integers(20_000, 64_000, (30, 2, 2))
    values[3, 0, 0] = 65_100
    with netCDF4.Dataset(path := tmp_path / "field.nc", "w", format="NETCDF3_CLASSIC") as file:
        for name, size in {"time": 30, "y": 2, "x": 2}.items():
            file.createDimension(name, size)
        level = file.createVariable("level", "i2", ("time", "y", "x"))
        level.set_auto_maskandscale(False)
        level[:] = values.astype("u2").view("i2")
        ends = np.array([0, 65_000], "u2").view("i2")
        level.setncatts({"_Unsigned": "true", "scale_factor": 0.005, "valid_range": ends})
    expected = np.where(values > 65_000, np.nan, 0.005 * values)
    np.testing.assert_allclose(read_field(path)["level"], expected, rtol=1e-6)


def test_the_library_honours_a_valid_range_until_arithmetic_outdates_it():
    cells = 120 + 25 * np.random.default_rng(0).normal(size=(30, 4, 5))
    cells[:, 0, 0] = np.linspace(1e4, 1e6, 30)
    raw = xr.DataArray(cells, dims=("time", "y", "x"), attrs={"valid_range": [0.0, 300.0]})
    masked = raw.where(raw < 300)
    expected = kh.EOF(1).fit(masked.values).explained_variance_
    for field in (raw, (masked - masked.mean("time")).assign_attrs(raw.attrs)):
        np.testing.assert_allclose(kh.EOF(1).fit(field).explained_variance_, expected)
    logs = np.log(masked / 80).assign_attrs(raw.attrs)  # A few fall just below zero.
    assert_allclose(kh.EOF(1).fit(logs).eigenvalues_, kh.EOF(1).fit(logs.values).eigenvalues_)


def test_saving_every_mode_says_that_the_field_is_in_the_file(tmp_path):
    with pytest.warns(KarhunenWarning, match="holds 6 rows of the data"):
        kh.save(kh.EOF().fit(SEA[:6]), tmp_path / "m.npz")


@pytest.mark.parametrize(
    ("fitted", "same", "other"),
    [
        ("K", "kelvin", "degC"),
        ("m/s", "m s**-1", "cm s-1"),
        ("kg m-2 s-1", "kg/m^2/s", "mm/day"),
        ("hPa", "millibars", "Pa"),
    ],
)
@pytest.mark.parametrize("kind", [kh.EOF, kh.PCA])
def test_a_unit_may_be_spelt_otherwise_but_not_be_another(kind, fitted, same, other):
    field = xr.DataArray(np.random.default_rng(0).normal(size=(20, 5)), dims=("time", "x"))
    model = kind(1).fit(field.assign_attrs(units=fitted))
    np.testing.assert_allclose(
        model.transform(field.assign_attrs(units=same)), model.transform(field)
    )
    with pytest.raises(DataError, match="was fitted in"):
        model.transform(field.assign_attrs(units=other))
