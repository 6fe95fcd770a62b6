"""Small fits, single rows and `transform`, beside scikit-learn.

python benchmarks/overheads.py
"""

import timeit
from functools import partial

from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from speed import power_law

import karhunen as kh

iris, tall = load_iris().data, power_law(200_000, 200, "float64")
embeddings = power_law(50_000, 768, "float32")
jobs = {
    "fit 150 x 4": (lambda kind: lambda: kind(2).fit(iris), 300),
    "transform 1 x 4": (lambda kind: partial(kind(2).fit(iris).transform, iris[:1]), 1000),
    "transform 1 x 768": (
        lambda kind: partial(kind(128).fit(embeddings).transform, embeddings[:1]),
        1000,
    ),
    "transform 200,000 x 200": (lambda kind: partial(kind(10).fit(tall).transform, tall), 1),
    "transform 50,000 x 768": (
        lambda kind: partial(kind(128).fit(embeddings).transform, embeddings),
        1,
    ),
    "fit_transform 200,000 x 200": (lambda kind: lambda: kind(10).fit_transform(tall), 1),
}
for name, (job, number) in jobs.items():
    ours, theirs = (min(timeit.repeat(job(kind), number=number)) / number for kind in (kh.PCA, PCA))
    times = f"{ours * 1e3:9.3f} ms   scikit-learn {theirs * 1e3:9.3f} ms"
    print(f"{name:28} {times}   {theirs / ours:4.1f}x")
