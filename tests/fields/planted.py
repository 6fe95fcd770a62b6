"""Fields with known modes."""

import numpy as np
import xarray as xr


def planted(n=60, shape=(9, 12), noise=0.05, seed=0, poles=False):
    """Return a field of three standing modes, and their maps."""
    rng = np.random.default_rng(seed)
    lat = np.linspace(-1, 1, shape[0]) * (90 if poles else 80)
    lon = np.arange(shape[1]) * 360 / shape[1]
    y, x = np.radians(lat)[:, None], np.radians(lon)
    maps = np.stack([np.cos(y) * np.cos(x), np.sin(y) + 0 * x, np.cos(y) * np.sin(2 * x)])
    series = rng.normal(size=(n, 3))
    series = np.linalg.qr(series - series.mean(axis=0))[0] * np.sqrt(n - 1) * [4, 2, 1]
    values = 280 + np.tensordot(series, maps, 1) + noise * rng.normal(size=(n, *shape))
    coordinates = {"time": xr.date_range("2000", periods=n, freq="MS"), "lat": lat, "lon": lon}
    return xr.DataArray(values, coordinates, name="sst", attrs={"units": "K"}), maps


def with_land(field):
    return field.where(~((field.lat > 10) & (field.lon > 100) & (field.lon < 200)))


def by_svd(field, weights, k):
    """Return eigenvalues, shares, patterns and series from a plain SVD."""
    values = field.values.reshape(len(field), -1)
    sea = ~np.isnan(values[0])
    roots = np.sqrt(np.broadcast_to(weights, field.shape[1:]).ravel())
    u, s, vt = np.linalg.svd(((values - values.mean(axis=0)) * roots)[:, sea], full_matrices=False)
    leading = vt[np.arange(k), np.abs(vt[:k]).argmax(axis=1)]
    phases = leading / np.abs(leading)
    patterns = np.full((k, len(sea)), np.nan, vt.dtype)
    patterns[:, sea] = vt[:k] / phases[:, None]
    eigenvalues = s**2 / (len(values) - 1)
    shares = eigenvalues / eigenvalues.sum()
    return (
        eigenvalues[:k],
        shares[:k],
        patterns.reshape(k, *field.shape[1:]),
        u[:, :k] * s[:k] * phases,
    )


def cosines(field):
    return np.cos(np.radians(field.lat.values))[:, None]
