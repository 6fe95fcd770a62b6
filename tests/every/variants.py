"""Further jobs, whose models hold state or whose results hold tables that no example's do."""

import numpy as np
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
