"""MFA beside prince, in time and in extra memory; and the permutation tests on their own.

python benchmarks/multitable.py [numeric] [mixed] [tests]
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from timing import peak_bytes, race

import karhunen as kh

ROWS, GROUPS, COLUMNS, LEVELS, COMPONENTS = 200_000, 6, 5, 8, 5


def survey(categorical_groups: int) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    rng = np.random.default_rng(0)
    p = GROUPS * COLUMNS
    values = rng.normal(size=(ROWS, 6)) @ rng.normal(size=(6, p)) + 2 * rng.normal(size=(ROWS, p))
    frame = pd.DataFrame(values).add_prefix("x")
    for name in frame.columns[: categorical_groups * COLUMNS]:
        frame[name] = pd.qcut(frame[name], LEVELS, labels=list("abcdefgh"))
    names = frame.columns.to_numpy().reshape(GROUPS, COLUMNS).tolist()
    return frame, {f"group {j}": own for j, own in enumerate(names)}


def beside_prince(name: str, categorical_groups: int) -> None:
    import prince

    frame, groups = survey(categorical_groups)
    ours = partial(kh.MFA(COMPONENTS, groups=groups).fit, frame)
    theirs = partial(prince.MFA(n_components=COMPONENTS, random_state=0).fit, frame, groups=groups)
    (fast, model), (slow, peer) = race({"a": ours})["a"], race({"b": theirs}, repeat=1)["b"]
    small, large = peak_bytes(ours) / 1e6, peak_bytes(theirs) / 1e6
    # prince's default solver is a randomised one, which accounts for any gap.
    gap = np.max(np.abs(peer.eigenvalues_ / model.eigenvalues_ - 1))
    print(
        f"MFA, {name}: {fast:.3f} s and {small:.0f} MB; prince {slow:.2f} s and {large:.0f} MB. "
        f"{slow / fast:.1f} times as fast in {small / large:.0%} of the memory; "
        f"eigenvalues differ by {gap:.0e}"
    )


def tests() -> None:
    rng = np.random.default_rng(0)
    sites = rng.normal(size=(1000, 8))
    counts = rng.poisson(np.exp(sites @ rng.normal(0, 0.2, (8, 200))))
    for model in (kh.CanonicalCA("auto"), kh.RDA("auto"), kh.Coinertia("auto")):
        fit, whole = partial(model.fit, counts, sites), partial(kh.analyze, counts, model, y=sites)
        (first, _), (second, _) = race({"fit": fit, "analyze": whole}, repeat=2).values()
        print(
            f"{type(model).__name__}, 1,000 x 200 by 8: fit {first:.3f} s, "
            f"analyze with 999 permutations {second:.2f} s"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    jobs = {
        "numeric": partial(beside_prince, "200,000 x 30 numbers", 0),
        "mixed": partial(beside_prince, "200,000 x 15 numbers and 15 questions of 8 levels", 3),
        "tests": tests,
    }
    for job in sys.argv[1:] or jobs:
        jobs[job]()
