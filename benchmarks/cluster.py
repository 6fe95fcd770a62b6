"""PCA of a Dask array on two worker processes, beside Dask's SVD and dask-ml (pip install dask-ml).

python benchmarks/cluster.py
"""

import dask.array as da
import numpy as np
from dask_ml.decomposition import PCA as DaskMLPCA
from distributed import Client, LocalCluster, wait
from timing import race

import karhunen as kh

ROWS, COLUMNS, K = 2_000_000, 200, 10


def main() -> None:
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        noise = da.random.default_rng(0).standard_normal((ROWS, COLUMNS), chunks=(50_000, COLUMNS))
        X = (noise * np.arange(1, COLUMNS + 1) ** -0.5 + 1).persist()
        wait(X)
        contestants = {
            "karhunen": lambda: kh.PCA(K).fit(X).explained_variance_,
            "dask svd": lambda: (
                da.linalg.svd(X - X.mean(axis=0))[1].compute()[:K] ** 2 / (ROWS - 1)
            ),
            "dask-ml": lambda: DaskMLPCA(K, random_state=0).fit(X).explained_variance_,
        }
        results = race(contestants, repeat=2)
    for name, (seconds, values) in results.items():
        ratio = seconds / results["karhunen"][0]
        error = np.abs(values / results["dask svd"][1] - 1).max()
        print(f"{name:10} {seconds:6.2f} s   {ratio:5.1f}x   error {error:.0e}")


if __name__ == "__main__":
    main()
