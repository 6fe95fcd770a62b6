import h5py
import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose
from truth import assert_same_model, correlated

import karhunen as kh
from karhunen._sources import stream
from karhunen.errors import DataError


@pytest.fixture(params=["memmap", "hdf5", "zarr", "scan"])
def store(request, tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "BLOCK_BYTES", 4000)

    def stored(X):
        if request.param == "hdf5":
            return h5py.File(tmp_path / "x.h5", "w").create_dataset("x", data=X)
        if request.param == "zarr":
            return zarr.array(X, chunks=(70, 500), store=str(tmp_path / "x.zarr"))
        np.save(path := tmp_path / "x.npy", X)
        return kh.scan(path) if request.param == "scan" else np.load(path, mmap_mode="r")

    return stored


@pytest.mark.parametrize("shape", [(500, 8), (30, 900)])
def test_same_answer_as_in_memory(store, shape):
    X, weights = correlated(0, *shape), np.arange(shape[0]) % 4
    stored, expected = store(X), kh.PCA(3, scale=True).fit(X, sample_weight=weights)
    pca = kh.PCA(3, scale=True).fit(stored, sample_weight=weights)
    assert_same_model(pca, expected)
    assert_allclose(pca.transform(stored), expected.transform(X), atol=1e-9)


def test_tall_data_takes_one_pass(store):
    pca = kh.PCA(3).fit(store(correlated(0, 500, 8, np.float32)))
    assert (pca.fit_info_.passes, pca.components_.dtype) == (1, np.float32)


def test_a_bad_cell_is_named(store):
    X = correlated(0, 500, 8)
    X[333, 2] = np.inf
    with pytest.raises(DataError, match=r'Row 333, column 2|x\.npy, row 334, column "V3"'):
        kh.PCA(3).fit(store(X))
