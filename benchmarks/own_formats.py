"""Cells and embeddings beside their peers, each in a process of its own.

python benchmarks/own_formats.py FOLDER [cells] [backed] [embeddings] [genotypes] [tenx] [fields]

`cells` needs scanpy. The last three give the peak memory on inputs of ten times the budget, beside
that on a small input, which is the interpreter's and the libraries'. All need 6 GB in the folder.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import anndata
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv
from scipy import sparse
from timing import race

import karhunen as kh

KARHUNEN = Path(sys.executable).with_name("karhunen")
BUDGET_MB = int(os.environ.get("KARHUNEN_MEMORY_MB", 200))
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
    import scanpy as sc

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


def within_budget(title, *words):
    """Run a command, in which {} stands for the input's name, on the small and the large one."""
    budget = ["env", f"KARHUNEN_MEMORY_MB={BUDGET_MB}", KARHUNEN]
    runs = {size: [*budget, *(x.format(size) for x in words)] for size in ("small", "large")}
    commands(f"{title}, with a budget of {BUDGET_MB} MB", **runs)


def write_genotypes(rng, name, p, n=5000):
    import pgenlib

    heading = "#CHROM\tPOS\tID\tREF\tALT"
    samples = [f"s{i}" for i in range(n)]
    Path(f"{name}.psam").write_text("\n".join(["#IID", *samples, ""]))
    sites = [f"{1 + 22 * j // p}\t{j + 1}\trs{j}\tA\tG" for j in range(p)]
    Path(f"{name}.pvar").write_text("\n".join([heading, *sites, ""]))
    texts = np.array([b"\t0/0", b"\t0/1", b"\t1/1"])
    with (
        Path(f"{name}.vcf").open("wb") as vcf,
        pgenlib.PgenWriter(f"{name}.pgen".encode(), n, p, False) as pgen,
    ):
        columns = "\t".join([heading, "QUAL", "FILTER", "INFO", "FORMAT", *samples])
        vcf.write(f"##fileformat=VCFv4.2\n{columns}\n".encode())
        for site in sites:
            shares = np.tile(rng.uniform(0.2, 0.6) + rng.uniform(0, 0.2, 20), n // 20)
            calls = (rng.random((2, n), np.float32) < shares).sum(0, np.int8)
            vcf.write(f"{site}\t.\t.\t.\tGT".encode() + texts[calls].tobytes() + b"\n")
            pgen.append_biallelic(calls)


def genotypes(rng):
    write_genotypes(rng, "small", 300)
    write_genotypes(rng, "large", p := 500 * BUDGET_MB)
    for kind in ("vcf", "pgen"):
        words = "reduce", "{}." + kind, "pcs.csv", "-k", "10", "--save", "{}.npz"
        within_budget(f"5,000 samples x {p:,} variants as .{kind}", *words)
    within_budget("The same VCF, placed", "apply", "{}.npz", "{}.vcf", "--out", "pcs.csv")


def write_counts(part, name, repeats):
    """Write so many copies of some cells as Cell Ranger's folder and as its .h5."""
    n, p = part.shape
    (folder := Path(name)).mkdir(exist_ok=True)
    genes, barcodes = [f"G{j}" for j in range(p)], [f"{i:016}-1" for i in range(n * repeats)]
    (folder / "barcodes.tsv").write_text("\n".join(barcodes))
    (folder / "features.tsv").write_text("\n".join(f"{x}\t{x}\tGene Expression" for x in genes))
    rows, plain = part.tocoo().row + 1, csv.WriteOptions(include_header=False, delimiter=" ")
    with (folder / "matrix.mtx").open("wb") as file:
        file.write(b"%%MatrixMarket matrix coordinate integer general\n")
        file.write(b"%d %d %d\n" % (p, n * repeats, part.nnz * repeats))
        for j in range(repeats):
            csv.write_csv(
                pa.table([part.indices + 1, rows + j * n, part.data], [*"abc"]), file, plain
            )
    with h5py.File(f"{name}.h5", "w") as root:
        root["matrix/data"] = np.tile(part.data, repeats)
        root["matrix/indices"] = np.tile(part.indices.astype(np.int64), repeats)
        root["matrix/indptr"] = np.cumsum([0, *np.tile(np.diff(part.indptr), repeats)])
        root["matrix/shape"], root["matrix/barcodes"] = (p, n * repeats), np.array(barcodes, "S")
        root["matrix/features/name"] = np.array(genes, "S")
        root["matrix/features/feature_type"] = np.array(["Gene Expression"] * p, "S")


def tenx(rng):
    rates = np.exp(rng.normal(-3.2, 1, 20_000) + rng.normal(0, 0.7, (20, 20_000)))
    part = sparse.csr_array(rng.poisson(rates[rng.integers(20, size=1000)]).astype(np.int32))
    write_counts(part, "small", 1)
    write_counts(part, "large", repeats := -(-BUDGET_MB * 10**7 // (12 * part.nnz)))
    recipe = "-k", "50", "--preprocess", "cpm,log1p,top:1000"
    for source in ("{}", "{}.h5"):
        title = f"{repeats:,},000 cells x 20,000 from {source.format('10x')} to .h5ad"
        within_budget(title, "reduce", source, "pcs.h5ad", *recipe)


def fields(rng):
    import xarray as xr

    patterns = rng.standard_normal((100, 180 * 360), np.float32)
    patterns *= 10 / np.arange(1, 101)[:, None]
    grid = {"lat": np.arange(-89.5, 90), "lon": np.arange(360.0)}
    for name, n_files, n in (("small", 2, 5), ("large", 20, 2 * BUDGET_MB)):
        Path(f"{name}_fields").mkdir(exist_ok=True)
        for j in range(n_files):
            cells = rng.standard_normal((n, 100), np.float32) @ patterns
            cells += rng.standard_normal(cells.shape, np.float32)
            time = {"time": np.datetime64("2000-01-01") + np.arange(j * n, j * n + n)}
            field = xr.DataArray(cells.reshape(n, 180, 360), time | grid, name="sst")
            field.to_netcdf(f"{name}_fields/{j}.nc")
    title = f"{20 * n:,} days x 180 x 360 in 20 files"
    within_budget(title, "eof", "{}_fields", "-k", "3", "--save", "{}_eof.npz")
    within_budget("The same, placed", "apply", "{}_eof.npz", "{}_fields", "--out", "series.csv")


os.chdir(sys.argv[1])
for job in (cells, backed, embeddings, genotypes, tenx, fields):
    if job.__name__ in (sys.argv[2:] or [job.__name__]):
        job(np.random.default_rng(0))
