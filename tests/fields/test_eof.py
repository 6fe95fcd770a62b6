import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from planted import by_svd, cosines, planted, with_land
from scipy.signal import hilbert

import karhunen as kh
from karhunen._models.fields.eof import results_dataset
from karhunen.errors import DataError, KarhunenWarning, LimitError, ParameterError

FIELD, MAPS = planted()
SEA = with_land(FIELD)
AREAS = xr.DataArray(
    np.random.default_rng(1).uniform(1, 5, (9, 12)), SEA[0].drop_vars("time").coords
)


def assert_matches(model, expected, rtol=1e-8):
    found = (
        model.explained_variance_,
        model.explained_variance_ratio_,
        model.patterns_,
        model.scores_,
    )
    for got, wanted in zip(found, expected, strict=True):
        assert_allclose(got, wanted, rtol=0, atol=rtol * np.nanmax(np.abs(wanted)))


@pytest.mark.parametrize(
    ("keywords", "weights"),
    [
        ({}, cosines(SEA)),
        ({"latitude_weights": False}, 1.0),
        ({"cell_weights": AREAS.T.sortby("lat", ascending=False)}, AREAS.values),
        ({"cell_weights": AREAS.values}, AREAS.values),
        ({"cell_weights": "area", "latitude_weights": True}, AREAS.values * cosines(SEA)),
        ({"scale": True}, cosines(SEA) / SEA.values.var(axis=0, ddof=1)),
    ],
)
def test_a_masked_field_matches_a_plain_svd(keywords, weights):
    field = SEA.assign_coords(area=AREAS)
    before = field.copy(deep=True)
    assert_matches(kh.EOF(3, **keywords).fit(field), by_svd(SEA, weights, 3))
    xr.testing.assert_identical(field, before)


def test_planted_modes_come_back_in_the_fields_units_with_their_coordinates():
    model = kh.EOF(3).fit(FIELD.transpose("lat", "time", "lon"))
    assert_allclose(abs(model.loadings_), abs(MAPS) * np.reshape([4, 2, 1], (3, 1, 1)), atol=0.03)
    assert model.loadings_.attrs == {"units": "K"}
    assert model.patterns_.dims == ("mode", "lat", "lon")
    assert model.scores_.time.equals(FIELD.time)
    xr.testing.assert_allclose(model.mean_, FIELD.mean("time"))
    assert_allclose(model.sampling_errors_, model.explained_variance_ * np.sqrt(2 / 60))


@pytest.mark.parametrize("chunks", [{"time": 17}, {"time": 30, "lon": 5}])
@pytest.mark.parametrize("is_analytic", [False, True])
def test_dask_gives_the_answer_of_memory(chunks, is_analytic):
    field = with_land(planted(poles=True)[0])
    lazy, held = (kh.EOF(3, hilbert=is_analytic).fit(x) for x in (field.chunk(chunks), field))
    assert_allclose(lazy.loadings_, held.loadings_, atol=1e-6)
    assert_allclose(lazy.scores_, held.scores_, atol=1e-6)


@pytest.mark.parametrize("rotation", [None, "varimax", "promax"])
def test_loadings_are_regressions_even_at_the_poles(rotation):
    field = planted(poles=True)[0]
    model = kh.EOF(3, rotation=rotation).fit(field)
    series = (model.scores_ / model.scores_.std("time", ddof=1)).values
    anomalies = (field - field.mean("time")).values.reshape(60, -1)
    expected = np.linalg.lstsq(series, anomalies)[0]
    assert_allclose(model.loadings_.values.reshape(3, -1), expected, atol=1e-9)
    assert_allclose(model.reconstruct(), field, atol=0.25)
    assert_allclose(model.eigenvalues_, by_svd(field, cosines(field), 3)[0])


def test_rotation_finds_local_patterns():
    rng, x = np.random.default_rng(0), np.arange(40)
    bumps = np.exp(-((x - np.array([[8], [30]])) ** 2) / 18)
    series = rng.normal(size=(200, 2)) @ [[1, 0.3], [0.3, 1]]
    found = kh.EOF(2, rotation="promax").fit(series @ bumps).patterns_.values
    assert (np.abs(np.corrcoef(found, bumps)[:2, 2:]).max(axis=0) > 0.999).all()


@pytest.mark.parametrize("method", ["varimax", "quartimax"])
def test_many_cells_rotate_as_few_do(method):
    few = np.random.default_rng(0).normal(size=(30, 40)) ** 3
    small, large = (kh.EOF(3, rotation=method).fit(np.tile(few, copies)) for copies in (1, 50))
    assert_allclose(large.loadings_[:, :40], small.loadings_, atol=1e-7)


def test_reconstruction():
    xr.testing.assert_allclose(kh.EOF(59).fit(SEA).reconstruct(), SEA)
    model = kh.EOF(3).fit(SEA)
    parts = model.reconstruct(2) + model.reconstruct([1, 3]) - model.mean_
    assert_allclose(parts, model.reconstruct())
    assert_allclose(model.inverse_transform(model.scores_.values), model.reconstruct())
    assert_allclose(model.inverse_transform(model.scores_[4]), model.reconstruct()[4])


def test_new_snapshots_are_matched_by_their_coordinates():
    model = kh.EOF(3).fit(SEA)
    other = FIELD[5:9].roll(lon=5, roll_coords=True).sortby("lat", ascending=False).T
    other = other.assign_coords(lat=other.lat.astype("float32"))
    xr.testing.assert_allclose(model.transform(other), model.scores_[5:9])
    assert_allclose(model.transform(SEA[7]), model.scores_[7])
    assert_allclose(model.transform(SEA.values), model.scores_)
    with pytest.raises(DataError, match='in "degC"'):
        model.transform(SEA.assign_attrs(units="degC"))
    assert_allclose(model.transform(SEA.assign_attrs(units="degrees Kelvin")), model.scores_)


def test_several_variables_on_their_own_grids():
    pressure = (1000 * planted(seed=1)[0].mean("lon")).assign_attrs(units="hPa")
    data = xr.Dataset({"sst": SEA, "p": pressure, "area": AREAS, "index": pressure.mean("lat")})
    data["time_bnds"] = ("time", "nv"), np.arange(120.0).reshape(60, 2)
    model = kh.EOF(4, scale="variable").fit(data)
    weighted = [(x - x.mean("time")) * np.cos(np.radians(x.lat)) ** 0.5 for x in (SEA, pressure)]
    blocks = [np.nan_to_num(x.values).reshape(60, -1) for x in weighted]
    joined = np.hstack([block / np.linalg.norm(block) for block in blocks])
    assert_allclose(model.explained_variance_, np.linalg.svd(joined)[1][:4] ** 2)
    assert list(model.patterns_) == ["sst", "p"]
    xr.testing.assert_allclose(model.transform(data[["p", "sst"]]), model.scores_)
    notes = " ".join(kh.analyze(data, kh.EOF(2)).notes)
    assert 'Variable "p (hPa)" dominates' in notes
    assert '"area", "index" and "time_bnds"' in notes
    alone = kh.analyze(data, kh.EOF(2, cell_weights="area"), columns="sst")
    assert_allclose(alone.model.eigenvalues_, by_svd(SEA, AREAS.values, 2)[0])
    with pytest.raises(DataError, match="Pass them as a Dataset"):
        model.transform(SEA)
    with pytest.raises(DataError, match='lacks "p"'):
        model.transform(data[["sst"]])


@pytest.mark.parametrize("n", [60, 61])
def test_hilbert_matches_the_svd_of_the_analytic_signal(n):
    field = planted(n)[0]
    signal = field.copy(data=hilbert(field - field.mean("time"), axis=0))
    assert_matches(kh.EOF(3, hilbert=True).fit(field), by_svd(signal, cosines(field), 3))


def test_a_travelling_wave_is_one_mode_whose_crests_go_to_lower_phase():
    x, t = np.linspace(0, 3, 30), np.arange(64)[:, None]
    wave = 5 + np.cos(x - 2 * np.pi * t / 16)
    model = kh.EOF(1, hilbert=True).fit(wave)
    assert_allclose(np.diff(np.unwrap(np.angle(model.patterns_[0]))), -x[1])
    assert_allclose(model.reconstruct(), wave)
    with pytest.raises(DataError, match="unevenly spaced"):
        kh.EOF(1, hilbert=True).fit(FIELD.drop_isel(time=5))


def test_single_precision_stays_single():
    model = kh.EOF(3).fit(SEA.astype("float32"))
    outputs = model.patterns_, model.loadings_, model.scores_, model.reconstruct(), model.mean_
    assert {each.dtype.name for each in (*outputs, model.sampling_errors_)} == {"float32"}
    assert_matches(model, by_svd(SEA, cosines(SEA), 3), 1e-4)


def test_blank_snapshots_and_gaps():
    ends = SEA.where(SEA.time > SEA.time[1])
    model = kh.EOF(3).fit(ends)
    assert np.isnan(model.scores_[:2]).all()
    assert_allclose(model.scores_[2:], kh.EOF(3).fit(SEA[2:]).scores_, atol=1e-9)
    gappy = SEA.copy()
    gappy[0, 2, 3] = gappy[9, 4, 4] = np.nan
    for field in (gappy, gappy.chunk(time=20)):
        with pytest.raises(DataError, match=r"time=2000-01-01, the cell lat=-40, lon=90 .* 2 gaps"):
            kh.EOF(3).fit(field)
    masked = SEA.where(gappy.notnull().all("time"))
    assert_matches(kh.EOF(3, missing="mask").fit(gappy), by_svd(masked, cosines(SEA), 3))
    result = kh.analyze(gappy, kh.EOF(3))
    assert "2 gaps in 2 cells were estimated from the modes." in result.notes
    assert abs(result.model.reconstruct()[9, 4, 4] - SEA[9, 4, 4]) < 0.2
    with pytest.raises(DataError, match="interpolate_na"):
        kh.EOF(3, hilbert=True, missing="impute").fit(gappy)


def test_norths_rule_judges_the_last_mode_against_the_next():
    series = np.random.default_rng(0).normal(size=(200, 4))
    series = np.linalg.qr(series - series.mean(axis=0))[0] * np.sqrt(199) * np.sqrt([9, 4, 3.8, 1])
    for rotation in (None, "varimax"):
        north = kh.analyze(series, kh.EOF(2, rotation=rotation)).tables["north"]
        assert north["separated"].tolist() == [True, False]
        assert_allclose(north["error"], [0.9, 0.4])
        lagged = np.sum(series[1:] * series[:-1], axis=0) / np.sum(series**2, axis=0)
        assert_allclose(north["effective_snapshots"], (200 * (1 - lagged**2) / (1 + lagged**2))[:2])


def test_independent_snapshots_are_not_called_persistent_after_a_hilbert_transform():
    north = kh.analyze(planted(400)[0], kh.EOF(2, hilbert=True)).tables["north"]
    assert (north["effective_snapshots"] > 380).all()


def test_latitude_is_found_by_its_units_but_does_not_weight_a_mesh_unasked():
    renamed = FIELD.rename(lat="row")
    renamed.row.attrs["units"] = "degrees_N"
    assert_matches(kh.EOF(2).fit(renamed), by_svd(FIELD, cosines(FIELD), 2))
    mesh = FIELD.stack(node=["lat", "lon"])
    assert_allclose(kh.EOF(2).fit(mesh).eigenvalues_, by_svd(FIELD, 1.0, 2)[0])
    model = kh.EOF(2, latitude_weights=True).fit(mesh)
    assert_allclose(model.eigenvalues_, by_svd(FIELD, cosines(FIELD), 2)[0])
    with pytest.raises(DataError, match='other values of "lat"'):
        model.transform(mesh[:, ::-1])


@pytest.mark.parametrize(
    ("keywords", "data", "error", "words"),
    [
        ({"dim": "tme"}, SEA, ParameterError, 'Did you mean "time"'),
        ({}, "sst.nc", DataError, "open_dataset"),
        ({}, [SEA, SEA], DataError, "Dataset of several"),
        ({}, xr.Dataset(), DataError, "no variable"),
        ({}, SEA.sel(lat=slice(80, -80)), DataError, "selection is not empty"),
        ({}, SEA.rename(lon="mode"), DataError, "Rename"),
        ({}, SEA * np.nan, DataError, "Every cell is blank"),
        ({}, SEA * 0, DataError, "no cell varies"),
        ({}, SEA.fillna(np.inf), DataError, "lat=20, lon=120 is infinite"),
        ({}, SEA.assign_coords(lat=SEA.lat * 2), DataError, "reaches 160"),
        ({"latitude_weights": True}, SEA.values, ParameterError, "needs a latitude"),
        ({"cell_weights": "area"}, SEA, ParameterError, "names no variable"),
        ({"cell_weights": [1, 2]}, SEA, ParameterError, r"shape \(9, 12\)"),
        ({"cell_weights": SEA}, SEA, ParameterError, 'varies along "time"'),
        ({"cell_weights": -AREAS}, SEA, ParameterError, "lat=-80, lon=0 holds data"),
        ({"scale": "cells"}, SEA, ParameterError, "'variable'"),
        ({"hilbert": True, "rotation": "varimax"}, SEA, ParameterError, "cannot be rotated"),
        ({"hilbert": True}, SEA * 1j, ParameterError, "complex already"),
    ],
)
def test_a_bad_fit_says_why(keywords, data, error, words):
    with pytest.raises(error, match=words):
        kh.EOF(2, **keywords).fit(data)


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (lambda m: m.transform(SEA.assign_coords(lon=SEA.lon + 1)), "lacks 0.0"),
        (lambda m: m.transform(SEA.assign_coords(lon=SEA.lon % 180)), "repeats positions"),
        (lambda m: m.transform(SEA.values[:, :5]), '5 positions along "lat"'),
        (lambda m: m.transform(SEA.rename(lon="x")), "has the dimensions"),
        (lambda m: m.transform(SEA.where(SEA.lon > 0)), "lon=0 is missing"),
        (lambda m: m.inverse_transform(np.ones((4, 3))), "at most 2"),
        (lambda m: m.reconstruct(0), "from 1 to 2"),
        (lambda m: kh.analyze(SEA, m, weights=np.ones(60)), "cell_weights"),
    ],
)
def test_a_bad_use_says_why(use, words):
    with pytest.raises((DataError, ParameterError), match=words):
        use(kh.EOF(2).fit(SEA))


def test_a_field_that_cannot_be_copied_is_refused(monkeypatch):
    monkeypatch.setenv("KARHUNEN_MEMORY_MB", "1")
    with pytest.raises(LimitError, match="chunks"):
        kh.EOF(2).fit(xr.DataArray(np.zeros((600, 600)), dims=["x", "time"]))


def test_a_latitude_is_not_taken_for_the_snapshots():
    yearly = FIELD.assign_coords(time=1900 + np.arange(len(FIELD))).rename(time="year")
    model = kh.EOF(2).fit(yearly.transpose(..., "year"))
    assert model.scores_.dims == ("year", "mode")
    assert_allclose(model.explained_variance_, kh.EOF(2).fit(FIELD).explained_variance_)


def unlabelled(*shape):
    rng = np.random.default_rng(2)
    return rng.normal(size=(shape[0], 1, 1)) * rng.normal(size=shape[1:]) + rng.normal(size=shape)


def test_an_index_called_lat_is_not_a_latitude():
    values, indices = unlabelled(30, 60, 6), {"lat": np.arange(60), "lon": np.arange(6)}
    field = xr.DataArray(values, indices, ("time", "lat", "lon"))
    plain = kh.EOF(2).fit(values).explained_variance_
    with pytest.warns(KarhunenWarning, match="taken for an index"):
        assert_allclose(kh.EOF(2).fit(field).explained_variance_, plain)
    curved = field.assign_coords(latitude=-78 + 0.4 * field.lat + 0.3 * field.lon)
    assert_allclose(kh.EOF(2).fit(curved).explained_variance_, plain)
    asked = kh.EOF(2, latitude_weights=True).fit(curved).explained_variance_
    areas = np.cos(np.radians(curved.latitude))
    assert_allclose(asked, kh.EOF(2, cell_weights=areas).fit(curved).explained_variance_)
    field.lat.attrs["units"] = "degrees_north"
    assert kh.EOF(2).fit(field).explained_variance_[0] < 0.95 * plain[0]


def test_a_stacked_dimension_can_be_unstacked_even_after_saving(tmp_path):
    sizes = {"time": 12, "member": 3, "y": 4, "x": 5}
    labels = {dim: 10 * np.arange(size) for dim, size in sizes.items()}
    ensemble = xr.DataArray(unlabelled(36, 4, 5).reshape(12, 3, 4, 5), labels)
    stacked = ensemble.stack(sample=("time", "member"), cell=("y", "x"))
    fitted = kh.EOF(2, dim="sample").fit(stacked)
    for model in (fitted, kh.load(kh.save(fitted, tmp_path / "model.npz"))):
        for scores in (model.scores_, model.transform(stacked)):
            assert dict(scores.unstack("sample").sizes) == {"time": 12, "member": 3, "mode": 2}
        assert model.patterns_.unstack("cell").shape == (2, 4, 5)
    results_dataset(fitted).to_netcdf(tmp_path / "results.nc")


def test_places_that_are_stored_as_variables_are_coordinates():
    values, lat = np.random.default_rng(3).normal(size=(30, 9, 6)), np.linspace(-80, 80, 9)
    lon = np.arange(10.0, 360, 60)
    data = xr.Dataset({"heat": (("time", "y", "x"), values), "lat": ("y", lat), "lon": ("x", lon)})
    plain = xr.DataArray(values, {"time": range(30), "lat": lat, "lon": lon})
    result = kh.analyze(data, kh.EOF(2))
    np.testing.assert_allclose(
        result.model.explained_variance_, kh.EOF(2).fit(plain).explained_variance_
    )
    assert result.tables["cells"].iloc[0, 1:].tolist() == [-80, 10]


def test_longitudes_wrap_round_the_globe():
    grid = {"time": range(24), "lat": [-30.0, 0, 30], "lon": np.arange(150.0, 220, 10)}
    field = xr.DataArray(np.random.default_rng(5).normal(size=(24, 3, 7)), grid)
    other = field.assign_coords(lon=(field.lon + 180) % 360 - 180).sortby("lon")
    np.testing.assert_allclose(kh.EOF(2).fit(field).transform(other), kh.EOF(2).fit(field).scores_)
    drawn = kh.plot.patterns(kh.analyze(other, kh.EOF(1)), ax=Figure().subplots())
    assert drawn.child_axes[0].get_xlim() == (145, 215)


def test_stations_and_flipped_variables_go_by_their_places():
    values = np.random.default_rng(6).normal(size=(20, 3, 2))
    places = {"lat": ("station", [10.0, 20, 30]), "lon": ("station", [5.0, 6, 7])}
    stations = xr.Dataset({"heat": (("time", "station"), values[..., 0]), **places})
    assert kh.analyze(stations, kh.EOF(2)).active_columns[0] == "lat=10, lon=5"
    grid = xr.Dataset({"heat": (("time", "y", "x"), values), "lat": ("y", [10.0, 20, 30])})
    model = kh.EOF(2).fit(grid)
    np.testing.assert_allclose(model.transform(grid.isel(y=[2, 1, 0])), model.scores_)
