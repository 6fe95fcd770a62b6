"""Polychoric correlations, PLS and PCoA beside their peers. It needs Rscript with psych and vegan.

python benchmarks/jobs.py [polychoric] [pls] [pcoa]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.cross_decomposition import PLSRegression
from timing import race

import karhunen as kh

PROGRAM = """
given <- commandArgs(TRUE)
X <- matrix(readBin(given[1], "double", file.size(given[1]) / 8), as.integer(given[2]))
%s
cat(system.time(found <- %s)[["elapsed"]], format(found, digits = 16))
"""


def in_r(X, timed, before=""):
    with tempfile.TemporaryDirectory() as folder:
        X.T.astype(float).tofile(data := Path(folder, "X"))
        (script := Path(folder, "peer.R")).write_text(PROGRAM % (before, timed))
        printed = subprocess.check_output(["Rscript", script, data, str(len(X))], text=True)
    seconds, *values = map(float, printed.split())
    return seconds, np.array(values)


def show(title, times):
    print(title)
    ours, answer = times["karhunen"]
    for who, (seconds, values) in times.items():
        gap = "" if values is None else f"differs by {np.abs(values - answer).max():.0e}"
        print(f"  {who:24} {seconds:7.3f} s {seconds / ours:6.1f} times   {gap}")


def polychoric(rng):
    hidden = rng.normal(size=(5000, 5)).repeat(10, axis=1) + rng.normal(size=(5000, 50))
    X = np.digitize(hidden + rng.uniform(-0.5, 0.5, 50), [-1.5, -0.5, 0.5, 1.5]) + 1
    model = kh.FactorAnalysis(5, correlation="polychoric")
    times = race({"karhunen": lambda: model.fit(X)._correlation.ravel()})
    times["psych::polychoric"] = in_r(X, "psych::polychoric(X, progress = FALSE)$rho")
    show("Polychoric correlations of 5,000 x 50; ours with five factors (target: 10 times)", times)


def pls(rng):
    X = rng.normal(size=(100_000, 20)) @ rng.normal(size=(20, 500)) + rng.normal(
        size=(100_000, 500)
    )
    y = X @ rng.normal(size=500) + rng.normal(size=len(X))
    contestants = {
        "karhunen": lambda: kh.PLS(10).fit(X, y).coef_,
        "scikit-learn": lambda: PLSRegression(10, scale=False).fit(X, y).coef_[0],
        "karhunen, cv of 50 counts": lambda: kh.PLS().fit(X, y) and None,
    }
    show(
        "PLS of 100,000 x 500, 10 components (targets: 3 times; cv in two fits)", race(contestants)
    )


def pcoa(rng):
    X = rng.poisson(np.exp(rng.normal(0, 0.5, (5000, 4)) @ rng.normal(size=(4, 50))))
    times = race({"karhunen": lambda: kh.PCoA(2).fit(X).eigenvalues_}, repeat=2)
    times["cmdscale"] = in_r(X, "cmdscale(d, 2, eig = TRUE)$eig", "d <- vegan::vegdist(X)")
    show("PCoA of 5,000 rows; ours with the distances (target: 5 times)", times)


for job in (polychoric, pls, pcoa):
    if job.__name__ in (sys.argv[1:] or [job.__name__]):
        job(np.random.default_rng(0))
