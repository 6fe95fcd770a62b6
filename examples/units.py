"""Standardised PCA does not depend on the columns' units. Unstandardised PCA does."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_wine

import karhunen as kh

wine = load_wine(as_frame=True)
tables = {
    "as published": wine.data,
    "proline ÷ 1,000": wine.data.assign(proline=wine.data["proline"] / 1000),
}
figure, axes = plt.subplots(2, 2, figsize=(9, 7), layout="constrained")
scores, leaders = {}, {}
for row, scale in zip(axes, (False, True), strict=True):
    for ax, (units, table) in zip(row, tables.items(), strict=True):
        pca = kh.PCA(2, scale=scale).fit(table)
        scores[scale, units] = points = pca.transform(table)
        leaders[scale, units] = leader = table.columns[np.abs(pca.components_[0]).argmax()]
        title = f"{'Standardised' if scale else 'Unstandardised'}, {units}"
        first, second = (f"{share:.1%}" for share in pca.explained_variance_ratio_)
        print(f"{title}: PC1 holds {first}, and is led by {leader}")
        for cultivar, marker in enumerate("o^s"):
            chosen = points[wine.target == cultivar]
            ax.scatter(*chosen.T, s=12, marker=marker, label=f"cultivar {cultivar + 1}")
        ax.set(title=title, xlabel=f"PC1 ({first}), led by {leader}", ylabel=f"PC2 ({second})")
figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=3)

np.testing.assert_allclose(*(scores[True, units] for units in tables), atol=1e-10)
assert [leaders[False, units] for units in tables] == ["proline", "magnesium"]
figure.savefig("units.png", dpi=120)
