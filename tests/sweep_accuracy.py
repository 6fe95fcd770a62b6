"""Judge a PCA estimator on drawn mixes of spectrum, hazard, type, storage and solver.

    python tests/sweep_accuracy.py karhunen:PCA [--seed N] [--cases N] [--only 3 17]

Each seed gives other cases, at sizes that reach the kernels and the iterative routes. The judge is
that of `accuracy.py`, and `fit_info_.error` must also be no smaller than a tenth of the true error.
A miss may come with a warning only from a named solver or a stream, which cannot fall back. Only
the cases that fail are printed. `accuracy:Reference --plain` checks the judge itself.
"""

import argparse
import pkgutil
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from accuracy import NOISE, TOLERANCES, Array, Case, judge, planted
from numpy.random import Generator
from scipy import sparse, stats


@dataclass(frozen=True)
class Theme:
    """The ranges of the two sides, and the odds of each trait."""

    long: tuple[float, float] = (60, 2e4)
    short: tuple[float, float] = (4, 150)
    spectra: str = "power:3 graded:2 flat:2 ties:2 low_rank:1 counts:2 one_hot:1 skewed:1"
    hazards: str = "none:3 offset:2 units:2 sorted:1 wild_row:1 copies:1"
    types: str = "float64:5 float32:5 float16:1 int64:1"
    stores: str = "array:5 frame:2 sparse:4 file:2 dask:2 stream:2"
    solvers: str = "auto:12 lanczos:3 randomized:2 covariance_eigh:1 full:1"
    counts: str = "one:2 few:4 many:2 all:2"


# Faults hide where several traits meet, so some themes dwell on such corners.
THEMES = [
    (0.80, Theme()),
    (
        0.10,  # Spectra that mislead an iteration.
        Theme(
            (1100, 1600),
            (900, 1100),
            spectra="flat:5 one_hot:1 ties:1",
            hazards="none:5 offset:1",
            types="float32:3 float64:1",
            stores="array:4 sparse:1 file:1",
            solvers="auto:2 lanczos:2 randomized:1",
            counts="one:4 few:1",
        ),
    ),
    (
        0.06,  # Long and thin, so that roundings add up.
        Theme(
            (3e5, 2e6),
            (3, 6),
            spectra="counts:3 skewed:1 power:1",
            types="float32:5 float16:1 int64:1",
        ),
    ),
    (0.04, Theme((9e3, 14e3), (500, 700), stores="array:4 frame:1 sparse:1 file:1")),  # Kernels.
]


@dataclass(frozen=True)
class Draw:
    n: int
    p: int
    k: int
    spectrum: str
    hazard: str
    dtype: str
    store: str
    solver: str
    scale: bool

    def __str__(self) -> str:
        words = (self.spectrum, self.hazard, self.dtype, self.store, self.solver)
        return f"{self.n:,} x {self.p:,} k={self.k} {' '.join(words)}{' scale' * self.scale}"


def pick(odds: str, u: float) -> str:
    pairs = (each.split(":") for each in odds.split())
    names = [name for name, times in pairs for _ in range(int(times))]
    return names[int(u * len(names))]


def one_draw(theme: Theme, u: Array) -> Draw:
    store, solver = pick(theme.stores, u[0]), pick(theme.solvers, u[1])
    dtype = pick(theme.types, u[2])
    sides = zip((theme.long, theme.short), u[3:5], strict=True)
    short, long = sorted(int(low * (high / low) ** v) for (low, high), v in sides)
    n, p = (short, long) if u[5] < 0.2 and store != "stream" and long < 3e4 else (long, short)
    k = {"one": 1, "few": min(5, short - 1), "many": 1 + short // 8, "all": short}
    if store == "stream" or (solver == "covariance_eigh" and p > n):
        solver = "auto"
    if store == "sparse" and dtype == "float16":
        dtype = "float32"
    traits = pick(theme.spectra, u[6]), pick(theme.hazards, u[7]), dtype, store, solver
    return Draw(n, p, k[pick(theme.counts, u[9])], *traits, bool(u[8] < 0.25))


def draw(count: int, seed: int) -> Iterator[Draw]:
    for number, (share, theme) in enumerate(THEMES):
        cube = stats.qmc.LatinHypercube(10, seed=np.random.default_rng([seed, number]))
        yield from (one_draw(theme, u) for u in cube.random(round(share * count)))


def signal(d: Draw, rng: Generator) -> Array:
    """Return rows with the drawn kind of spectrum."""
    if d.spectrum == "counts":  # Few distinct values, whose roundings add up.
        return rng.poisson(10 ** rng.uniform(-1.5, 0.5, d.p), (d.n, d.p)) * rng.choice([1, 0.1])
    if d.spectrum == "one_hot":  # Balanced levels, one of them a little more common.
        levels = np.arange(d.n) % d.p
        levels[rng.integers(d.n, size=1 + d.n // d.p // 10)] = 0
        return (levels[:, None] == np.arange(d.p)) * 1.0
    if d.spectrum == "skewed":  # A few common levels, and a value that binary cannot hold.
        levels = np.minimum(rng.geometric(rng.uniform(0.1, 0.5), d.n), d.p) - 1
        return (levels[:, None] == np.arange(d.p)) * rng.uniform(0.1, 0.9)
    rank = min(d.n - 1, d.p)
    sdev = np.arange(1.0, rank + 1) ** -rng.uniform(0.1, 2)
    if d.spectrum == "graded":
        sdev = np.geomspace(1, 10 ** -rng.uniform(2, 10), rank)
    elif d.spectrum == "flat":  # Any vector has a small residual here, not only the first axis.
        sdev = np.ones(rank)
        sdev[0] += (1e-6 if d.dtype.endswith("64") else 1e-3) * 10 ** rng.uniform(-0.2, 0.7)
    elif d.spectrum == "ties":
        sdev = np.repeat(sdev, rng.integers(2, 20))[:rank]
    elif d.spectrum == "low_rank":
        sdev = sdev[: rng.integers(1, 8)]
    return planted(rng, d.n, d.p, sdev)


def build(d: Draw, rng: Generator) -> Array:
    X = signal(d, rng)
    digits = {"float16": 1.5, "float32": 4, "float64": 10, "int64": 10}[d.dtype]
    if d.dtype == "int64":
        X = np.rint(X / X.std() * 10 ** rng.uniform(1, 4))
    if d.hazard == "offset":
        X += X.std() * 10 ** rng.uniform(0, digits, d.p)
    elif d.hazard == "units":
        X *= 10 ** rng.uniform(-digits / 2, digits / 2, d.p)
    elif d.hazard == "sorted":
        X = X[np.argsort(X[:, 0], kind="stable")]
        X[: d.n // 50] += 30 * X.std()
    elif d.hazard == "wild_row":
        X[rng.integers(d.n)] += X.std() * 10 ** rng.uniform(1, digits / 2 + 1)
    elif d.hazard == "copies":
        X[:, -1], X[:, -2] = X[:, 0], 0.1
    return X.astype(d.dtype)


def fit(model: Any, X: Array, store: str, rng: Generator, folder: Path) -> Any:
    """Fit the rows as held in that storage, and return their scores."""
    if store == "stream":
        for block in np.split(X, np.unique(rng.integers(1, len(X), 12))):
            model.partial_fit(block)
    elif store == "file":
        np.save(folder / "rows.npy", X)
        model.fit(pkgutil.resolve_name("karhunen:scan")(folder / "rows.npy"))
    elif store == "dask":
        chunks = [
            1 + side // rng.integers(1, most) for side, most in zip(X.shape, (9, 3), strict=True)
        ]
        model.fit(pkgutil.resolve_name("dask.array:from_array")(X, chunks))
    else:
        held = {"array": np.asarray, "frame": pd.DataFrame, "sparse": sparse.csr_array}[store]
        return (
            model.fit_transform(held(X))
            if hasattr(model, "fit_transform")
            else model.fit(X).transform(X)
        )
    return model.transform(X)


def understated(case: Case, model: Any) -> list[str]:
    """Compare the error that the fit claims with that of the eigenvalues well above the noise."""
    eps, true = np.finfo(case.precision).eps, case.sdev[: case.k] ** 2
    clear = true > (NOISE * eps * case.sdev[0]) ** 2
    noise = 2 * NOISE * eps * case.sdev[0] / np.sqrt(true[clear])
    errors = abs(np.asarray(model.explained_variance_, float)[clear] / true[clear] - 1) - noise
    claimed, actual = model.fit_info_.error, errors.max(initial=0)
    matters = actual > max(10 * claimed, TOLERANCES[case.precision][0] / 100)
    return [f"claims an error of {claimed:.0e}, has {actual:.0e}"] * bool(matters)


def leaning(case: Case, model: Any) -> list[str]:
    """Check that no axis is off by more than twice the claimed error, over its relative gap."""
    eps, sdev = np.finfo(case.precision).eps, case.sdev / case.sdev[0]
    clear = np.flatnonzero(sdev[: case.k] > NOISE * eps)
    axes, true = np.asarray(model.components_)[clear] * np.float64(1), case.axes[clear]
    sines = np.linalg.norm(axes - true * np.sum(axes * true.conj(), axis=1)[:, None], axis=1)
    own, others = sdev[clear, None] ** 2, np.r_[sdev, 0] ** 2
    gaps = abs(own - others) / np.maximum(own, others)
    gaps[np.arange(len(clear)), clear] = 1
    # The noise floor of an SVD holds for the axes as it does for the eigenvalues.
    errors = sines * gaps.min(axis=1) / 2 - 2 * NOISE * eps / sdev[clear]
    claimed, actual = model.fit_info_.error, errors.max(initial=0)
    return [f"claims an error of {claimed:.0e}, an axis has {actual:.0e}"] * bool(actual > claimed)


def run(estimator: Callable[..., Any], d: Draw, rng: Generator) -> tuple[str, str]:
    case = Case(build(d, rng), d.k, d.scale)
    if d.dtype == "float16":
        case.precision = np.float32
    model = estimator(
        d.k, scale=d.scale, **({} if d.solver == "auto" else {"svd_solver": d.solver})
    )
    with warnings.catch_warnings(record=True) as caught, tempfile.TemporaryDirectory() as folder:
        warnings.simplefilter("always")
        try:
            scores = fit(model, case.X, d.store, rng, Path(folder))
            faults = judge(case, model, scores)
        except Exception as error:
            return "REFUSED", f"{type(error).__name__}: {error}"
    warned = any("Accuracy" in w.category.__name__ for w in caught)
    if faults and not warned:
        return "SILENTLY WRONG", "; ".join(faults)
    if hasattr(model, "fit_info_") and (claims := understated(case, model) + leaning(case, model)):
        return "UNDERSTATED", claims[0]
    if faults and d.solver == "auto" and d.store != "stream":
        return "GAVE UP", "; ".join(faults)
    return "warned" if faults else "ok", ""


def main() -> int:
    parser = argparse.ArgumentParser(description="Judge a PCA estimator on drawn cases.")
    parser.add_argument("estimator", metavar="package.module:Class")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=250)
    parser.add_argument("--only", type=int, nargs="+")
    parser.add_argument("--plain", action="store_true", help="only arrays and the default solver")
    args = parser.parse_args()
    estimator, tally = pkgutil.resolve_name(args.estimator), Counter[str]()
    for number, d in enumerate(draw(args.cases, args.seed)):
        if args.only and number not in args.only:
            continue
        d = replace(d, store="array", solver="auto") if args.plain else d
        outcome, details = run(estimator, d, np.random.default_rng([args.seed, number]))
        tally[outcome] += 1
        if outcome.isupper():
            print(f"{number:4} {d}: {outcome}: {details[:160]}", flush=True)
    print(", ".join(f"{count} {outcome.lower()}" for outcome, count in tally.most_common()))
    return int(any(outcome.isupper() for outcome in tally))


if __name__ == "__main__":
    sys.exit(main())
