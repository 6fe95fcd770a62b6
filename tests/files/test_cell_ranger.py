import gzip
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

import karhunen as kh
from karhunen._files import matrix_market
from karhunen._sources import stream
from karhunen.errors import DataError, FileError, KarhunenWarning

N, P = 90, 40
CELLS, GENES = [f"AC{i}-1" for i in range(N)], [f"G{j}" for j in range(P)]
KINDS = ["Gene Expression"] * (P - 3) + ["Antibody Capture"] * 3


@pytest.fixture
def counts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(stream, "BLOCK_BYTES", 2**14)
    monkeypatch.setattr(matrix_market, "_TEXT_BYTES", 2**12)
    monkeypatch.setattr(matrix_market, "_ENTRIES_AT_ONCE", 500)
    rng = np.random.default_rng(0)
    return rng.poisson(np.exp(rng.normal(0, 1, (3, P)))[np.arange(N) % 3])


def write_folder(name, X, is_old=False, layout=sparse.csc_array, prefix=""):
    (folder := Path(name)).mkdir(parents=True, exist_ok=True)
    io.mmwrite(folder / f"{prefix}matrix.mtx", layout(X.T))
    (folder / f"{prefix}barcodes.tsv").write_text("\n".join(CELLS) + "\n")
    rows = [[f"E{j}", GENES[j], KINDS[j]][: 3 - is_old] for j in range(P)]
    features = folder / f"{prefix}{'genes' if is_old else 'features'}.tsv"
    features.write_text("\n".join(map("\t".join, rows)))
    for file in [] if is_old else list(folder.iterdir()):
        Path(f"{file}.gz").write_bytes(gzip.compress(file.read_bytes()))
        file.unlink()


def write_h5(path, X, key):
    with h5py.File(path, "a") as root:
        group, X = root.create_group(key), sparse.csc_array(X.T)
        group.update(data=X.data, indices=X.indices, indptr=X.indptr, shape=X.shape)
        group["barcodes"] = np.array(CELLS, "S")
        group["features/name" if key == "matrix" else "gene_names"] = np.array(GENES, "S")
        if key == "matrix":
            group["features/feature_type"] = np.array(KINDS, "S")


def test_every_layout_has_cells_as_rows(counts):
    write_folder("new", counts)
    write_folder("old/hg19", counts, True, sparse.csr_array)
    write_folder("geo", counts, prefix="GSM1_")
    write_h5("new.h5", counts, "matrix")
    write_h5("old.h5", counts, "hg19")
    for path in ("new", "geo/GSM1_matrix.mtx.gz", "new.h5", "old", "old/hg19", "old.h5"):
        source, p = kh.scan(path), P if "old" in path else P - 3
        blocks = list(source.blocks())
        assert len(blocks) > 2
        np.testing.assert_array_equal(
            sparse.vstack([x.values for x in blocks]).toarray(), counts[:, :p]
        )
        assert (source.columns, list(source.about_rows.index)) == (GENES[:p], CELLS)
        assert ('3 features of "Antibody' in "".join(source.notes)) == (p < P)
    assert kh.scan("new", vector="Antibody Capture").columns == GENES[-3:]
    assert kh.scan("new.h5", vector="all").columns == GENES
    write_h5("old.h5", 2 * counts, "mm10")
    with pytest.raises(FileError, match=r'old\.h5 has the genomes "hg19" and "mm10"'):
        kh.scan("old.h5")
    np.testing.assert_array_equal(kh.scan("old.h5", vector="mm10").collect().dense(), 2 * counts)


def test_a_bare_matrix_lies_as_it_is_stored(counts):
    square = counts[:P] + counts[:P].T
    for X, stored in (
        (counts / 3, sparse.coo_array),
        (square, sparse.coo_array),
        (counts, np.array),
    ):
        io.mmwrite("x.mtx", stored(X))
        np.testing.assert_allclose((source := kh.scan("x.mtx")).collect().dense(), X, 1e-15)
        assert f"The {len(X)} rows of x.mtx were taken as the observations" in source.notes[0]
    lines = ["%%MatrixMarket matrix coordinate pattern general", "%", "2 3 2", "1 3", "", "2 1", ""]
    Path("x.mtx").write_bytes("\r\n".join([*lines, ""]).encode())
    assert kh.scan("x.mtx").collect().dense().tolist() == [[0, 0, 1], [1, 0, 0]]


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("matrix.mtx", lambda x: x[: x.rindex(b"\n", 0, -1)], "entries, and its header says"),
        ("matrix.mtx", lambda x: x + b"41 1 1\n", "near line .* out of bounds"),
        ("matrix.mtx", lambda x: gzip.compress(x)[:-99], "is truncated"),
        ("matrix.mtx", lambda x: b"", "not in that format"),
        ("barcodes.tsv", lambda x: b"barcode\n" + x, "has a heading"),
        ("genes.tsv", lambda x: x[:50], "One is truncated"),
    ],
)
def test_bad_files_are_named(counts, name, change, words):
    write_folder("old", counts, True)
    (file := Path("old", name)).write_bytes(change(file.read_bytes()))
    with pytest.raises(FileError, match=words) as caught:
        kh.scan("old")
    assert name in str(caught.value)


def test_reduce_writes_anndata(counts, run):
    write_folder("new", counts)
    for _ in range(2):
        run("reduce", "new", "out.h5ad", "-k", 2, "--preprocess", "log1p", "--save", "m.npz")
    found, expected = (
        anndata.read_h5ad("out.h5ad"),
        kh.PCA(2).fit_transform(np.log1p(counts[:, :-3])),
    )
    np.testing.assert_allclose(found.obsm["X_pca"], expected, atol=1e-4)
    assert (list(found.obs_names), list(found.var_names)) == (CELLS, GENES[:-3])
    obs = pd.DataFrame({"kind": pd.Categorical(["T", None, "B"] * 30), "depth": range(N)}, CELLS)
    anndata.AnnData(counts, obs, pd.DataFrame(index=GENES)).write_h5ad("own.h5ad")
    run("apply", "m.npz", "own.h5ad", "--out", "out.h5ad")
    pd.testing.assert_frame_equal(anndata.read_h5ad("out.h5ad").obs, obs)
    assert "would be lost" in run("reduce", "new", "own.h5ad", "-k", 2, fails=True).err
    saved = "--save", "new/barcodes.tsv.gz", "--force"
    assert "is an input" in run("reduce", "new", "o.csv", "-k", 2, *saved, fails=True).err


def test_the_labels_of_a_table_become_obs(counts, run):
    table = pd.DataFrame(counts / 7, columns=GENES).assign(name=CELLS, **{"a/b": ["x", "y"] * 45})
    table.assign(id=range(N)).to_parquet("t.parquet", row_group_size=20)
    run("reduce", "t.parquet", "out.h5ad", "-k", 2, "--keep", "name,a/b")
    found = anndata.read_h5ad("out.h5ad")
    assert (list(found.obs_names), list(found.obs["a_b"])) == (CELLS, list(table["a/b"]))
    np.save("t.npy", counts / 7)
    run("reduce", "t.npy", "bare.h5ad", "-k", 2)
    np.testing.assert_allclose(anndata.read_h5ad("bare.h5ad").obsm["X_pca"], found.obsm["X_pca"])


def cells_of(X):
    return anndata.AnnData(X, pd.DataFrame(index=CELLS), pd.DataFrame(index=GENES))


def test_key_added(counts):
    kh.annotate(usual := cells_of(counts), kh.PCA(2))
    kh.annotate(named := cells_of(counts), kh.PCA(2), key_added="mine")
    assert list(named.obsm) == list(named.varm) == list(named.uns) == ["mine"]
    np.testing.assert_array_equal(named.obsm["mine"], usual.obsm["X_pca"])
    np.testing.assert_array_equal(named.varm["mine"], usual.varm["PCs"])


@pytest.mark.parametrize("options", [{}, {"scale": True, "whiten": True}, {"rotation": "varimax"}])
def test_lacking_genes_cost_nothing_where_the_others_tell_them(options):
    rng = np.random.default_rng(0)
    cells = cells_of(sparse.csr_matrix(5 + rng.normal(size=(N, 3)) @ rng.normal(size=(3, P))))
    model = kh.PCA(3, **options).fit(cells)
    with pytest.warns(KarhunenWarning, match='lacks 4 of .* 40 genes: "G0", "G1", "G2" and "G3"'):
        found = model.transform(cells[:, :3:-1])
    np.testing.assert_allclose(found, model.transform(cells), atol=1e-9)
    with pytest.raises(DataError, match=r"lacks 9 of .* over 20%"):
        model.transform(cells[:, 9:])
    with pytest.raises(DataError, match="lacks 1 column"):
        model.transform(cells.to_df().iloc[:, 1:])


@pytest.mark.filterwarnings("default::karhunen.errors.KarhunenWarning")
def test_apply_to_cells_that_lack_genes(counts, run):
    cells = cells_of(sparse.csr_matrix(counts))
    kh.save(model := kh.PCA(2, preprocess="log1p,top:30", scale=True, clip=3).fit(cells), "m.npz")
    cells[:, 4:].copy().write_h5ad("new.h5ad")
    with pytest.warns(KarhunenWarning, match="estimated from the others"):
        expected = model.transform(cells[:, 4:])
    whole = model.transform(cells)
    np.testing.assert_allclose(np.sum(expected * whole, 0) / np.sum(whole**2, 0), 1, atol=0.02)
    assert "new.h5ad lacks 4" in run("apply", "m.npz", "new.h5ad", "--out", "a.npy").err
    np.testing.assert_allclose(np.load("a.npy"), expected, atol=1e-9)
    assert (
        run("apply", "m.npz", "new.h5ad")
        .out.splitlines()[1]
        .startswith(f"AC0-1,{expected[0, 0]}"[:12])
    )
    cells.X = counts * np.random.default_rng(0).choice([1, 1000], (N, 1)) ** (np.arange(P) == 0)
    with pytest.raises(DataError, match="They alone tell"):
        kh.PCA(2).fit(cells).transform(cells[:, 1:])
