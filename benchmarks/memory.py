"""Extra memory during `fit` on the workloads of speed.py, beside scikit-learn's.

python benchmarks/memory.py [WORKLOAD ...]
"""

import sys
from functools import partial

from scipy import sparse
from sklearn.decomposition import PCA, IncrementalPCA
from speed import WORKLOADS, fit
from timing import peak_bytes

import karhunen as kh

for name in sys.argv[1:] or WORKLOADS:
    work = WORKLOADS[name]
    X = work.build()
    size = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
    peer = IncrementalPCA if work.streamed else PCA
    ours, theirs = (peak_bytes(partial(fit, each, X, work)) / 1e6 for each in (kh.PCA, peer))
    side = min(X.shape)
    print(
        f"{name:16} input {size / 1e6:4.0f} MB, square matrix {8 * side**2 / 1e6:4.0f} MB, answer "
        f"{8 * work.k * X.shape[1] / 1e6:3.0f} MB: "
        f"karhunen {ours:4.0f} MB, scikit-learn {theirs:4.0f} MB"
    )
