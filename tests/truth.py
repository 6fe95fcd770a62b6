"""Independent answers to test against: R's, and a plain SVD's."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

REFERENCE = Path(__file__).parent / "reference"
DATA = Path(__file__).parent / "data"
A = np.array([[1.0, 1], [1, 2], [4, 4], [5, 4]])
needs_long_doubles = pytest.mark.skipif(
    np.finfo(np.longdouble).nmant < 63, reason="needs long doubles"
)


def dataset(name):
    path = REFERENCE / "data" / f"{name.removesuffix('.csv')}.csv"
    table = pd.read_csv(path, dtype={"id": str}, keep_default_na=False, na_values=[""])
    return table.set_index("id")


class RCase:
    """One analysis done in R."""

    def __init__(self, name):
        self.case = json.loads((REFERENCE / "expected" / f"{name}.json").read_text("utf-8"))
        self.params, self.columns = self.case["params"], self.case["columns"]
        self.tables = [dataset(name) for name in self.case["data"]]
        self.table = self.tables[0]

    @property
    def X(self):
        return self.table[self.columns]

    def __getitem__(self, name):
        value = self.case["values"][name]
        if isinstance(value, dict):
            return pd.DataFrame(value["values"], value["rows"], value["cols"], dtype=float)
        return np.asarray(value)

    def check(self, **found):
        """Compare entries by name. Those free in sign must all be flipped in the same way."""
        signs = None
        for name, got in found.items():
            expected = self[name]
            if isinstance(expected, pd.DataFrame) and isinstance(got, pd.DataFrame):
                got = got.loc[expected.index]
            expected, got = np.asarray(expected), np.asarray(got)
            if got.ndim == 2:
                got = got[:, : expected.shape[1]]
            assert got.shape == expected.shape, name
            if name in self.case["sign_free"]:
                signs = np.sign(np.sum(got * expected, axis=0)) if signs is None else signs
                got = got * signs[: got.shape[1]]
            tolerance = self.case["tolerance"].get(name, self.case["tolerance"]["default"])
            error = np.max(np.abs(got - expected)) / np.max(np.abs(expected))
            assert error <= tolerance, f"{name} is off by {error:.1e}"


def correlated(seed, n, p, dtype=float):
    """Rows with well separated eigenvalues, about a mean that is not zero."""
    rng = np.random.default_rng(seed)
    rank = min(n, p)
    axes = np.linalg.qr(rng.standard_normal((p, rank)))[0].T
    scores = rng.standard_normal((n, rank)) * 3 / np.arange(1, rank + 1)
    return (scores @ axes + rng.uniform(-2, 2, p)).astype(dtype)


def low_rank(seed, n, p, rank, noise):
    """Return the signal plus noise, and the signal."""
    rng = np.random.default_rng(seed)
    signal = rng.standard_normal((n, rank)) @ rng.standard_normal((rank, p))
    return signal + noise * rng.standard_normal((n, p)), signal


def variances(X, scale=False):
    Z = np.asarray(X, dtype=np.result_type(X, float))
    Z = Z - Z.mean(axis=0)
    Z = Z / Z.std(axis=0, ddof=1) if scale else Z
    return np.linalg.svd(Z, compute_uv=False) ** 2 / (len(Z) - 1)


def assert_same_model(got, expected, tolerance=1e-9):
    names = "explained_variance_", "explained_variance_ratio_", "mean_", "scale_", "components_"
    for name in names:
        np.testing.assert_allclose(
            np.asarray(getattr(got, name)),
            getattr(expected, name),
            tolerance,
            tolerance,
            err_msg=name,
        )
