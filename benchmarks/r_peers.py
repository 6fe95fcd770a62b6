"""R's irlba and RSpectra, beside karhunen on two workloads of speed.py. It needs Rscript.

python benchmarks/r_peers.py
"""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from speed import WORKLOADS, fit, true_variances
from timing import race

import karhunen as kh

PROGRAM = """
suppressMessages(library(Matrix))
given <- commandArgs(TRUE)
size <- as.integer(given[2:4])
part <- function(name, type) {
  path <- file.path(given[1], name)
  readBin(path, type, file.size(path) / if (type == "double") 8 else 4)
}
X <- if (file.exists(file.path(given[1], "indices"))) {
  new("dgCMatrix", i = part("indices", "integer"), p = part("indptr", "integer"),
      x = part("data", "double"), Dim = size[1:2])
} else matrix(part("data", "double"), size[1])
peers <- list(
  irlba = function() irlba::irlba(X, size[3], center = colMeans(X))$d,
  RSpectra = function() RSpectra::svds(X, size[3], opts = list(center = TRUE))$d
)
for (name in names(peers)) {
  seconds <- min(replicate(2, system.time(found <<- peers[[name]]())[["elapsed"]]))
  cat(name, seconds, format(found^2 / (size[1] - 1), digits = 16), "\\n")
}
"""


def write(X: object, folder: Path) -> None:
    if sparse.issparse(X):
        columns = X.tocsc()
        columns.data.astype(float).tofile(folder / "data")
        for name in ("indices", "indptr"):
            getattr(columns, name).astype(np.int32).tofile(folder / name)
    else:
        X.T.tofile(folder / "data")


for name in ("sparse", "square"):
    work = WORKLOADS[name]
    truth = true_variances(X := work.build(), work.k)
    results = race({"karhunen": partial(fit, kh.PCA, X, work)})
    with tempfile.TemporaryDirectory() as folder:
        write(X, Path(folder))
        (script := Path(folder, "peers.R")).write_text(PROGRAM)
        command = ["Rscript", script, folder, *map(str, (*X.shape, work.k))]
        for line in subprocess.check_output(command, text=True).splitlines():
            peer, seconds, *values = line.split()
            results[peer] = float(seconds), np.array(values, float)
    for peer, (seconds, values) in results.items():
        ratio, error = seconds / results["karhunen"][0], abs(values / truth - 1).max()
        print(f"{name:7} {peer:9} {seconds:6.2f} s  {ratio:5.1f} times as long  error {error:.0e}")
