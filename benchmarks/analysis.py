"""`analyze` beside a plain fit, and imputation beside statsmodels (pip install statsmodels).

python benchmarks/analysis.py
"""

from functools import partial

import numpy as np
import pandas as pd
from speed import power_law
from statsmodels.multivariate.pca import PCA as StatsmodelsPCA
from timing import peak_bytes, race

import karhunen as kh

table = pd.DataFrame(power_law(100_000, 100, "float64")).add_prefix("x")
times = race({"fit": lambda: kh.PCA().fit(table), "analyze": lambda: kh.analyze(table)}, repeat=5)
fit, analyze = times["fit"][0], times["analyze"][0]
print(f"100,000 x 100: fit {fit:.3f} s, analyze {analyze:.3f} s: {analyze / fit:.1f} times")
for rows in (25_000, 50_000, 100_000):
    peak = peak_bytes(partial(kh.analyze, table[:rows]))
    print(f"  peak memory at {rows:,} rows: {peak / 1e6:.0f} MB")

rng = np.random.default_rng(0)
numbers = pd.DataFrame(power_law(200_000, 10, "float64")).add_prefix("x")
sited = numbers.assign(site=pd.Categorical(rng.integers(200, size=len(numbers))))
jobs = partial(kh.analyze, numbers), partial(kh.analyze, sited, supplementary=["site"])
peaks = [peak_bytes(job) / 1e6 for job in jobs]
print("200,000 x 10: {:.0f} MB; with the tests of 200 sites {:.0f} MB".format(*peaks))

planted = rng.standard_normal((20_000, 10)) @ rng.standard_normal((10, 200))
tables = {
    "rank 10 plus noise": planted + rng.standard_normal(planted.shape),
    "power law": power_law(20_000, 200, "float64"),
}
for name, X in tables.items():
    hidden = rng.random(X.shape) < 0.1
    blanked = np.where(hidden, np.nan, X)
    contestants = {
        "karhunen": lambda X=blanked: kh.PCA(10, missing="impute").fit(X).impute(X),
        "statsmodels": lambda X=blanked: (
            StatsmodelsPCA(X, ncomp=10, standardize=False, missing="fill-em").projection
        ),
    }
    print(f"20,000 x 200, {name}, 10% blank, 10 components")
    for who, (seconds, filled) in race(contestants, repeat=1).items():
        error = np.sqrt(np.mean((filled - X)[hidden] ** 2))
        print(f"  {who:12} {seconds:6.2f} s   error on the hidden cells {error:.6f}")
