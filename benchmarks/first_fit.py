"""The first `fit` of a process, which loads the kernels, on the workloads of speed.py.

python benchmarks/first_fit.py [WORKLOAD ...]
"""

import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from sklearn.decomposition import PCA, IncrementalPCA
from speed import WORKLOADS, fit
from timing import race

import karhunen as kh


def first_fit(estimator: type, name: str) -> float:
    work = WORKLOADS[name]
    return race({"fit": partial(fit, estimator, work.build(), work)}, repeat=1)["fit"][0]


if __name__ == "__main__":
    speedups = []
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
        for name in sys.argv[1:] or WORKLOADS:
            peer = IncrementalPCA if WORKLOADS[name].streamed else PCA
            ours, theirs = (fresh.submit(first_fit, each, name).result() for each in (kh.PCA, peer))
            speedups.append(theirs / ours)
            print(f"{name:16} {ours:6.3f} s   scikit-learn {theirs:6.3f} s   {theirs / ours:4.1f}x")
    print(f"{statistics.geometric_mean(speedups):.2f}x scikit-learn (geometric mean)")
