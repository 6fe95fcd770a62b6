"""`kh.rolling` beside a loop over scikit-learn, with the worst error along the series.

python benchmarks/windows.py
"""

import numpy as np
from sklearn.decomposition import PCA
from timing import race

import karhunen as kh

N, WINDOW, K = 2500, 250, 3


def loop(X):
    windows = (X[start : start + WINDOW] for start in range(N - WINDOW + 1))
    return np.array([PCA(K).fit(rows).explained_variance_ for rows in windows])


for p in (30, 300):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N, K)) * [3, 1.5, 0.8] @ rng.normal(size=(K, p)) + rng.normal(size=(N, p))
    ours = race({"": lambda X=X: kh.rolling(X, kh.PCA(K), WINDOW)})[""]
    theirs = race({"": lambda X=X: loop(X)}, 3 if p < 100 else 1)[""]
    values = np.sort(ours[1].tables["window_eigenvalues"])[:, ::-1]
    error = np.abs(values / theirs[1] - 1).max()
    print(
        f"{N:,} x {p}: {ours[0]:.3f} s, {theirs[0] / ours[0]:.1f} times the loop; error {error:.0e}"
    )
