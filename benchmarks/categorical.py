"""MCA and FAMD beside prince, and the memory of a large sparse CA.

python benchmarks/categorical.py [mca] [famd] [ca] [--alone]
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from timing import peak_bytes, race

import karhunen as kh

ROWS, AXES = 200_000, 5


def survey(questions, numbers):
    """Answers of 8 levels, as text, and measurements, all driven by five hidden traits."""
    rng = np.random.default_rng(0)
    p = questions + numbers
    values = rng.standard_normal((ROWS, 5)) @ rng.standard_normal((5, p))
    values += 2 * rng.standard_normal((ROWS, p))
    frame = pd.DataFrame(values).add_prefix("v")
    levels = np.array([f"level {number}" for number in range(8)])
    for name in frame.columns[:questions]:
        frame[name] = levels[pd.qcut(frame[name], 8, labels=False)]
    return frame


def words(n=100_000, p=20_000, per_row=101):
    """Documents that draw half of their words from one of eight topics."""
    rng = np.random.default_rng(0)
    columns = rng.integers(p, size=(n, per_row), dtype=np.int32)
    topics = rng.choice(8, (n, 1), p=np.arange(8, 16) / 92).astype(np.int32)
    columns[:, ::2] = columns[:, ::2] // 8 + topics * (p // 8)
    starts = np.arange(n + 1, dtype=np.int32) * per_row
    counts = sparse.csr_array((1.0 + rng.poisson(1, n * per_row), columns.ravel(), starts), (n, p))
    counts.sum_duplicates()
    return counts


def fitted(kind, data):
    return kind(n_components=AXES, random_state=0).fit(data)


def compare(name, data):
    ours = partial(fitted, getattr(kh, name), data)
    seconds, model = race({"": ours})[""]
    size = peak_bytes(ours)
    print(f"{name:5} karhunen {seconds:6.2f} s, {size / 1e6:5.0f} MB", flush=True)
    if name == "CA" or "--alone" in sys.argv:
        return
    import prince

    theirs = partial(fitted, getattr(prince, name), data)
    their_seconds, peer = race({"": theirs}, repeat=2)[""]
    their_size = peak_bytes(theirs)
    gap = np.max(np.abs(peer.eigenvalues_ / model.eigenvalues_ - 1))
    print(
        f"      prince   {their_seconds:6.2f} s, {their_size / 1e6:5.0f} MB: "
        f"{their_seconds / seconds:.1f} times as fast in {size / their_size:.0%} of the memory; "
        f"eigenvalues differ by {gap:.0e}"
    )


TABLES = {"mca": partial(survey, 30, 0), "famd": partial(survey, 20, 10), "ca": words}
for name in [each for each in sys.argv[1:] if each in TABLES] or TABLES:
    compare(name.upper(), TABLES[name]())
