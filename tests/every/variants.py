"""Further jobs, whose models hold state or whose results hold tables that no example's do."""

import numpy as np
import pandas as pd
import xarray as xr
from examples_fields import field
from examples_multitable import GROUPS, LICHENS, WINES
from jobs import Example
from scipy.spatial.transform import Rotation
from truth import RCase, dataset

import karhunen as kh

AIR = dataset("airquality").rename(index="day{}".format)[:40]
ARRESTS = dataset("usarrests")
_RNG = np.random.default_rng(0)
_MIXED = RCase("famd").X.iloc[:, 4:].copy()
_MIXED.iloc[3, 1] = np.nan
_FREQUENCIES = np.random.default_rng(1).uniform(0.2, 0.8, (2, 200)).repeat(16, axis=0)
_GENOTYPES = np.random.default_rng(2).binomial(2, _FREQUENCIES).astype(float)
_HOURLY = ARRESTS.set_axis(pd.date_range("2024-03-01", periods=50, freq="h", tz="+02:00"))

VARIANTS = {
    "PCA-rotated": Example(
        kh.PCA(2, scale=True, rotation="promax"),
        ARRESTS.assign(total=100.0).reset_index(),
        {"bootstrap": 20, "supplementary_rows": ["Texas"], "supplementary": ["Rape"]},
    ),
    "PCA-nipals": Example(kh.PCA(2, scale=True, svd_solver="nipals", missing=None), AIR),
    "PCA-preprocessed": Example(
        kh.PCA(2, scale="pareto", preprocess=["total", "msc", "smooth:3", "top:5"]), AIR
    ),
    "PCA-codes": Example(kh.PCA(2, scale=True), AIR.fillna(-999)),
    "PCA-genotypes": Example(
        kh.PCA(1, scale="binomial", missing="mean"), _GENOTYPES, {"supplementary_rows": [0, 1]}
    ),
    "PCA-conditions": Example(
        kh.PCA(2, scale=True, orient={"PC1": "Murder"}),
        ARRESTS.assign(batch=["a", "b"] * 25, side=["x"] * 25 + ["y"] * 25),
        {"conditions": ["batch", "UrbanPop"], "protect": "side", "quantiles": 5},
    ),
    "PCA-changes": Example(kh.PCA(2, preprocess=["logdiff"]), _HOURLY),
    "PCoA-conditions": Example(
        kh.PCoA(2, conditions="block"), LICHENS.iloc[:, :8].assign(block=["a", "b"] * 12)
    ),
    "PLS-classes": Example(kh.PLS(scale=True), dataset("iris")[::2], {"y": "Species"}),
    "PLS-intervals": Example(kh.PLS(2), ARRESTS, {"y": "Murder"}),
    "FactorAnalysis-scales": Example(
        kh.FactorAnalysis(2, rotation="varimax"), dataset("bfi").iloc[:200, :10].dropna()
    ),
    "PCAMonitor-lagged": Example(kh.PCAMonitor(2, lags=1), _HOURLY),
    "RobustPCA-blanks": Example(kh.RobustPCA(2, scale=True), AIR),
    "PrincipalComponentPursuit-scaled": Example(kh.PrincipalComponentPursuit(scale=True), ARRESTS),
    "PCoA-dice": Example(kh.PCoA(2, metric="dice"), LICHENS.iloc[:, :8]),
    "PCAMonitor-constant": Example(kh.PCAMonitor(2), ARRESTS.assign(valve=5.0)),
    "SparsePCA-blanks": Example(kh.SparsePCA(2, n_nonzero=2, scale=True), AIR),
    "KernelPCA-blanks": Example(kh.KernelPCA(2, scale=True, n_landmarks=15), AIR),
    "ElasticMap-chain": Example(kh.ElasticMap(1, n_nodes=6, scale=True), ARRESTS),
    "PGA-rotations": Example(
        kh.PGA(2), Rotation.from_rotvec(_RNG.normal(0, 0.3, (12, 3))).as_matrix()
    ),
    "MPCA-robust": Example(kh.MPCA(2, variant="robust"), _RNG.normal(size=(20, 4, 3))),
    "MPCA-uncorrelated": Example(kh.MPCA(2, variant="uncorrelated"), _RNG.normal(size=(20, 4, 3))),
    "CA-supplementary": Example(kh.CA(2), LICHENS.iloc[:, :8], {"supplementary_rows": ["s18"]}),
    "FAMD-blanks": Example(kh.FAMD(2), _MIXED),
    "RDA-single": Example(kh.RDA(n_permutations=19), LICHENS, {"y": ["Al"]}),
    "MFA-supplementary": Example(
        kh.MFA(2, groups={"odour": GROUPS["odour"][:3], "look": GROUPS["look"]}),
        WINES,
        {"supplementary": GROUPS["odour"][3:]},
    ),
    "EOF-dataset": Example(
        kh.EOF(2, rotation="varimax", scale="variable"),
        xr.Dataset({"sst": field(), "wind": field().roll(time=3)}),
    ),
}
