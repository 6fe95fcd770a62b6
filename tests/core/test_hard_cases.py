"""The accuracy suite, through every solver and every storage."""

from functools import partial
from itertools import pairwise
from types import SimpleNamespace

import accuracy
import dask.array as da
import numpy as np
import pytest
from scipy import sparse

import karhunen as kh

LARGE = {"tall_f32", "first_block_far", "drift_f32"}
SLOW_TO_ITERATE = {"flat", "slow_decay", "clustered", "repeated", "sparse_offset"}


@pytest.fixture(scope="module", params=accuracy.BUILDERS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def case(name):
    return accuracy.make(name, seed=7)


def through(convert):
    """Return an estimator that is handed the data in another storage."""

    class Converted:
        def __init__(self, **options):
            self.pca = kh.PCA(**options)

        def fit(self, X):
            vars(self).update(vars(self.pca.fit(convert(X))))

        def transform(self, X):
            return np.asarray(self.pca.transform(convert(X)))

    return Converted


def pieces(X):
    edges = [0, 1, *np.linspace(2, X.shape[0], 6).astype(int)]
    return [X[a:b] for a, b in pairwise(edges) if b > a]


def test_auto_is_right_without_warning(case):
    assert accuracy.run(case, kh.PCA) == ("ok", "")


@pytest.mark.parametrize("solver", ["full", "lanczos", "randomized"])
def test_safe_solvers_are_right(case, solver):
    assert accuracy.run(case, partial(kh.PCA, svd_solver=solver)) == ("ok", "")


@pytest.mark.parametrize("solver", ["covariance_eigh", "gram", "power", "nipals"])
@pytest.mark.long
def test_other_solvers_are_right_or_say_so(name, case, solver):
    n, p = case.X.shape
    too_slow = {"gram": n > 2000, "covariance_eigh": p > 2000}
    if too_slow.get(solver, name in LARGE | SLOW_TO_ITERATE):
        pytest.skip("too slow for this solver; tests/accuracy.py runs it")
    outcome, details = accuracy.run(case, partial(kh.PCA, svd_solver=solver))
    assert outcome == "ok" or (outcome == "warned" and "relative error of" in details), details


def test_sparse(case):
    assert accuracy.run(case, through(sparse.csc_array)) == ("ok", "")


def test_dask(case):
    def chunked(X):
        n, p = X.shape
        return da.from_array(accuracy.dense(X), chunks=(n // 3 + 1, p // 2 + 1))

    assert accuracy.run(case, through(chunked)) == ("ok", "")


def test_file(case, tmp_path):
    np.save(tmp_path / "rows.npy", accuracy.dense(case.X))
    assert accuracy.run(case, through(lambda _: kh.scan(tmp_path / "rows.npy"))) == ("ok", "")


def test_batches(case):
    assert accuracy.run(case, through(lambda X: iter(pieces(X)))) == ("ok", "")


def test_array_api(case):
    strict = pytest.importorskip("array_api_strict")
    model = kh.PCA(case.k, scale=case.scale).fit(strict.asarray(case.original))
    scores = model.transform(strict.asarray(case.original))
    names = "components_", "explained_variance_", "mean_"
    here = SimpleNamespace(**{name: np.from_dlpack(getattr(model, name)) for name in names})
    assert accuracy.judge(case, here, np.from_dlpack(scores)) == []
