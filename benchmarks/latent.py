"""Factor analysis, discriminants and canonical correlation beside scikit-learn's.

python benchmarks/latent.py
"""

import numpy as np
from sklearn.cross_decomposition import CCA
from sklearn.decomposition import FactorAnalysis
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from timing import race

import karhunen as kh

N, P, K = 100_000, 100, 10


def compare(title, ours, theirs, quality, measure):
    times = race({"karhunen": ours}, repeat=3) | race(theirs, repeat=2)
    print(title)
    for who, (seconds, model) in times.items():
        ratio = seconds / times["karhunen"][0]
        print(f"  {who:22} {seconds:7.3f} s {ratio:6.1f} times   {measure} {quality(model):.6f}")


rng = np.random.default_rng(0)
noise = rng.standard_normal((N, P)) * rng.uniform(0.5, 2, P)
X = rng.standard_normal((N, K)) @ rng.standard_normal((K, P)) + noise
compare(
    f"Factor analysis, {N:,} x {P}, {K} factors (target: 5 times)",
    lambda: kh.FactorAnalysis(K).fit(X),
    {"scikit-learn": lambda: FactorAnalysis(K).fit(X)},
    lambda model: model.score(X),
    "mean log-likelihood",
)

classes = rng.integers(K, size=N)
shifted = X + 0.3 * rng.standard_normal((K, P))[classes]
compare(
    f"LDA, {N:,} x {P}, {K} classes",
    lambda: kh.LDA().fit(shifted, classes),
    {
        f"scikit-learn, {name}": lambda name=name: LinearDiscriminantAnalysis(name).fit(
            shifted, classes
        )
        for name in ("svd", "eigen")
    },
    lambda model: model.score(shifted, classes),
    "accuracy",
)

first, second = X[:20_000, :50], X[:20_000, 50:]
compare(
    "Canonical correlation, 20,000 x (50 + 50), 5 pairs",
    lambda: kh.CanonicalCorrelation(5).fit(first, second),
    {"scikit-learn": lambda: CCA(5).fit(first, second)},
    lambda model: np.corrcoef(*model.transform(first, second), rowvar=False).diagonal(5).sum(),
    "sum of correlations",
)

rows = X[:20_000]
hidden = rng.random(rows.shape) < 0.1
blanked = np.where(hidden, np.nan, rows)
compare(
    f"Probabilistic PCA, 20,000 x {P}, 10% blank, {K} components",
    lambda: kh.ProbabilisticPCA(K).fit(blanked),
    {'PCA(missing="impute")': lambda: kh.PCA(K, missing="impute").fit(blanked)},
    lambda model: np.sqrt(np.mean((model.impute(blanked) - rows)[hidden] ** 2)),
    "error on the blanks",
)
