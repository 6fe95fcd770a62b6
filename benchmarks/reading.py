"""Time `read_table` beside a bare `pandas.read_csv`, and measure `scan`'s speed and memory.

    python benchmarks/reading.py csv [--rows N] [--values decimals|full|counts]
    python benchmarks/reading.py scan [--megabytes N] [--only FILE ...]

The exit status is 1 if a result is wrong or a target is missed. `--folder` keeps the files
between runs.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

import karhunen as kh

TIME_RATIO = 1.2
PEAK_MEGABYTES = 400
WIDTH = 768

# A process of its own, whose high-water mark (unlike getrusage's) is not inherited.
ONE_PASS = """
import re, sys, time
from karhunen import scan
start = time.perf_counter()
total = sum(block.values.sum(dtype="f8") for block in scan(sys.argv[1]).blocks())
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(total, time.perf_counter() - start, int(peak) * 1024 / 1e6)
"""


def as_table(X):
    return pa.table({f"x{j}": column for j, column in enumerate(X.T)})


def time_csv(folder, rows, values):
    rng = np.random.default_rng(0)
    X = rng.poisson(20, (rows, 50)) if values == "counts" else rng.normal(10, 5, (rows, 50))
    X = X.round(4) if values == "decimals" else X
    path = folder / f"{values}_{rows}.csv"
    if not path.exists():
        csv.write_csv(as_table(X), path)
    best = {pd.read_csv: np.inf, kh.read_table: np.inf}
    for _ in range(3):
        for read in best:
            start = time.perf_counter()
            frame = read(path)
            best[read] = min(best[read], time.perf_counter() - start)
    exact = np.array_equal(frame.to_numpy(), X)
    bare, ours = best.values()
    print(
        f"{rows:,} x 50, {values}, {path.stat().st_size / 1e6:,.0f} MB: read_table {ours:.2f} s, "
        f"pandas.read_csv {bare:.2f} s, ratio {ours / bare:.2f}, exact: {exact}"
    )
    return exact and ours <= TIME_RATIO * bare


def write_vectors(path, X):
    vectors = pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1])
    pq.write_table(pa.table({"id": np.arange(len(X)), "embedding": vectors}), path)


WRITERS = {
    "rows.npy": np.save,
    "fortran.npy": lambda path, X: np.save(path, np.asfortranarray(X)),
    "columns.parquet": lambda path, X: pq.write_table(as_table(X), path),
    "vectors.parquet": write_vectors,
    "table.csv": lambda path, X: csv.write_csv(as_table(X), path),
}


def measure_scan(folder, megabytes, only):
    X = np.random.default_rng(0).random((megabytes * 10**6 // (4 * WIDTH), WIDTH), "f4")
    expected, passed = X.sum(dtype="f8"), True
    for name in only or WRITERS:
        path = folder / f"{megabytes}_{name}"
        if not path.exists():
            WRITERS[name](path, X)
        output = subprocess.check_output([sys.executable, "-c", ONE_PASS, path], text=True)
        total, seconds, peak = map(float, output.split())
        right = abs(total / expected - 1) < 1e-9
        print(
            f"{name:16} {path.stat().st_size / 1e6:6,.0f} MB {seconds:6.2f} s  "
            f"peak {peak:4.0f} MB  right: {right}"
        )
        passed &= right and peak <= PEAK_MEGABYTES
    return passed


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("job", choices=["csv", "scan"])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--values", choices=["decimals", "full", "counts"], default="decimals")
    parser.add_argument("--megabytes", type=int, default=600, help="of float32 values")
    parser.add_argument("--only", nargs="+", choices=WRITERS)
    parser.add_argument("--folder", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        if arguments.job == "csv":
            return time_csv(folder, arguments.rows, arguments.values)
        return measure_scan(folder, arguments.megabytes, arguments.only)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
