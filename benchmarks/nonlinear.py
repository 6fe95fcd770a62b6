"""Kernel PCA beside scikit-learn's solvers, and the times of the other nonlinear methods.

python benchmarks/nonlinear.py [exact] [landmarks] [others]
"""

import sys
from functools import partial

import numpy as np
from scipy.spatial.transform import Rotation
from sklearn.datasets import make_s_curve
from sklearn.decomposition import PCA, KernelPCA
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline
from timing import peak_bytes, race

import karhunen as kh

K, LANDMARKS = 10, 500


def clusters(n, p=20):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, p)) + rng.normal(size=(8, p))[rng.integers(8, size=n)]


def exact(n=10_000):
    """The target is 1.5 times the faster of scikit-learn's solvers. Its dense one takes minutes."""
    noise = np.random.default_rng(0).normal(size=(n, 50))
    sheet = make_s_curve(n, random_state=0)[0]  # The easiest spectrum, and so the closest race.
    tables = {"clusters": clusters(n), "sheet": sheet, "sheet, float32": sheet.astype(np.float32)}
    for name, X in (tables | {"noise, float32": noise.astype(np.float32)}).items():
        gamma = 1 / X.shape[1]
        models = {"karhunen": kh.KernelPCA(K, gamma=gamma)} | {
            solver: KernelPCA(K, kernel="rbf", gamma=gamma, eigen_solver=solver, random_state=0)
            for solver in ("arpack", "randomized")
        }
        times = race({each: partial(model.fit_transform, X) for each, model in models.items()}, 2)
        truth = models["arpack"].eigenvalues_
        print(f"exact, {n:,} x {X.shape[1]}, {name}")
        for each, model in models.items():
            seconds, error = times[each][0], np.max(np.abs(model.eigenvalues_ / truth - 1))
            ratio = seconds / times["karhunen"][0]
            print(f"  {each:11}{seconds:6.2f} s {ratio:5.1f}x, {error:.0e} from ARPACK's values")
    ours, theirs = (peak_bytes(partial(models[x].fit, noise)) / 1e6 for x in ("karhunen", "arpack"))
    print(f"  memory in float64: karhunen {ours:.0f} MB, scikit-learn {theirs:.0f} MB")


def landmarks(n=1_000_000, shared=200_000):
    """The target is under 2 GB. scikit-learn holds n x landmarks, so it is given fewer rows."""
    X, model = clusters(n), kh.KernelPCA(K, gamma=0.05, n_landmarks=LANDMARKS)
    peer = make_pipeline(Nystroem(gamma=0.05, n_components=LANDMARKS, random_state=0), PCA(K))
    for rows, models in ((n, {"karhunen": model}), (shared, {"karhunen": model, "Nystroem": peer})):
        runs = {name: partial(each.fit_transform, X[:rows]) for name, each in models.items()}
        print(f"{LANDMARKS} landmarks, {rows:,} x 20 ({X[:rows].nbytes / 1e6:.0f} MB)")
        for name, (seconds, _) in race(runs, 1).items():
            print(f"  {name:11}{seconds:6.2f} s, {peak_bytes(runs[name]) / 1e6:,.0f} MB more")


def others(n=100_000):
    sheet, rng = make_s_curve(n, noise=0.05, random_state=0)[0], np.random.default_rng(0)
    roots = rng.normal(size=(n // 10, 8, 20))
    jobs = {
        "PrincipalCurve": (kh.PrincipalCurve(), sheet[:, ::2]),
        "ElasticMap": (kh.ElasticMap(), sheet),
        "PGA, rotations": (kh.PGA(), Rotation.from_rotvec(rng.normal(0, 0.4, (n, 3))).as_matrix()),
        "PGA, matrices": (kh.PGA(), roots @ roots.mT),
        "PGA, shapes": (kh.PGA(), rng.normal(rng.normal(size=(30, 3)), 0.1, (n // 10, 30, 3))),
    }
    for name, (model, X) in jobs.items():
        seconds = race({name: partial(model.fit, X)}, 1)[name][0]
        print(f"{name:16}{X.shape!s:18}{seconds:6.2f} s, {model.n_iter_} iterations")


PARTS = {"exact": exact, "landmarks": landmarks, "others": others}
for part in sys.argv[1:] or PARTS:
    PARTS[part]()
