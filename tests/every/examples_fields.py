import numpy as np
import pandas as pd
import xarray as xr
from jobs import Example

import karhunen as kh


def field():
    rng = np.random.default_rng(0)
    values = 280 + rng.normal(size=(30, 2)) * [3, 1] @ rng.normal(size=(2, 24))
    values = (values + 0.1 * rng.normal(size=values.shape)).reshape(30, 4, 6)
    values[:, 0, :2] = np.nan
    time = xr.date_range("2000", periods=30, freq="MS", calendar="noleap", use_cftime=True)
    coordinates = {"time": time, "lat": [-45.0, -15, 15, 45], "lon": np.arange(0.0, 360, 60)}
    return xr.DataArray(values, coordinates, name="sst", attrs={"units": "K"})


def recording():
    rng = np.random.default_rng(0)
    stimulus = rng.normal(size=(1500, 2))
    drive = stimulus[:, 0] - np.roll(stimulus[:, 1], 1)
    return pd.DataFrame(stimulus, columns=["left", "right"]).assign(
        spikes=rng.poisson(drive**2 / 4)
    )


def waveforms():
    rng = np.random.default_rng(0)
    time = np.arange(20) - rng.uniform(7, 9, size=(80, 1))
    heights = np.tile([100, 50], 40)[:, None]
    return -heights * np.exp(-(time**2) / 6) + rng.normal(0, 4, time.shape)


EXAMPLES = [
    Example(kh.EOF(2), field(), flags=("-k", "2"), exempt=None),
    Example(
        kh.SpikeTriggeredCovariance(window=3),
        recording(),
        {"y": "spikes"},
        ("--window", "3"),
        exempt=None,
    ),
    Example(kh.SpikeSorter(), waveforms(), exempt=None),
]
