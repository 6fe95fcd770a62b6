"""PCA relaxes k-means and gives it a start, but their subspaces can differ.

Let the clusters' indicators be any orthonormal vectors, and the best are the first k - 1 scores.
So no k clusters leave a smaller sum of squares than k - 1 components do.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.linalg import subspace_angles
from sklearn.cluster import KMeans

import karhunen as kh

rng = np.random.default_rng(0)
labels = np.repeat([0, 1], 300)
sides = 2.0 * labels - 1
cases = {
    "Round clusters": rng.standard_normal((600, 2)) + np.outer(sides, [3, 1]),
    # Long tails give the first axis more variance, but no gap to split at.
    "Long clusters": np.c_[rng.laplace(0, 0.8, 600), sides + rng.normal(0, 0.1, 600)],
}
figure, axes = plt.subplots(1, 2, figsize=(10, 4.4), layout="constrained")
angles, excesses = [], []
for ax, (title, X) in zip(axes, cases.items(), strict=True):
    pca = kh.PCA(1).fit(X)
    scores = pca.transform(X)
    bound = np.sum((X - pca.inverse_transform(scores)) ** 2)
    halves = [X[scores[:, 0] < 0].mean(axis=0), X[scores[:, 0] >= 0].mean(axis=0)]
    started = KMeans(2, init=np.array(halves), n_init=1).fit(X)
    best = KMeans(2, n_init=30, random_state=0).fit(X)
    gap = np.diff(best.cluster_centers_, axis=0)
    angles.append(np.degrees(subspace_angles(gap.T, pca.components_.T)[0]))
    excesses.append(started.inertia_ / best.inertia_ - 1)
    print(f"{title}: bound {bound:.0f}, best {best.inertia_:.0f}, from PCA {started.inertia_:.0f}")
    assert bound <= best.inertia_

    ax.scatter(*X.T, s=6, c=np.where(best.labels_, "#56B4E9", "#E69F00"))
    ax.axline(pca.mean_, pca.mean_ + pca.components_[0], color="black", label="PC1")
    ax.axline(*best.cluster_centers_, color="C3", linestyle="--", label="through the centres")
    ax.set_aspect("equal", adjustable="datalim")
    ax.set_title(f"{title}: {angles[-1]:.0f}° apart")
ax.legend()

assert angles[0] < 2
assert excesses[0] < 1e-9  # One start from PCA is as good as the best of 30.
assert angles[1] > 60
figure.savefig("kmeans.png", dpi=120)
