"""EOF beside xeofs: 20 modes of 1,000 x 180 x 360, and agreement on a smaller field.

pip install xeofs; python benchmarks/fields.py [agreement] [speed] [dask]
"""

import sys
import warnings
from functools import partial

import numpy as np
import xarray as xr
import xeofs
from timing import race

import karhunen as kh

TARGET = 2
warnings.filterwarnings("ignore", category=FutureWarning, module="xeofs")


def field(n, n_lat, n_lon, masked=False, dtype=np.float64):
    """Forty waves of falling strength, and noise."""
    rng = np.random.default_rng(0)
    lat, lon = (np.arange(n_lat) + 0.5) * 180 / n_lat - 90, np.arange(n_lon) * 360 / n_lon
    y, x = np.radians(lat)[:, None], np.radians(lon)
    maps = [np.cos((j % 5 + 1) * y + j) * np.cos((j // 5 + 1) * x + j) for j in range(40)]
    values = rng.standard_normal((n, n_lat, n_lon), dtype)
    values += np.tensordot(
        (rng.normal(size=(n, 40)) * 5 / np.arange(1, 41)).astype(dtype), np.array(maps, dtype), 1
    )
    values += 280
    if masked:
        values[:, np.sin(3 * y) * np.cos(2 * x) > 0.3] = np.nan
    time = xr.date_range("1950", periods=n, freq="MS")
    return xr.DataArray(values, {"time": time, "lat": lat, "lon": lon}, name="sst")


def peer(data, k, kind=xeofs.single.EOF, **more):
    return kind(k, use_coslat=True, random_state=0, **more).fit(data, "time")


def gap(ours, theirs):
    """Return the largest relative difference between modes, whatever their signs or phases."""
    ours, theirs = (
        np.nan_to_num(each.transpose("mode", *sorted(set(each.dims) - {"mode"})).values).reshape(
            each.sizes["mode"], -1
        )
        for each in (ours, theirs)
    )
    phases = np.exp(1j * np.angle(np.sum(ours * theirs.conj(), axis=1, keepdims=True)))
    return np.max(np.linalg.norm(ours - phases * theirs, axis=1) / np.linalg.norm(ours, axis=1))


def agreement():
    data = field(200, 30, 60, masked=True)
    both = xr.Dataset(
        {"a": data, "b": data.shift(time=3, fill_value=280).where(data.notnull()) / 2}
    )
    exact = partial(peer, solver="full")
    rotator = xeofs.single.EOFRotator(6, rtol=1e-13, max_iter=20_000)
    cases = {
        "masked": (kh.EOF(6).fit(data), exact(data, 6)),
        "two variables": (kh.EOF(6).fit(both), exact(both, 6)),
        "varimax": (kh.EOF(6, rotation="varimax").fit(data), rotator.fit(exact(data, 6))),
        "Hilbert": (
            kh.EOF(6, hilbert=True).fit(data),
            exact(data, 6, xeofs.single.HilbertEOF, padding=None),
        ),
    }
    print(f"{'relative difference':20}{'variances':>11}{'patterns':>11}{'series':>11}")
    for name, (ours, theirs) in cases.items():
        maps = [ours.patterns_, theirs.components().conj()]
        maps = [each.to_dataarray() if isinstance(each, xr.Dataset) else each for each in maps]
        variances = np.abs(ours.explained_variance_ / theirs.explained_variance().values - 1).max()
        gaps = variances, gap(*maps), gap(ours.scores_, theirs.scores())
        print(f"{name:20}" + "".join(f"{each:11.0e}" for each in gaps))


def results(model):
    if isinstance(model, kh.EOF):
        return model.explained_variance_, model.patterns_, model.scores_
    return model.explained_variance().values, model.components().load(), model.scores().load()


def exact_variances(data, k):
    values = np.nan_to_num(data.values).astype(float)
    values -= values.mean(axis=0)
    values *= np.sqrt(np.cos(np.radians(data.lat.values)))[:, None]
    rows = values.reshape(len(values), -1)
    return np.linalg.eigvalsh(rows @ rows.T)[::-1][:k] / (len(rows) - 1)


def compare(name, data, repeat):
    contestants = {
        "karhunen": lambda: results(kh.EOF(20).fit(data)),
        "xeofs": lambda: results(peer(data, 20)),
    }
    (ours, found), (theirs, expected) = race(contestants, repeat).values()
    exact = exact_variances(data, 20)
    errors = [np.abs(each[0] / exact - 1).max() for each in (found, expected)]
    print(
        f"{name:16} karhunen {ours:5.2f} s, xeofs {theirs:5.2f} s: {theirs / ours:4.1f} times as "
        f"fast (target {TARGET}); variances off by {errors[0]:.0e} and {errors[1]:.0e}",
        flush=True,
    )


def speed():
    compare("float64", field(1000, 180, 360), 2)
    compare("float64, masked", field(1000, 180, 360, masked=True), 2)
    compare("float32, masked", field(1000, 180, 360, masked=True, dtype=np.float32), 2)


def dask():
    compare("Dask, masked", field(1000, 180, 360, masked=True).chunk(time=100), 1)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("agreement", "speed", "dask"):
        {"agreement": agreement, "speed": speed, "dask": dask}[part]()
