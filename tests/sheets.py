"""Invented tables, for tests of how sheets are read and what their columns are taken for."""

import numpy as np
import pandas as pd

AGREEMENT = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"]


def measurements(n_rows=60, seed=0):
    rng = np.random.default_rng(seed)
    pattern = np.array([[1.0, 0.9, 0.8, 0.1, 0.0], [0.0, 0.2, -0.3, 1.0, 0.9]])
    values = rng.normal(size=(n_rows, 2)) @ pattern + 0.5 * rng.normal(size=(n_rows, 5))
    values = values * [4, 2, 9, 3, 6] + [40, 18, 75, 30, 55]
    return pd.DataFrame(values.round(2), columns=["length", "girth", "mass", "sugar", "starch"])


def answers(n_rows=200, seed=1):
    rng = np.random.default_rng(seed)
    traits = rng.normal(size=(n_rows, 2)).repeat(4, axis=1)
    values = np.clip(np.round(3 + traits + 0.8 * rng.normal(size=(n_rows, 8))), 1, 5)
    return pd.DataFrame(values.astype(int), columns=[f"Q{number}" for number in range(1, 9)])


def in_words(items):
    return items.map(lambda score: AGREEMENT[score - 1])


def spectrum(table):
    return np.linalg.eigvalsh(table.corr())[::-1]


def eigenvalues(result):
    return result.eigenvalues["eigenvalue"].to_numpy()


def notes(result):
    return "\n".join(result.notes)
