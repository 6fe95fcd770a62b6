"""The files that the manual's examples take for granted."""

import re
import shutil
from functools import partial

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.datasets import load_wine
from truth import DATA, correlated, dataset

LIKERT = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"]


def rng():
    return np.random.default_rng(0)


def numbers(n, p):
    return pd.DataFrame(correlated(0, n, p)).add_prefix("x")


def lab_sheet():
    return pd.read_csv(DATA / "lab_sheet.csv").set_index("sample")


def counts(n, p):
    rates = np.exp(rng().normal(1, 0.7, (3, p)))[np.arange(n) % 3]
    return pd.DataFrame(rng().poisson(rates), [f"s{i}" for i in range(n)]).add_prefix("g")


def groups(n):
    return pd.DataFrame({"group": np.resize(list("abc"), n)}, counts(n, 1).index.rename("sample"))


def sites():
    table = dataset("dune_env").set_axis([f"site {i}" for i in range(20)]).rename_axis("site")
    return table.rename(columns=str.lower)[["a1", "moisture", "use", "manure"]]


def visits():
    table = counts(6, 5).set_axis([*"abcde", "not stated"]).rename_axis("age")
    return (table + 5).rename(columns={"g4": "online"})


def expression():
    table = groups(24).rename(columns={"group": "batch"})
    table = table.assign(age=rng().integers(20, 70, 24), disease=["no", "yes"] * 12)
    return table.join(pd.DataFrame(correlated(0, 24, 30), table.index).add_prefix("gene"))


def shapes():
    return rng().normal([[0, 0], [4, 0], [5, 2], [2, 4], [0, 2]], 0.3, (30, 5, 2))


def decays():
    cells = np.einsum("ir,jr,kr->ijk", *(rng().random((size, 2)) ** 3 for size in (12, 7, 5)))
    return cells + rng().random(cells.shape) / 1000


def recording():
    stimulus = rng().standard_normal((4000, 3))
    return {"stimulus": stimulus, "spikes": rng().poisson(0.5 * stimulus[:, 0] ** 2)}


def waveforms():
    time = np.linspace(-1, 2, 32)
    units = np.array([[8 * np.exp(-20 * time**2)], [5 * np.exp(-4 * time**2)]])
    return rng().normal(-units.repeat(60, axis=1).reshape(-1, 32), 0.2)


def write_field(path):
    import xarray as xr

    coordinates = {"time": pd.date_range("2000", periods=40), "lat": [0, 10, 20], "lon": [5, 15]}
    xr.DataArray(correlated(0, 40, 6).reshape(40, 3, 2), coordinates, name="sst").to_netcdf(path)


def write_cells(path):
    import anndata

    anndata.AnnData(counts(80, 2200).astype("f")).write_h5ad(path)


def write_genotypes(n, path):
    from bed_reader import to_bed

    calls = rng().binomial(2, rng().uniform(0.2, 0.8, (3, 300))[np.arange(n) % 3])
    to_bed(path, calls.astype("f"), {"iid": groups(n).index, "chromosome": ["1"] * 300})


def write_queries(path):
    from safetensors.numpy import save_file

    save_file({"embedding": correlated(1, 5, 140, np.float32)}, path)


def write_vectors(path):
    rows = list(correlated(0, 300, 140, np.float32))
    pd.DataFrame({"id": range(300), "embedding": rows}).to_parquet(path)


TABLES = {
    "good_rows.csv": lambda: lab_sheet().drop(lab_sheet().index[20]).dropna(),
    "new_rows.csv": lambda: lab_sheet()[18:22],
    "answers.csv": partial(dataset, "bfi"),
    "gasoline.csv": lambda: dataset("gasoline")[:50],
    "gasoline_test.csv": lambda: dataset("gasoline")[50:],
    "iris.csv": partial(dataset, "iris"),
    "expression.csv": expression,
    "dune.csv": partial(dataset, "dune"),
    "dune_env.csv": partial(dataset, "dune_env"),
    "counts.tsv": lambda: counts(12, 600).T.rename_axis("gene"),
    "samples.csv": partial(groups, 12),
    "populations.csv": partial(groups, 60),
    "visits.csv": visits,
    "survey.csv": lambda: dataset("bfi").iloc[:300, :10].dropna().map(lambda x: LIKERT[int(x) % 5]),
    "people.csv": lambda: numbers(40, 3).assign(region=np.arange(40) % 4, size_class=[1, 2] * 20),
    "species.csv": lambda: dataset("dune").set_axis(sites().index),
    "sites.csv": sites,
    "plots.csv": lambda: numbers(30, 8).rename(columns={"x0": "moisture", "x1": "pH"}),
    "wine.csv": lambda: load_wine(as_frame=True).data,
    "table.csv": partial(dataset, "usarrests"),
    "long_table.csv": partial(numbers, 1100, 3),
    "landmarks.csv": lambda: pd.DataFrame(
        shapes().reshape(30, -1), columns=[f"{axis}{i}" for i in range(1, 6) for axis in "xy"]
    ),
    "assays.csv": partial(dataset, "usarrests"),
    "frames.csv": lambda: pd.DataFrame(correlated(0, 40, 2) @ rng().random((2, 30))).add_prefix(
        "x"
    ),
    "table_2.txt": lambda: dataset("usarrests").corr().round(2).rename_axis("variable"),
}
ARRAYS = {
    "embeddings.npy": partial(correlated, 0, 300, 140, np.float32),
    "stack.npy": lambda: [cdist(x, x) for x in (correlated(seed, 8, 3) for seed in range(4))],
    "shapes.npy": shapes,
    "waveforms.npy": waveforms,
    "images.npy": lambda: correlated(0, 30, 42).reshape(30, 7, 6),
}
OTHERS = {
    **{
        x: partial(shutil.copy, DATA / x)
        for x in ("lab_sheet.csv", "plant_good.csv", "plant_new.csv", "rates.csv")
    },
    "cell.npz": lambda path: np.savez(path, **recording()),
    "decays.npz": lambda path: np.savez(path, decays=decays()),
    "sst.nc": write_field,
    "cells.h5ad": write_cells,
    "cohort.bed": partial(write_genotypes, 60),
    "patients.bed": partial(write_genotypes, 5),
    "queries.safetensors": write_queries,
    "vectors.parquet": write_vectors,
}


def write_files_named_in(code):
    """Write into the current folder each of these files that some examples name."""
    for name in set(re.findall(r"[\w.]+", code)):
        if name in TABLES:
            table = TABLES[name]()
            separator = "," if name.endswith(".csv") else "\t"
            table.to_csv(name, sep=separator, index=table.index.name is not None)
        elif name in ARRAYS:
            np.save(name, ARRAYS[name]())
        elif name in OTHERS:
            OTHERS[name](name)
