"""Time and extra memory of `fit` when the longer side of each workload of speed.py grows tenfold.

python benchmarks/growth.py [WORKLOAD ...]    # needs 12 GB
"""

import sys
from functools import partial

from speed import WORKLOADS, Workload, fit
from timing import peak_bytes, race

import karhunen as kh


def measure(work: Workload, factor: int) -> tuple[float, float]:
    """Return the seconds and megabytes of a fit."""
    n, p, *rest = work.build.args
    X = work.build.func(*((n * factor, p) if n > p else (n, p * factor)), *rest)
    run = partial(fit, kh.PCA, X, work)
    return race({"fit": run})["fit"][0], peak_bytes(run) / 1e6


for name in sys.argv[1:] or WORKLOADS:
    (seconds, memory), (longer, more) = (measure(WORKLOADS[name], factor) for factor in (1, 10))
    print(
        f"{name:16} {seconds:5.2f} s to {longer:5.2f} s ({longer / seconds:4.1f}x), "
        f"{memory:3.0f} MB to {more:3.0f} MB",
        flush=True,
    )
