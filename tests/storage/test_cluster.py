import os
import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from scipy import sparse
from truth import assert_same_model, correlated

import karhunen as kh
from karhunen._cli.main import main
from karhunen._sources import stream
from karhunen.errors import DataError

X = correlated(0, 900, 12)


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster


@pytest.mark.parametrize("chunks", [(900, 12), (37, 12), (200, 5), ((0, 1, 899), (12,))], ids=str)
@pytest.mark.parametrize("solver", ["auto", "full", "lanczos"])
def test_any_chunks(chunks, solver):
    weights = np.arange(900) % 3
    pca = kh.PCA(3, scale=True, svd_solver=solver)
    pca.fit(da.from_array(X, chunks), sample_weight=da.from_array(weights, 101))
    assert_same_model(pca, kh.PCA(3, scale=True).fit(X, sample_weight=weights))


def test_frames_and_unknown_lengths():
    frame = pd.DataFrame(X).add_prefix("x")
    lazy, kept = dd.from_pandas(frame, npartitions=5), frame[frame.x0 > frame.x0.median()]
    pca = kh.PCA(3).fit(lazy[lazy.x0 > frame.x0.median()])
    assert_same_model(pca, kh.PCA(3).fit(kept))
    scores = pca.transform(lazy[list(frame)[::-1]].assign(name="text"))
    assert_allclose(scores.compute(), pca.transform(frame))


def test_sparse_chunks():
    lazy = da.from_array(np.where(X > 1, X, 0), (200, 12)).map_blocks(sparse.csr_array)
    assert_same_model(kh.PCA(3).fit(lazy), kh.PCA(3).fit(np.where(X > 1, X, 0)))


def test_transform_is_lazy():
    def refuse(*_, **__):
        raise AssertionError("computed")

    pca = kh.PCA(3).fit(X)
    with dask.config.set(scheduler=refuse):
        rows = pca.inverse_transform(pca.transform(da.from_array(X, (100, 5))))
    assert_allclose(rows.compute(), pca.inverse_transform(pca.transform(X)))


def test_only_small_matrices_reach_the_client(cluster):
    with Client(cluster) as client:
        received = []

        def measured(*args, **options):
            received.append(len(pickle.dumps(result := client.get(*args, **options))))
            return result

        lazy = da.random.default_rng(0).standard_normal((100_000, 12), chunks=(5000, 12))
        with dask.config.set(scheduler=measured):
            pca = kh.PCA(3).fit(lazy)
        assert 0 < sum(received) < 10_000
        assert_same_model(pca, kh.PCA(3).fit(lazy.compute()))


def test_a_bad_cell_is_named_from_a_worker(cluster):
    with Client(cluster), pytest.raises(DataError, match="Row 700, column 3"):
        kh.PCA(3).fit(da.from_array(np.where(X[700, 3] == X, np.nan, X), (100, 12)))


def test_reduce_uses_a_running_cluster(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "BLOCK_BYTES", 1000)
    for number, shard in enumerate(np.array_split(X, 3)):
        np.save(tmp_path / f"part{number}.npy", shard)
    tasks_before = cluster.scheduler.n_tasks
    shards, out = str(tmp_path / "part*.npy"), str(tmp_path / "scores.npy")
    assert main(["reduce", shards, out, "-k", "3", "--scheduler", cluster.scheduler_address]) == 0
    assert_allclose(np.load(out), kh.PCA(3).fit_transform(X), atol=1e-9)
    assert cluster.scheduler.n_tasks > tasks_before


def test_a_worker_lost_in_mid_fit(cluster, tmp_path):
    marker = tmp_path / "died"

    def die_once(block, block_id=None):
        if block_id == (5, 0) and not marker.exists():
            marker.touch()
            os._exit(1)
        return block

    with Client(cluster):
        pca = kh.PCA(3).fit(da.from_array(X, (90, 12)).map_blocks(die_once, meta=X[:0]))
    assert marker.exists()
    assert_same_model(pca, kh.PCA(3).fit(X))
