import json
import re

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import load_file, save_file
from sklearn.neighbors import NearestNeighbors
from truth import correlated, dataset

import karhunen as kh
from karhunen._cli.commands import apply_impute as rows_command
from karhunen._cli.main import main
from karhunen._sources import stream
from karhunen.errors import FileError, ParameterError

X = correlated(0, 300, 24, np.float32)
TABLE = pa.table(
    {
        "number": np.arange(300),
        "text": [f"line {i}" for i in range(300)],
        "vector": pa.array(list(X)),
    }
)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(stream, "BLOCK_BYTES", 2**13)
    pq.write_table(TABLE.append_column("other", pa.array(list(X[::-1]))), "in.parquet")
    save_file({"vector": X, "ids": np.arange(300)}, "in.safetensors")


def test_one_list_column_in_and_out():
    flags = ["--vector", "vector", "--keep", "number", "--dtype", "float16"]
    fitting = ["-k", "4", "--no-center", "--normalize", "--save", "model.npz"]
    assert main(["reduce", "in.parquet", "out.parquet", *flags, *fitting]) == 0
    assert main(["apply", "model.npz", "in.parquet", "--out", "again.parquet", *flags]) == 0
    out = pq.read_table("out.parquet")
    assert out.equals(pq.read_table("again.parquet"))
    assert out.schema.types == [pa.int64(), pa.list_(pa.float16(), 4)]
    expected = kh.PCA(4, center=False).fit_transform(X)
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(np.stack(out["vector"].to_numpy()), expected, atol=1e-3)
    np.testing.assert_allclose(kh.load("model.npz").transform(X), expected, atol=1e-4)


def test_safetensors_and_the_neighbours_that_survive(capsys):
    assert main(["reduce", "in.safetensors", "out.safetensors", "-k", "8"]) == 0
    scores = load_file("out.safetensors")["scores"]
    np.testing.assert_allclose(scores, kh.PCA(8).fit_transform(X), atol=1e-4)
    said = {int(k): int(x) for x, k in re.findall(r"(\d+)% at k = (\d+)", capsys.readouterr().out)}
    graphs = [
        NearestNeighbors(n_neighbors=10).fit(x).kneighbors_graph() for x in (X, scores[:, :4])
    ]
    assert list(said) == [8, 4, 2, 1]
    assert said[4] == pytest.approx(graphs[0].multiply(graphs[1]).sum() / 30, abs=0.6)


def test_rows_can_be_dropped_from_safetensors_that_are_read_whole():
    whole = kh.read_table("in.safetensors")
    assert np.array_equal(kh.read_table("in.safetensors", drop_rows=1), whole[1:])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("in.parquet out.npy --keep number", "only numbers"),
        ("in.parquet out.csv --vector vectors", '"vector" and "other"'),
        ("in.parquet out.csv --keep id", '"id"'),
        ("in.safetensors out.npy --vector ids", '"vector"'),
    ],
)
def test_bad_requests_leave_nothing(words, message, tmp_path, capsys):
    assert main(["reduce", *words.split(), "-k", "2"]) == 1
    assert message in capsys.readouterr().err
    assert len(list(tmp_path.iterdir())) == 2


def test_list_columns_in_memory():
    expected, polars = kh.PCA(3).fit_transform(X), pl.from_arrow(TABLE)
    fixed = polars.with_columns(pl.col("vector").list.to_array(24))
    frames = TABLE, polars, fixed, TABLE.to_pandas(), TABLE.to_pandas(types_mapper=pd.ArrowDtype)
    for data in (*frames, *(each["vector"] for each in frames), TABLE["vector"].chunk(0)):
        np.testing.assert_allclose(kh.PCA(3).fit(data).transform(data), expected, atol=1e-4)


LINEAR = [
    kh.PCA(2, scale=True, whiten=True),
    kh.PCA(2, rotation="promax"),
    kh.PCA(2, preprocess=["smooth:3", "top:3"]),
    kh.ProbabilisticPCA(2),
    kh.FactorAnalysis(1),
    kh.RobustPCA(2),
    kh.SparsePCA(2),
    kh.PCAMonitor(2),
    kh.PLS(2),
    kh.PCR(2),
    kh.LDA(),
    kh.MFA(2, groups=[2, 2]),
    kh.STATIS(2, groups=[2, 2]),
    kh.FAMD(2),
    kh.KernelPCA(2, kernel="linear"),
    kh.CanonicalCorrelation(1),
    kh.RDA(1, n_permutations=0),
    kh.Coinertia(1, n_permutations=0),
    kh.WeightedPCA(2),
    kh.MPCA(2),
    kh.EOF(2),
    kh.KernelPCA(2, kernel="poly", degree=1, gamma=1e-3),
    kh.PLS(2, preprocess=["smooth:3", "top:3"]),
    kh.MFA(1, groups=[4], preprocess=["derivative:3"]),
]


@pytest.mark.filterwarnings("ignore::karhunen.errors.KarhunenWarning")
@pytest.mark.parametrize("model", LINEAR, ids=repr)
def test_linear_methods_are_served_without_karhunen(model):
    rows = dataset("iris").select_dtypes("number").to_numpy() + 1000
    model.fit(rows, np.arange(150) // 50)
    score = getattr(model, "transform", getattr(model, "predict", None))
    expected = np.asarray(score(rows)).reshape(150, -1)
    W, b = model.as_affine()
    np.testing.assert_allclose(rows @ W + b, expected, atol=1e-7)
    kh.export(model, "model.onnx")
    served = onnxruntime.InferenceSession("model.onnx").run(["scores"], {"X": rows})[0]
    np.testing.assert_allclose(served, expected, atol=1e-7)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (kh.PCA(2, normalize=True), "length one"),
        (kh.PCA(2, preprocess=["log"]), '"log" is not linear'),
        (kh.PCA(2, scale=True, clip=2), "clip"),
        (kh.KernelPCA(2), "not a linear function"),
        (kh.PrincipalCurve(), "not a linear function"),
        (kh.CA(2), "not a linear function"),
        (kh.PCoA(2), "not a linear function"),
        (kh.PCAMonitor(2, lags=1), "one row"),
    ],
)
def test_others_say_why_not(model, message):
    with pytest.raises(ParameterError, match=message):
        model.fit(dataset("usarrests").to_numpy()).as_affine()


def test_categories_have_no_matrix():
    with pytest.raises(ParameterError, match="categories"):
        kh.FAMD(2).fit(dataset("iris")).as_affine()


def test_the_export_command():
    kh.save(model := kh.PCA(3, normalize=True).fit(X), "model.npz")
    assert (
        main(["export", "model.npz", "model.onnx"])
        == main(["export", "model.npz", "m.safetensors"])
        == 0
    )
    served = onnxruntime.InferenceSession("model.onnx").run(None, {"X": X})[0]
    np.testing.assert_allclose(served, model.transform(X), atol=1e-5)
    parts = load_file("m.safetensors")
    np.testing.assert_allclose(X @ parts["W"] + parts["b"], kh.PCA(3).fit_transform(X), atol=1e-4)


@pytest.mark.parametrize("has_labels", [False, True])
def test_apply_writes_the_same_table_when_it_reads_in_blocks(has_labels, monkeypatch):
    table = pd.DataFrame(X.astype(float)).add_prefix("x")
    kh.save(kh.PCA(2).fit(table), "model.npz")
    table.assign(kind="a", **{"name": TABLE["text"]} if has_labels else {}).to_csv(
        "rows.csv", index=False
    )
    assert main(["apply", "model.npz", "rows.csv", "--out", "whole.csv"]) == 0
    monkeypatch.setattr(rows_command, "_LARGE_FILE", 0)
    assert main(["apply", "model.npz", "rows.csv", "--out", "blocks.csv"]) == 0
    pd.testing.assert_frame_equal(pd.read_csv("blocks.csv"), pd.read_csv("whole.csv"))


def test_eight_bit_floats_are_refused_in_words(tmp_path):
    header = json.dumps({"e": {"dtype": "F8_E4M3", "shape": [8, 4], "data_offsets": [0, 32]}})
    (path := tmp_path / "t.safetensors").write_bytes(
        len(header).to_bytes(8, "little") + header.encode() + bytes(32)
    )
    with pytest.raises(FileError, match="F8_E4M3"):
        kh.read_table(path)
