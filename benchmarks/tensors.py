"""PARAFAC, Tucker and MPCA beside TensorLy called directly, with the error that each reaches."""

import numpy as np
import tensorly as tl
from tensorly.decomposition import non_negative_parafac_hals, parafac, partial_tucker, tucker
from timing import race

import karhunen as kh

UNTIL = {"tol": 1e-8, "n_iter_max": 2000}


def planted(shape, rank, overlap):
    rng = np.random.default_rng(0)
    factors = [rng.exponential(size=(size, rank)) + overlap for size in shape]
    X = tl.cp_to_tensor((None, factors))
    return X + 0.1 * X.std() * rng.standard_normal(shape)


def compare(name, X, contestants):
    results = race(contestants, repeat=2)
    for who, (seconds, model) in results.items():
        error = np.nansum((X - model) ** 2) / np.nansum(X**2)
        ratio = results["TensorLy"][0] / seconds
        print(f"{name:36}{who:10}{seconds:7.2f} s{ratio:6.1f}x   unexplained {error:.8f}")


def against(name, X, model, peer):
    """TensorLy makes one start, so ours is timed with one as well as with the usual five."""
    ours = {
        f"{n} start{'s' * (n > 1)}": lambda n=n: model.set_params(n_init=n).fit(X).reconstruct()
        for n in (1, 5)
    }
    compare(name, X, {"TensorLy": lambda: peer().to_tensor(), **ours})


def main():
    kh.PARAFAC(1).fit(np.ones((2, 2, 2)))  # Imports are not timed.
    X = planted((150, 150, 150), 5, 0)
    against("PARAFAC 150³, rank 5", X, kh.PARAFAC(5), lambda: parafac(X, 5, **UNTIL))
    against("Tucker 150³, core 5³", X, kh.Tucker(5), lambda: tucker(X, (5, 5, 5), **UNTIL))
    small = planted((60, 60, 60), 4, 1)
    model = kh.PARAFAC(4, nonnegative=True)
    against("Non-negative 60³", small, model, lambda: non_negative_parafac_hals(small, 4, **UNTIL))
    seen = np.random.default_rng(1).random(small.shape) > 0.2
    against(
        "PARAFAC 60³, 20% blank",
        np.where(seen, small, np.nan),
        kh.PARAFAC(4),
        lambda: parafac(small * seen, 4, mask=seen.astype(float), linesearch=True, **UNTIL),
    )
    images = planted((2000, 64, 64), 10, 0)

    def peer():
        (core, factors), _ = partial_tucker(images - images.mean(0), (10, 10), [1, 2], **UNTIL)
        return tl.tenalg.multi_mode_dot(core, factors, [1, 2]) + images.mean(0)

    def ours():
        model = kh.MPCA(10)
        return model.inverse_transform(model.fit_transform(images))

    compare("MPCA 2,000 x 64 x 64", images, {"TensorLy": peer, "karhunen": ours})


if __name__ == "__main__":
    main()
