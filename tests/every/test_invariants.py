"""Relations that every estimator keeps: order, units, weights and storage change no answer."""

import pickle
from dataclasses import dataclass
from inspect import signature

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.spatial.distance import cdist
from sklearn.base import clone

import karhunen as kh
from karhunen._catalogue import ESTIMATORS

pytestmark = pytest.mark.filterwarnings("ignore::karhunen.errors.KarhunenWarning")
N = 60


@dataclass
class Job:
    model: object
    X: object
    y: object = None
    units: str = ""  # "g": one unit for all cells; "c": one a column; "s": any origin
    tol: float = 1e-6
    rows: bool = True  # rows are independent observations
    columns: bool = True  # columns have no order


def jobs(seed):
    """Return a job for each estimator, and more for those with several ways to work."""
    rng = np.random.default_rng(seed)
    index = [f"r{i}" for i in range(N)]
    latent = rng.normal(size=(N, 3)) * [3, 2, 1]
    values = latent @ rng.normal(size=(3, 8)) + 0.7 * rng.normal(size=(N, 8)) + 40
    X = pd.DataFrame(values, index, list("abcdefgh"))
    holed = X.mask(rng.random(X.shape) < 0.04)
    Y = pd.DataFrame(latent + rng.normal(size=(N, 3)), index, list("uvw"))
    classes = pd.Series(
        np.array(list("pqr"))[np.argsort(np.argsort(Y.u)) * 3 // N], index, name="k"
    )
    rates = 12 * np.exp(-((latent[:, :1] - np.linspace(-4, 4, 8)) ** 2) / 12)
    counts = pd.DataFrame(rng.poisson(rates + 1), index, X.columns) * 1.0
    presences = (
        pd.DataFrame(np.random.default_rng(seed).random((N, 30)) < 0.5, index).add_prefix("s") * 1.0
    )
    words = X.iloc[:, :5].apply(lambda c: pd.qcut(c, 3, labels=["lo", "mid", "hi"]).astype(str))
    mixed = words.iloc[:, :3].join(X.iloc[:, 4:])
    groups = {"one": list("abcd"), "two": list("efgh")}
    cube = np.einsum("ir,jr,kr->ijk", latent[:, :2], *(rng.normal(size=(m, 2)) for m in (5, 4)))
    cube += 0.05 * rng.normal(size=cube.shape)
    shapes = rng.normal([[0, 0], [4, 0], [5, 2], [2, 4], [0, 2]], 0.3, (N, 5, 2))
    grid = {"time": np.arange(N), "lat": [-30.0, 40.0], "lon": [0.0, 90, 180, 270]}
    field = xr.DataArray(values.reshape(N, 2, 4), grid, name="t")
    stimulus = rng.normal(size=(1500, 2))
    spikes = rng.poisson((stimulus[:, 0] - np.roll(stimulus[:, 1], 1)) ** 2 / 4)
    time = np.arange(20) - rng.uniform(7, 9, size=(N, 1))
    waves = -np.tile([100, 50], N // 2)[:, None] * np.exp(-(time**2) / 6)
    waves += rng.normal(0, 4, time.shape)
    distances = np.array([cdist(x, x) for x in values[:12].reshape(12, 4, 2).transpose(1, 0, 2)])
    few = {"n_permutations": 9}
    return {
        "PCA": Job(kh.PCA(3), X, units="gs"),
        "PCA scaled": Job(kh.PCA(3, scale=True, whiten=True), X, units="gcs"),
        "PCA promax": Job(kh.PCA(3, scale=True, rotation="promax"), X, units="gcs", tol=1e-4),
        "PCA pareto": Job(kh.PCA(3, scale="pareto"), X, units="gs"),
        "PCA clip": Job(kh.PCA(3, scale=True, clip=1.5), X, units="gcs"),
        "PCA mean": Job(kh.PCA(3, scale=True, missing="mean"), holed, units="gcs"),
        "PCA impute": Job(kh.PCA(3, scale=True, missing="impute"), holed, units="gcs", tol=1e-3),
        "PCA top": Job(kh.PCA(2, preprocess=["log", "top:5"]), X, units="g"),
        "PCA msc": Job(kh.PCA(2, preprocess=["msc"]), X, units="g"),
        "PCA smooth": Job(kh.PCA(2, preprocess=["derivative:5"]), X, units="gs", columns=False),
        "SparsePCA": Job(kh.SparsePCA(2, n_nonzero=3, scale=True), X, units="gcs", tol=1e-4),
        "PCAMonitor": Job(kh.PCAMonitor(3), X, units="gcs"),
        "PCAMonitor lags": Job(kh.PCAMonitor(3, lags=2), X, units="gcs", rows=False),
        "SIMCA": Job(kh.SIMCA(2), X, classes, "gcs"),
        "PCR": Job(kh.PCR(3, scale=True), X, Y.u, "gcs"),
        "PLS": Job(kh.PLS(3, scale=True), X, Y.u, "gcs"),
        "PLS several": Job(kh.PLS(3), X, Y, "gs"),
        "PLS snv": Job(kh.PLS(3, preprocess=["snv"]), X, Y.u, "g"),
        "PLS impute": Job(kh.PLS(3, scale=True, missing="impute"), holed, Y.u, "gcs", 1e-3),
        "FactorAnalysis": Job(kh.FactorAnalysis(2, rotation="oblimin"), X, None, "gcs", 1e-3),
        "ProbabilisticPCA": Job(kh.ProbabilisticPCA(2, scale=True), holed, None, "gcs", 1e-3),
        "LDA": Job(kh.LDA(), X, classes, "gcs"),
        "CanonicalCorrelation": Job(kh.CanonicalCorrelation(2), X, Y, "gcs"),
        "RobustPCA": Job(kh.RobustPCA(2, scale=True), X, units="gcs", tol=1e-3),
        "WeightedPCA": Job(kh.WeightedPCA(2, scale=True), X, units="gcs", tol=1e-3),
        "Pursuit": Job(kh.PrincipalComponentPursuit(scale=True), X, units="gcs", tol=1e-3),
        "CA": Job(kh.CA(2), counts, units="g"),
        "DCA": Job(kh.DCA(2), counts, units="g", tol=1e-3),
        "MCA": Job(kh.MCA(2), words),
        "FAMD": Job(kh.FAMD(2), mixed, units="gcs"),
        "RDA": Job(kh.RDA(2, scale=True, **few), X, Y, "gcs"),
        "CanonicalCA": Job(kh.CanonicalCA(2, **few), counts, Y, "g"),
        "Coinertia": Job(kh.Coinertia(2, scale_x=True, **few), X, Y, "gcs"),
        "MFA": Job(kh.MFA(2, groups=groups), X, units="gcs"),
        "STATIS": Job(kh.STATIS(2, groups=groups), X, units="gs"),
        "DISTATIS": Job(kh.DISTATIS(2), distances, units="g", rows=False),
        "PCoA": Job(kh.PCoA(2), counts, units="g"),
        "PCoA euclidean": Job(kh.PCoA(2, metric="euclidean"), X, units="gs"),
        "PCoA seuclidean": Job(kh.PCoA(2, metric="seuclidean"), X, units="gcs"),
        "PCoA mahalanobis": Job(kh.PCoA(metric="mahalanobis"), X[["a", "b", "c"]], units="gcs"),
        "PCoA dice": Job(kh.PCoA(2, metric="dice"), counts.where(counts > 2, 0), units="g"),
        "PCoA russellrao": Job(kh.PCoA(2, metric="russellrao"), presences, units="g"),
        "PCoA jaccard": Job(kh.PCoA(2, metric="jaccard"), counts.where(counts > 2, 0), units="g"),
        "KernelPCA": Job(kh.KernelPCA(3, scale=True), X, units="gcs"),
        "PrincipalCurve": Job(kh.PrincipalCurve(scale=True), X, units="gcs", tol=1e-2),
        "ElasticMap": Job(kh.ElasticMap(n_nodes=4, scale=True), X, units="gcs", tol=1e-2),
        "PGA": Job(kh.PGA(2), shapes, units="gs", tol=1e-5),
        "MPCA": Job(kh.MPCA(2), cube, units="gs", tol=1e-3),
        "Tucker": Job(kh.Tucker((2, 2, 2)), cube, units="g", tol=1e-3),
        "PARAFAC": Job(kh.PARAFAC(2, n_init=2), cube, units="g", tol=1e-3),
        "EOF": Job(kh.EOF(2), field, units="gs"),
        "STC": Job(kh.SpikeTriggeredCovariance(1, window=3), stimulus, spikes, "gs", rows=False),
        "SpikeSorter": Job(kh.SpikeSorter(), waves, units="g", tol=1e-3),
    }


def take(data, rows):
    return None if data is None else data.iloc[rows] if hasattr(data, "iloc") else data[rows]


def renumbered(data):
    return data.reset_index(drop=True) if hasattr(data, "iloc") else data


def fitted(job, X, y, **more):
    return clone(job.model).fit(X, y, **more)


def matrix(found):
    found = np.asarray(found[0] if isinstance(found, tuple) else found, float)
    return found.reshape(len(found), -1)


def output(model, X):
    """Return scores, with any predictions or a monitor's T² beside them."""
    if getattr(model, "metric", "") == "mahalanobis":  # Its eigenvalues tie, so only lengths count.
        return np.linalg.norm(model.transform(X), axis=1, keepdims=True)
    parts = [matrix(model.transform(X))] if hasattr(model, "transform") else []
    if isinstance(model, kh.PLS | kh.PCR):
        parts.append(matrix(model.predict(X)))
    if isinstance(model, kh.PCAMonitor):
        parts.append(matrix(model.check(X)[["t2", "spe"]]))
    if isinstance(model, kh.SIMCA):
        parts.append(matrix(model._distances(model._table(X))))
    return np.hstack(parts)


def distance(a, b, free=False):
    """Return the largest difference; if `free`, after each column's sign and length are matched."""
    if a.shape != b.shape or (np.isnan(a) != np.isnan(b)).any():
        return np.inf
    a, b = np.nan_to_num(a), np.nan_to_num(b)
    if not free:
        return np.abs(a - b).max() / np.abs(a).max()
    a, b = (x / np.maximum(np.abs(x).max(0), 1e-300) for x in (a, b))
    return np.minimum(np.abs(a - b).max(0), np.abs(a + b).max(0)).max()


def relations(job, rng, folder):
    """Yield each relation's name, and a function that gives how far it is from holding."""
    X, y, n = job.X, job.y, len(job.X)
    model = fitted(job, X, y)
    base, is_frame = output(model, X), isinstance(X, pd.DataFrame)

    def same(other, rows=X, free=False):
        return distance(base, output(other, rows), free)

    def changed(function):
        rows = X.assign(**function(X.select_dtypes("number"))) if is_frame else function(X)
        return same(fitted(job, rows, y), rows, free=True)

    def overwritten():
        own = X.copy()
        other = fitted(job, own, y)
        if is_frame:
            own.iloc[:] = own.iloc[::-1].to_numpy()
        else:
            own[...] = np.asarray(own)[::-1].copy()
        return same(other)

    def reloaded():
        kh.save(model, folder / "model.npz")
        return same(kh.load(folder / "model.npz"))

    def affine():
        try:
            W, b = model.as_affine()
        except kh.errors.ParameterError:
            return 0.0
        rows = X.dropna() if is_frame else X
        method = getattr(model, "transform", None) or model.predict
        return distance(matrix(method(rows)), matrix(np.asarray(rows, float) @ W + b))

    yield "a clone", lambda: same(fitted(job, X, y))
    yield "pickle", lambda: same(pickle.loads(pickle.dumps(model)))
    yield "save and load", reloaded
    yield "overwriting the input after the fit", overwritten
    yield (
        "a second fit",
        lambda: same(fitted(job, take(X, slice(n // 5, n)), take(y, slice(n // 5, n))).fit(X, y)),
    )
    yield "as_affine", affine
    if hasattr(model, "fit_transform"):
        yield (
            "fit_transform",
            lambda: distance(
                matrix(model.transform(X)), matrix(clone(job.model).fit_transform(X, y))
            ),
        )
    order, repeats = rng.permutation(n), rng.integers(0, 4, n)
    if job.rows:
        yield (
            "one row at a time",
            lambda: distance(base[:6], np.vstack([output(model, take(X, [i])) for i in range(6)])),
        )
        yield (
            "new rows in another order",
            lambda: distance(base[order], output(model, take(X, order))),
        )
    if job.rows:
        yield (
            "rows in another order",
            lambda: same(fitted(job, take(X, order), take(y, order)), free=True),
        )
        if "sample_weight" in signature(model.fit).parameters:
            copies = [renumbered(take(x, np.arange(n).repeat(repeats))) for x in (X, y)]
            yield (
                "weights against copies",
                lambda: distance(
                    output(fitted(job, *copies), X),
                    output(fitted(job, X, y, sample_weight=repeats), X),
                    True,
                ),
            )
            if is_frame:
                labelled = pd.Series(repeats + 1.0, X.index)
                yield (
                    "weights in another order",
                    lambda: distance(
                        *(
                            output(fitted(job, X, y, sample_weight=w), X)
                            for w in (labelled, labelled[::-1])
                        )
                    ),
                )
        if y is not None and is_frame:
            yield "a response in another order", lambda: same(fitted(job, X, take(y, order)))
    if is_frame:
        shuffled = X.iloc[:, rng.permutation(X.shape[1])]
        yield "new columns in another order", lambda: same(model, shuffled)
        if job.columns:
            yield "columns in another order", lambda: same(fitted(job, shuffled, y), free=True)
    if "g" in job.units:
        for unit in (1e-12, 1e12):
            yield f"cells times {unit:g}", lambda unit=unit: changed(lambda x: x * unit)
    if "c" in job.units:
        yield (
            "a unit for each column",
            lambda: changed(lambda x: x * np.logspace(-8, 8, x.shape[1])),
        )
    if "s" in job.units:
        yield "an origin of 1e7", lambda: changed(lambda x: x + 1e7)


JOBS = jobs(0)
NEED_THEIR_ROWS = (kh.PCoA, kh.KernelPCA)


def test_every_estimator_has_a_job():
    assert {type(job.model).__name__ for job in JOBS.values()} == set(ESTIMATORS)


@pytest.mark.parametrize("name", JOBS)
def test_relations_hold(name, tmp_path):
    job = JOBS[name]
    found = {x: measure() for x, measure in relations(job, np.random.default_rng(0), tmp_path)}
    assert {relation: gap for relation, gap in found.items() if not gap <= job.tol} == {}


def rows_held(model, X, path):
    """Return how many of the rows a model file has: as they are, centred or standardised."""
    rows = np.asarray(X, float).reshape(len(X), -1)
    rows = rows[~np.isnan(rows).any(axis=1)]
    centred = rows - rows.mean(axis=0)
    forms, p = (rows, centred, centred / rows.std(axis=0, ddof=1)), rows.shape[1]
    with np.load(kh.save(model, path)) as archive:
        arrays = [x for x in archive.values() if x.dtype.kind in "fi" and x.size and not x.size % p]
    stored = np.vstack(
        [np.empty((0, p)), *(y for x in arrays for y in (x.reshape(-1, p), x.reshape(p, -1).T))]
    )
    return max(int((cdist(form, stored, "chebyshev") < 1e-6).any(axis=1).sum()) for form in forms)


@pytest.mark.parametrize("name", [x for x in JOBS if x not in ("MCA", "FAMD", "DISTATIS")])
def test_a_model_file_holds_no_row_or_says_so(name, tmp_path):
    job = JOBS[name]
    model = fitted(job, job.X, job.y)
    if isinstance(model, NEED_THEIR_ROWS):
        with pytest.warns(kh.errors.KarhunenWarning, match=f"holds {N} rows of the data"):
            kh.save(model, tmp_path / "model.npz")
    else:
        assert rows_held(model, job.X, tmp_path / "model.npz") == 0
        assert not hasattr(kh.load(tmp_path / "model.npz"), "low_rank_")


@pytest.mark.parametrize("shape", [(12, 30), (23, 90), (200, 70), (40, 3000)])
@pytest.mark.parametrize("solver", ["auto", "full"])
def test_nor_does_that_of_a_wide_table_or_a_stream(shape, solver, tmp_path):
    X = np.random.default_rng(0).normal(50, 1, shape)
    whole, stream = kh.PCA(2, svd_solver=solver).fit(X), kh.PCA(2, svd_solver=solver)
    stream.partial_fit(X[:-5]).partial_fit(X[-5:])
    for model in (whole, stream):
        assert rows_held(model, X, tmp_path / "model.npz") == 0
    loaded = kh.load(tmp_path / "model.npz").partial_fit(X[:3] + 1)
    expected = kh.PCA(2).fit(np.r_[X, X[:3] + 1])
    np.testing.assert_allclose(loaded.explained_variance_, expected.explained_variance_, rtol=1e-9)


@pytest.mark.parametrize(
    ("name", "seed"),
    [("ElasticMap", 11), ("RobustPCA", 24), ("WeightedPCA", 30), ("PLS impute", 31)],
)
def test_they_hold_where_a_choice_within_the_fit_is_close(name, seed, tmp_path):
    job = jobs(seed)[name]
    found = {x: measure() for x, measure in relations(job, np.random.default_rng(seed), tmp_path)}
    assert {relation: gap for relation, gap in found.items() if not gap <= job.tol} == {}
