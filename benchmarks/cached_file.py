"""Ten components of a cached .npy file, beside the same rows in memory.

python benchmarks/cached_file.py FOLDER
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from speed import power_law
from timing import race

import karhunen as kh

SHAPES = [(2_000_000, 50), (200_000, 768), (10_000, 5000), (500, 200_000)]


def from_file(path: Path) -> kh.PCA:
    return kh.PCA(10).fit(kh.scan(path))


with tempfile.TemporaryDirectory(dir=sys.argv[1]) as folder:
    for n, p in SHAPES:
        np.save(path := Path(folder, "rows.npy"), X := power_law(n, p, "float32"))
        found = race({"memory": partial(kh.PCA(10).fit, X), "file": partial(from_file, path)})
        (memory, _), (file, model) = found["memory"], found["file"]
        print(
            f"{n:,} x {p:,}: {memory:.3f} s in memory, {file / memory:.2f} times that from the "
            f"file, in {model.fit_info_.passes} passes"
        )
