"""How near "auto" comes to the fastest accurate solver, over shapes and spectra unlike speed.py's.

python benchmarks/planner.py [ROWSxCOLUMNS ...]
"""

import itertools
import sys
import warnings
from functools import partial

import numpy as np
from timing import race

import karhunen as kh

SHAPES = "100000x100 20000x700 12000x2000 4000x1000 3000x3000 1500x8000 300x20000 5000x5000"
DECAYS = {"steep": 1.0, "slow": 0.2}


def matrix(n: int, p: int, decay: float, dtype: str) -> np.ndarray:
    rng, rank = np.random.default_rng(0), min(n, p, 200)
    sdev = np.arange(1, rank + 1) ** -decay
    axes = np.linalg.qr(rng.standard_normal((p, rank)))[0].T
    noise = rng.standard_normal((n, p)) * sdev[-1] / 2
    return (rng.standard_normal((n, rank)) * sdev @ axes + noise + 0.1).astype(dtype)


def fit(X: np.ndarray, k: int, solver: str) -> object:
    return kh.PCA(k, svd_solver=solver).fit(X).fit_info_


warnings.simplefilter("ignore", kh.errors.AccuracyWarning)
ratios = []
for shape, spectrum, dtype in itertools.product(sys.argv[1:] or SHAPES.split(), DECAYS, "df"):
    n, p = map(int, shape.split("x"))
    X = matrix(n, p, DECAYS[spectrum], dtype)
    for k in (5, 60):
        solvers = "auto", "lanczos", "covariance_eigh" if n >= p else "gram"
        results = race({solver: partial(fit, X, k, solver) for solver in solvers}, repeat=2)
        times = {s: t for s, (t, info) in results.items() if info.error <= info.tolerance}
        ratios.append(times["auto"] / min(times.values()))
        others = "  ".join(f"{s} {t:.3f}" for s, t in times.items())
        case = f"{shape:11} {spectrum:5} {dtype} k={k:<3}"
        print(f"{case} {ratios[-1]:.2f}x  {results['auto'][1].solver:15} {others}", flush=True)
slow = f"{sum(ratio > 1.3 for ratio in ratios)} of {len(ratios)} over 1.3x"
print(f"median {np.median(ratios):.2f}x, worst {max(ratios):.2f}x, {slow}")
