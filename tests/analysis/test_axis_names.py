"""People read each method's own word for its axes; programs keep PC1."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import karhunen as kh
from karhunen._results.result import as_read


@pytest.fixture(scope="module")
def table():
    """Its columns are the scores of an earlier PCA, and so have the names of axes."""
    rng = np.random.default_rng(0)
    values = np.repeat(rng.normal(size=(80, 2)), 3, axis=1) + 0.5 * rng.normal(size=(80, 6))
    return pd.DataFrame(values, columns=[f"PC{j}" for j in range(1, 7)])


@pytest.mark.parametrize(
    ("model", "word"),
    [
        (kh.PCA(2), "PC"),
        (kh.PCA(2, rotation="varimax"), "RC"),
        (kh.FactorAnalysis(2), "Factor "),
        (kh.FAMD(2), "Dim "),
    ],
)
def test_only_axes_are_renamed(table, model, word):
    result = kh.analyze(table, model)
    read = as_read(result, "column_coordinates")
    assert (list(read), list(read.index)) == ([f"{word}1", f"{word}2"], list(table))
    assert list(result.columns.coordinates) == ["PC1", "PC2"]
    assert '"PC' in next(x for x in result.findings if x.startswith(f"{word}1 ("))
    assert as_read(result, "eigenvalues").index[0] == ("PC1" if word == "RC" else f"{word}1")
    ax = kh.plot.scores(result, (f"{word}2", "PC1"), ax=Figure().add_subplot())
    assert (ax.get_xlabel()[: len(word) + 1], ax.get_ylabel()[: len(word) + 1]) == (
        f"{word}2",
        f"{word}1",
    )


def test_the_terminal_has_the_word_and_json_the_label(run, table):
    table.rename(columns=str.lower).to_csv("t.csv", index=False)
    printed = run("factor-analysis", "t.csv").out
    assert "Factor 2" in printed
    assert "PC" not in printed
    tables = json.loads(run("factor-analysis", "t.csv", "--json").out)["tables"]
    assert tables["factor_pattern"]["columns"] == ["PC1", "PC2"]
