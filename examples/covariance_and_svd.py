"""The covariance matrix and the SVD give one picture of Fisher's irises."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_iris

import karhunen as kh

iris = load_iris()
X, species = iris.data[:100, :3], iris.target_names[iris.target[:100]]
routes = {"Eigenvectors of the covariance matrix": "covariance_eigh", "SVD of the data": "full"}
models = [kh.PCA(svd_solver=solver).fit(X) for solver in routes.values()]
scores = [model.transform(X) for model in models]

for title, model in zip(routes, models, strict=True):
    print(f"{title}: variances {model.explained_variance_.round(4)}")
    np.testing.assert_allclose(model.explained_variance_, [2.4664, 0.2278, 0.0480], atol=5e-5)
assert models[0].fit_info_.solver != models[1].fit_info_.solver
np.testing.assert_allclose(*scores, atol=1e-10)  # Signs included.

figure, axes = plt.subplots(1, 2, figsize=(10, 3.6), sharey=True, layout="constrained")
for ax, title, points in zip(axes, routes, scores, strict=True):
    for name, marker in zip(np.unique(species), "o^", strict=True):
        ax.scatter(*points[species == name, :2].T, s=18, marker=marker, label=name)
    ax.set(title=title, xlabel="PC1 (cm)", ylabel="PC2 (cm)", aspect="equal")
figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=2)
figure.savefig("covariance_and_svd.png", dpi=120)
