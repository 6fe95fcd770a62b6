from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from truth import correlated

import karhunen as kh
from karhunen._sources import stream

X = correlated(0, 700, 9, np.float32)
EXPECTED = kh.PCA(3).fit_transform(X)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(stream, "BLOCK_BYTES", 4000)


def test_npy_to_npy(run):
    np.save("in.npy", X)
    assert (
        "700 rows from 9 columns to 3"
        in run("reduce", "in.npy", "out.npy", "-k", 3, "--save", "m.npz").out
    )
    scores = np.load("out.npy")
    assert scores.dtype == np.float32
    assert_allclose(scores, EXPECTED, atol=1e-5)
    assert_allclose(kh.load("m.npz").transform(X), scores, atol=1e-6)


@pytest.mark.parametrize("given", ["csv.gz", "parquet"])
@pytest.mark.parametrize("out", ["csv", "parquet"])
def test_shards_keep_their_labels(run, given, out):
    table = pd.DataFrame(X).add_prefix("x").assign(name=[f"={i}" for i in range(700)])
    Path("shards").mkdir()
    for number, start in enumerate(range(0, 700, 60)):
        write = getattr(table[start : start + 60], f"to_{given.removesuffix('.gz')}")
        write(f"shards/part-{number}.{given}", index=False)
    run("reduce", "shards", f"out.{out}", "-k", 3)
    scores = getattr(pd, f"read_{out}")(f"out.{out}")
    assert list(scores["name"]) == list(("'" if out == "csv" else "") + table["name"])
    assert_allclose(scores[["PC1", "PC2", "PC3"]], EXPECTED, atol=1e-5)


def test_an_interrupted_run_leaves_the_old_file(run, monkeypatch):
    np.save("in.npy", X)
    Path("out.npy").write_text("old")
    calls, transform = [], kh.PCA.transform

    def interrupt_late(*given):
        calls.append(1)
        if len(calls) > 2:
            raise KeyboardInterrupt
        return transform(*given)

    monkeypatch.setattr(kh.PCA, "transform", interrupt_late)
    run("reduce", "in.npy", "out.npy", "-k", 3, fails=True)
    assert sorted(path.name for path in Path().iterdir()) == ["in.npy", "out.npy"]
    assert Path("out.npy").read_text() == "old"


def test_bad_input_is_named(run):
    np.save("in.npy", np.where(X[500, 2] == X, np.nan, X))
    assert (
        'in.npy, row 501, column "V3"'
        in run("reduce", "in.npy", "out.npy", "-k", 3, fails=True).err
    )
    Path("in.npy").write_bytes(Path("in.npy").read_bytes()[:-100])
    assert "in.npy is truncated" in run("reduce", "in.npy", "out.npy", "-k", 3, fails=True).err
    assert not Path("out.npy").exists()


def test_progress_shows_only_on_a_terminal(run, monkeypatch):
    np.save("in.npy", X)
    assert run("reduce", "in.npy", "out.npy", "-k", 3).err == "wrote: out.npy\n"
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    assert "Fitting" in run("reduce", "in.npy", "out.npy", "-k", 3).err


@pytest.mark.parametrize("sizes", [[1e-9] * 4, [1, 1e-6, 1e-6, 1e-6]])
def test_scores_too_small_for_their_type_are_refused(run, sizes):
    np.save("t.npy", np.random.default_rng(0).normal(size=(200, 4)) * sizes)
    assert (
        "too small for float16"
        in run(*"reduce t.npy s.npy -k 2 --dtype float16".split(), fails=True).err
    )
    assert not Path("s.npy").exists()


@pytest.mark.parametrize("file", ["t.npy", "t.csv"])
def test_a_clear_code_is_not_reduced_as_a_reading(run, file):
    X = np.random.default_rng(0).normal(10, 1, (200, 4))
    X[[3, 9], 1] = np.nan
    np.save("t.npy", np.nan_to_num(X, nan=-999))
    pd.DataFrame(X, columns=list("abcd")).to_csv("t.csv", index=False, na_rep="-999")
    assert "--missing mean" in run("reduce", file, "s.npy", "-k", 2, fails=True).err
    run("reduce", file, "s.npy", "-k", 2, "--missing", "mean", "--save", "m.npz")
    run("apply", "m.npz", file, "--out", "again.npy")
    for name in ("s.npy", "again.npy"):
        np.testing.assert_allclose(
            np.load(name), kh.PCA(2, missing="mean").fit_transform(X), atol=1e-8
        )
    run("reduce", file, "s.npy", "-k", 2, "--keep-codes")
    assert np.abs(np.load("s.npy")).max() > 900
