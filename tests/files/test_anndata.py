import tracemalloc

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from truth import assert_same_model, correlated

import karhunen as kh
from karhunen._cli.main import main
from karhunen._sources import stream
from karhunen.errors import DataError, FileError, KarhunenError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:anndata")


@pytest.fixture
def cells(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(stream, "BLOCK_BYTES", 2**14)
    rng, kinds = np.random.default_rng(0), np.arange(300) % 3
    X = np.log1p(rng.poisson(np.exp(rng.normal(-2, 1.5, (3, 60)))[kinds]))
    X[:, 0] = rng.normal(9, 0.1, 300) * (np.arange(300) != 4)  # Its one zero is clipped.
    obs = pd.DataFrame({"kind": pd.Categorical(np.array(list("TBN"))[kinds]), "depth": X.sum(1)})
    var = pd.DataFrame({"highly_variable": np.arange(60) % 4 != 1}).rename(index="g{}".format)
    return anndata.AnnData(sparse.csr_matrix(X), obs.rename(index="c{}".format), var)


@pytest.mark.parametrize(
    "layout", [sparse.csr_matrix, sparse.csc_matrix, sparse.csr_matrix.toarray]
)
def test_every_form_gives_the_same(cells, layout):
    expected = kh.PCA(3).fit(cells.X.toarray())
    cells.X = layout(cells.X)
    cells.write_h5ad("cells.h5ad")
    cells.write_zarr("cells.zarr")
    backed = anndata.read_h5ad("cells.h5ad", backed="r")
    for data in (cells, backed, kh.scan("cells.h5ad"), kh.scan("cells.zarr")):
        assert_same_model(model := kh.PCA(3).fit(data), expected, 1e-7)
        assert model.feature_names_in_.tolist() == cells.var_names.tolist()
        result = kh.analyze(data, kh.PCA(3))
        assert result.rows.coordinates.index.equals(cells.obs_names)
        assert result.tables["eta2"].loc["kind", "PC1"] > 0.8
        assert result.supplementary_columns.correlations.index.tolist() == ["depth"]
    backed.file.close()


@pytest.mark.parametrize("is_backed", [False, True])
def test_annotate_equals_scaling_clipping_and_then_pca(cells, is_backed):
    X = cells.X.toarray()[:, mask := cells.var["highly_variable"].to_numpy()]
    Z = np.clip((X - X.mean(0)) / np.where(X.std(0), X.std(0, ddof=1), 1), -3, 3)
    expected = kh.PCA(4).fit(Z)
    cells.write_h5ad("cells.h5ad")
    data = anndata.read_h5ad("cells.h5ad", backed="r") if is_backed else cells
    model = kh.annotate(data, kh.PCA(4, scale=True, clip=3))
    np.testing.assert_allclose(data.obsm["X_pca"], expected.transform(Z), atol=1e-5)
    np.testing.assert_allclose(data.varm["PCs"][mask], expected.components_.T, atol=1e-7)
    assert not data.varm["PCs"][~mask].any()
    np.testing.assert_allclose(
        data.uns["pca"]["variance_ratio"], expected.explained_variance_ratio_
    )
    assert data.uns["pca"]["params"]["mask_var"] == "highly_variable"
    kh.save(model, "model.npz")
    np.testing.assert_allclose(kh.load("model.npz").transform(cells), data.obsm["X_pca"], atol=1e-5)


def test_layers_and_masks(cells):
    cells.layers["twice"] = 2 * cells.X
    model = kh.annotate(cells, kh.PCA(2), layer="twice", mask_var=None)
    np.testing.assert_allclose(
        model.explained_variance_, 4 * kh.PCA(2).fit(cells).explained_variance_
    )
    np.testing.assert_allclose(model.transform(cells), cells.obsm["X_pca"], atol=1e-5)
    for given, message in (({"layer": "raw"}, "twice"), ({"mask_var": "hv"}, "highly_variable")):
        with pytest.raises(KarhunenError, match=message):
            kh.annotate(cells, **given)


def test_analysis_leaves_the_matrix_sparse():
    X = sparse.random_array((30_000, 250), density=0.01, format="csr", random_state=0)
    obs = pd.DataFrame({"batch": np.resize(["a", "b"], 30_000)}).rename(index=str)
    data = anndata.AnnData(X, obs)
    kh.analyze(data[:500].copy(), kh.PCA(2))  # So that imports are not counted.
    tracemalloc.start()
    kh.analyze(data, kh.PCA(2, scale=True, clip=10))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 30_000 * 250 / 2


def test_commands(cells, tmp_path, capsys):
    cells.write_h5ad("cells.h5ad")
    assert main(["reduce", "cells.h5ad", "pcs.parquet", "-k", "2", "--keep", "cell,kind"]) == 0
    scores = pd.read_parquet("pcs.parquet")
    assert scores.columns.tolist() == ["cell", "kind", "PC1", "PC2"]
    np.testing.assert_allclose(scores[["PC1", "PC2"]], kh.PCA(2).fit_transform(cells), atol=1e-6)
    cells.layers["twice"] = 2 * cells.X
    cells.write_zarr("cells.zarr")
    assert main("reduce cells.zarr a.npy -k 2 --vector twice --save m.npz".split()) == 0
    assert main("apply m.npz cells.zarr --out b.npy".split()) == 0
    for name in ("a.npy", "b.npy"):
        np.testing.assert_allclose(np.load(name), 2 * scores[["PC1", "PC2"]], atol=1e-6)
    assert main(["pca", "cells.h5ad", "--exclude", "depth,g5", "--report", "r.html"]) == 0
    assert "300 rows and 59 columns" in capsys.readouterr().out
    (tmp_path / "cut.h5ad").write_bytes((tmp_path / "cells.h5ad").read_bytes()[:5000])
    with pytest.raises(FileError, match=r"cut\.h5ad is truncated"):
        kh.scan("cut.h5ad")


@pytest.mark.parametrize("index", [70, 50_000_000])
def test_a_damaged_index_is_refused(cells, index):
    cells.write_h5ad("cells.h5ad")
    with h5py.File("cells.h5ad", "r+") as file:
        file["X/indices"][5] = index
    with pytest.raises(FileError, match=r"cells\.h5ad is truncated, damaged"):
        kh.PCA(2).fit(kh.scan("cells.h5ad"))


def test_weights_go_by_the_names_of_the_cells():
    table = pd.DataFrame(correlated(0, 60, 5), columns=list("abcde")).rename("c{}".format)
    weights, cells = pd.Series(np.arange(1.0, 61) ** 2, table.index), anndata.AnnData(table)
    fits = (
        kh.PCA(2).fit(cells, sample_weight=weights[::-1]),
        kh.analyze(cells, weights=weights[::-1], weight_kind="repeats").model,
    )
    for model in fits:
        np.testing.assert_allclose(model.mean_, np.average(table, 0, weights))


def test_a_model_of_a_scanned_layer_reads_that_layer(tmp_path):
    cells = anndata.AnnData(np.exp(correlated(0, 60, 5) / 10))
    cells.layers["logged"] = np.log(cells.X)
    cells.write_h5ad(path := tmp_path / "cells.h5ad")
    model = kh.PCA(2).fit(kh.scan(path, vector="logged"))
    np.testing.assert_allclose(model.transform(cells), model.transform(cells.layers["logged"]))
    with pytest.raises(DataError, match="logged"):
        model.transform(kh.scan(path))


@pytest.mark.filterwarnings("ignore:.*(not unique|Suffix used)")
def test_repeated_genes_are_numbered_as_anndata_numbers_them():
    cells = anndata.AnnData(correlated(0, 40, 5))
    cells.var_names = ["Gx", "Gx", "Gx-1", "Hy", "Gx"]
    model = kh.annotate(cells, kh.PCA(2))
    cells.var_names_make_unique()
    assert list(model.feature_names_in_) == list(cells.var_names)
    assert cells.varm["PCs"].all()


def test_library_sizes_come_from_all_the_genes():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.uniform(5, 30, 60), (80, 60)).astype(float)
    counts[:40, :10] *= 8
    data = anndata.AnnData(counts)
    data.var["highly_variable"] = is_kept = np.arange(60) < 20
    expected = kh.PCA(3).fit(np.log1p(counts / counts.sum(axis=1, keepdims=True) * 1e6)[:, is_kept])
    model = kh.PCA(3, preprocess="cpm,log1p")
    chosen = kh.analyze(data, model, columns=list(data.var_names[is_kept])).model
    for found in (chosen, kh.annotate(data, model)):
        np.testing.assert_allclose(found.explained_variance_, expected.explained_variance_)
    np.testing.assert_allclose(data.varm["PCs"][is_kept], expected.components_.T, atol=1e-9)


def test_logarithms_are_not_logged_again(tmp_path):
    counts = np.random.default_rng(0).poisson(3, (80, 30)).astype(float)
    data, model = (
        anndata.AnnData(np.log1p(counts), uns={"log1p": {}}),
        kh.PCA(3, preprocess="cpm,log1p"),
    )
    data.write_h5ad(tmp_path / "t.h5ad")
    for given in (data, kh.scan(tmp_path / "t.h5ad")):
        with pytest.raises(kh.errors.DataError, match="already logarithms"):
            model.fit(given)
    data.X = counts  # The mark outlives the logarithms.
    with pytest.raises(kh.errors.DataError, match="already logarithms"):
        model.fit(data).transform(kh.scan(tmp_path / "t.h5ad"))
