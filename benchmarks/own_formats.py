"""Cells and embeddings beside their peers, each in a process of its own.

python benchmarks/own_formats.py FOLDER [cells] [backed] [embeddings]

It needs scanpy, and 3 GB in the folder.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import anndata
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scanpy as sc
from scipy import sparse
from timing import race

import karhunen as kh

KARHUNEN = Path(sys.executable).with_name("karhunen")
LAUNCH = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
SCIKIT_LEARN = """
import pyarrow as pa, pyarrow.parquet as pq
from sklearn.decomposition import PCA
table = pq.read_table("vectors.parquet")
X = table["v"].combine_chunks().values.to_numpy().reshape(len(table), -1)
scores = PCA(128).fit_transform(X)
lists = pa.FixedSizeListArray.from_arrays(scores.ravel(), 128)
pq.write_table(pa.table({"id": table["id"], "v": lists}), "theirs.parquet")
"""


def commands(title, **named):
    """A small launcher stands between, or a child would inherit this process's peak."""
    print(title)
    first = None
    for who, words in named.items():
        start = time.perf_counter()
        peak = int(subprocess.check_output([sys.executable, "-S", "-c", LAUNCH, *words])) / 1024
        seconds = time.perf_counter() - start
        first = first or seconds
        print(f"  {who:14} {seconds:6.1f} s {seconds / first:5.1f} times {peak:6.0f} MB")


def counts(rng, n):
    rates = np.exp(rng.normal(-3.2, 1, 2000) + rng.normal(0, 0.7, (20, 2000)))
    parts = [rng.poisson(rates[rng.integers(20, size=10_000)]) for _ in range(n // 10_000)]
    return sparse.vstack([sparse.csr_matrix(x, dtype=np.float32).log1p() for x in parts])


def cells(rng):
    X = counts(rng, 50_000)

    def theirs(is_scaled):
        data = anndata.AnnData(X)
        data = sc.pp.scale(data, max_value=10, copy=True) if is_scaled else data
        sc.pp.pca(data, 50)
        return data.uns["pca"]["variance"]

    for is_scaled in (False, True):
        model = kh.PCA(50, scale=is_scaled, clip=10 if is_scaled else None)
        ours = race({"": lambda m=model: kh.annotate(anndata.AnnData(X), m).explained_variance_})[
            ""
        ]
        peer = race({"": lambda each=is_scaled: theirs(each)}, repeat=1)[""]
        print(
            f"50,000 cells x 2,000, {model}: {ours[0]:.2f} s, {peer[0] / ours[0]:.1f} times scanpy "
            f"(target: 6); eigenvalues differ by {abs(ours[1] / peer[1] - 1).max():.0e}"
        )


def backed(rng):
    anndata.AnnData(sparse.vstack([counts(rng, 50_000)] * 20)).write_h5ad("cells.h5ad")
    words = [KARHUNEN, "reduce", "cells.h5ad", "cells.npy", "-k", "50"]
    commands("1,000,000 cells x 2,000, backed (target: 1 GB)", karhunen=words)


def embeddings(rng, n=300_000, p=768):
    X = rng.standard_normal((n, p), np.float32) / np.sqrt(np.arange(1, p + 1, dtype=np.float32))
    table = pa.table({"id": np.arange(n), "v": pa.FixedSizeListArray.from_arrays(X.ravel(), p)})
    pq.write_table(table, "vectors.parquet", 20_000, use_dictionary=False)
    commands(
        f"{n:,} x {p} embeddings to 128, Parquet to Parquet",
        karhunen=[
            KARHUNEN,
            "reduce",
            "vectors.parquet",
            "ours.parquet",
            "-k",
            "128",
            "--vector",
            "v",
        ],
        scikit_learn=[sys.executable, "-c", SCIKIT_LEARN],
    )


os.chdir(sys.argv[1])
for job in (cells, backed, embeddings):
    if job.__name__ in (sys.argv[2:] or [job.__name__]):
        job(np.random.default_rng(0))
