"""The robust methods and sparse PCA, beside TensorLy (pip install tensorly) and scikit-learn.

python benchmarks/robust.py [rows] [recovery] [pursuit] [sparse]
"""

import sys
from functools import partial

import numpy as np
from scipy.linalg import subspace_angles
from sklearn.covariance import MinCovDet
from sklearn.decomposition import SparsePCA
from timing import race

import karhunen as kh


def rows():
    """20% of the rows are shifted off a plane of three dimensions."""
    rng = np.random.default_rng(0)
    for n, p in (1000, 20), (100_000, 50), (200, 5000):
        axes = np.linalg.qr(rng.standard_normal((p, 4)))[0].T
        X = rng.standard_normal((n, 3)) * [10, 7, 5] @ axes[:3] + rng.normal(0, 0.05, (n, p))
        X[: n // 5] += 25 * axes[3]
        models = {kind.__name__: kind(3) for kind in (kh.PCA, kh.RobustPCA, kh.WeightedPCA)}
        models |= (
            {"MinCovDet": MinCovDet(support_fraction=0.75, random_state=0)} if n == 1000 else {}
        )
        print(f"{n:,} x {p:,}, 20% outlying rows")
        for who, (seconds, fit) in race(
            {k: partial(m.fit, X) for k, m in models.items()}, 1
        ).items():
            is_mcd = who == "MinCovDet"
            found = np.linalg.eigh(fit.covariance_)[1][:, -3:] if is_mcd else fit.components_.T
            angle = np.degrees(subspace_angles(found, axes[:3].T).max())
            print(f"  {who:12} {seconds:6.2f} s   {angle:5.2f} degrees from the truth")


def corrupted(n, share):
    """The experiment of Candès, Li, Ma and Wright (2011)."""
    rng = np.random.default_rng(0)
    left, right = rng.normal(0, n**-0.5, (2, n, n // 20))
    return left @ right.T, rng.choice([-1, 0, 1], (n, n), p=[share / 2, 1 - share, share / 2])


def relative_error(found, truth):
    return np.linalg.norm(found - truth) / np.linalg.norm(truth)


def recovery():
    for n in 500, 1000, 2000:
        for share in 0.05, 0.1:
            low_rank, sparse = corrupted(n, share)
            run = partial(kh.PrincipalComponentPursuit().fit, low_rank + sparse)
            seconds, fit = race({"fit": run}, 1)["fit"]
            wrong = np.sum((fit.sparse_ != 0) != (sparse != 0))
            print(
                f"n = {n:,}, {share:.0%} corrupted: {seconds:.2f} s, rank {fit.rank_}, "
                f"{wrong} cells misjudged, error {relative_error(fit.low_rank_, low_rank):.1e}"
            )


def pursuit():
    from tensorly.decomposition import robust_pca

    low_rank, sparse = corrupted(1000, 0.05)
    X = low_rank + sparse
    contestants = {
        "karhunen": lambda: kh.PrincipalComponentPursuit().fit(X).low_rank_,
        # It counts the nuclear norm once for each mode, so λ is doubled. Its step is tuned for
        # this experiment.
        "TensorLy": lambda: robust_pca(
            X, reg_E=2 * 1000**-0.5, mu_init=0.1, learning_rate=1.5, tol=1e-5, verbose=0
        )[0],
    }
    print("1,000 x 1,000, rank 50, 5% corrupted")
    for who, (seconds, found) in race(contestants, 1).items():
        print(f"  {who:12} {seconds:6.2f} s   error {relative_error(found, low_rank):.1e}")


def adjusted_share(X, axes):
    centred = X - X.mean(axis=0)
    return np.sum(np.linalg.qr(centred @ axes.T, mode="r").diagonal() ** 2) / np.sum(centred**2)


def sparse():
    rng = np.random.default_rng(0)
    planted = np.kron(np.eye(10, 25), np.ones(20)) * rng.uniform(0.5, 1.5, 500)
    for name, axes, alpha in (
        ("sparse factors", planted, 5),
        ("dense factors", rng.normal(0, 0.3, (10, 500)), 15),
    ):
        scores = rng.standard_normal((2000, 10)) * np.linspace(1.5, 0.7, 10)
        X = scores @ axes + rng.standard_normal((2000, 500))
        peer = SparsePCA(10, alpha=alpha, random_state=0)
        times = race({"scikit-learn": partial(peer.fit, X)}, 1)
        counts = sorted(np.count_nonzero(peer.components_, axis=1), reverse=True)
        ours = {
            "same counts": kh.SparsePCA(n_nonzero=[count for count in counts if count]),
            "same alpha": kh.SparsePCA(10, alpha=alpha),
        }
        times |= race({who: partial(model.fit, X) for who, model in ours.items()})
        print(f"2,000 x 500, {name}, 10 components")
        for who, (seconds, fit) in times.items():
            print(
                f"  {who:12} {seconds:6.2f} s   {np.count_nonzero(fit.components_):5} non-zero   "
                f"adjusted variance {adjusted_share(X, fit.components_):.3%}"
            )


for part in (rows, recovery, pursuit, sparse):
    if part.__name__ in (sys.argv[1:] or [part.__name__]):
        part()
