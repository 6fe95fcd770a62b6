"""Rows in a file or on a cluster get the routes and the precision of rows in memory."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from truth import assert_same_model, correlated

import karhunen as kh
from karhunen._sources import memory
from karhunen.errors import DataError, KarhunenError

needs_maps = pytest.mark.skipif(not hasattr(memory.mmap, "MADV_DONTNEED"), reason="no madvise")


@needs_maps
@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("shape", "dtype"), [((3000, 40), "f4"), ((40, 30_000), "f8"), ((900, 50), "u1")]
)
def test_a_mapped_file_gives_the_bits_of_its_array(shape, dtype, order, tmp_path):
    X = np.asarray(100 + 9 * correlated(0, *shape), dtype, order)
    weights = np.arange(len(X)) % 3
    np.save(path := tmp_path / "rows.npy", X)
    for given in (None, weights):
        model, expected = (kh.PCA(3).fit(rows, None, given) for rows in (kh.scan(path), X))
        assert_array_equal(model.components_, expected.components_)
        assert model.fit_info_ == expected.fit_info_
    assert_allclose(model.transform(kh.scan(path)), expected.transform(X), atol=1e-4)


@needs_maps
@pytest.mark.usefixtures("either_way")
def test_pages_are_let_go_of_during_a_pass(tmp_path, monkeypatch):
    releases = []
    monkeypatch.setattr(memory.Pages, "release", lambda self: releases.append(self))
    np.save(path := tmp_path / "rows.npy", np.resize(correlated(0, 1000, 100), (100_000, 100)))
    kh.PCA(3).fit(kh.scan(path))
    assert len(releases) >= path.stat().st_size // memory.RESIDENT_BYTES


def test_a_file_that_changed_since_the_scan_or_holds_a_blank_is_named(tmp_path):
    X = correlated(0, 3000, 40)
    X[2999, 7] = np.nan
    np.save(path := tmp_path / "rows.npy", X)
    with pytest.raises(DataError, match=r"rows\.npy, row 3000, column .V8."):
        kh.PCA(3).fit(scanned := kh.scan(path))
    path.write_bytes(path.read_bytes()[:-9000])
    with pytest.raises(KarhunenError, match="truncated"):
        kh.PCA(3).fit(scanned)


def test_missing_codes_are_not_read_as_numbers_from_a_map(tmp_path):
    X = correlated(0, 300, 40)
    X[5, 7] = -999
    np.save(path := tmp_path / "rows.npy", X)
    with pytest.raises(DataError, match="row 6"):
        kh.PCA(3).fit(kh.scan(path, na=-999))


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(("decay", "precision"), [(0.5, "float32"), (4, "float64")])
def test_each_chunk_judges_whether_single_precision_will_do(decay, precision, arithmetic):
    dask_array, rng = pytest.importorskip("dask.array"), np.random.default_rng(0)
    axes = np.linalg.qr(rng.standard_normal((100, 100)))[0]
    X = (rng.standard_normal((40_000, 100)) * np.arange(1, 101) ** -float(decay) @ axes).astype("f")
    model = kh.PCA(12).fit(dask_array.from_array(X, (10_000, 100)))
    assert model.fit_info_.precision == arithmetic(precision)
    assert "could only bound" not in model.fit_info_.reason
    assert_same_model(model, kh.PCA(12).fit(X.astype(float)), 1e-3)
