"""Labelled arrays in, and tables, figures and commands out."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from planted_arrays import noisy, polyadic
from scipy import sparse

import karhunen as kh
from karhunen._cli.main import main
from karhunen._drawing.canvas import blank_figure
from karhunen._files.numpy_files import read_tensor
from karhunen.errors import DataError, FileError, ParameterError

X = noisy(polyadic((6, 5, 4), 2)[0], 0.05)
LABELS = {"sample": list("abcdef"), "nm": np.linspace(400, 300, 5), "assay": ["$x$", *"qrs"]}
ARRAY = xr.DataArray(X, LABELS).assign_coords(site=("sample", list("NNNSSS")))
SERIES = ARRAY.to_series()


@pytest.fixture(scope="module")
def result():
    return kh.analyze(ARRAY, kh.PARAFAC(2, center="sample", n_init=2))


def test_tables_carry_the_labels(result):
    for mode, (name, labels) in enumerate(LABELS.items()):
        table = result.tables[f"mode_{mode}_factors"]
        assert (table.index.name, table.index.tolist()) == (name, list(labels))
        assert_allclose(table, result.model.factors_[mode])
    left = np.sum((X - result.model.reconstruct()) ** 2, axis=(1, 2))
    assert_allclose(result.tables["row_fit"]["spe"], left)
    assert result.statistics["explained_variance_ratio"] == pytest.approx(
        1 - left.sum() / (6 * X.var(0).sum())
    )
    assert result.tables["groups"]["site"].tolist() == list("NNNSSS")
    assert "The array was centred across sample." in result.notes


def test_new_samples_are_matched_by_name(result, tmp_path):
    model = kh.load(kh.save(result, tmp_path / "model.npz"))
    shuffled = ARRAY.transpose("assay", "sample", "nm").isel(nm=[3, 1, 0, 2, 4])
    for data in (shuffled, SERIES.swaplevel(), list(X), ARRAY.chunk()):
        assert_allclose(model.transform(data), result.rows.coordinates)
    with pytest.raises(DataError, match=r'In assay: .* lacks 1 column .*"s"'):
        model.transform(ARRAY[:, :, :3])
    with pytest.raises(DataError, match='fitted with the mode "nm"'):
        model.transform(ARRAY.rename(nm="wavelength"))
    with pytest.raises(DataError, match="n x 5 x 4 array of samples, not 5 x 4"):
        model.transform(X[0])


def test_absent_and_masked_cells_are_missing(result):
    hidden = np.arange(X.size).reshape(X.shape) == 30
    expected = result.model.transform(np.where(hidden, np.nan, X))
    for data in (SERIES[~hidden.ravel()], np.ma.array(X + 99 * hidden, mask=hidden)):
        assert_allclose(result.model.transform(data), expected)


def test_the_columns_of_a_frame_are_matched():
    frame = pd.DataFrame(X[:, 0], columns=list("wxyz"))
    model = kh.MPCA(2).fit(frame)
    assert_allclose(model.transform(frame.iloc[:, ::-1]), model.transform(frame))


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ([X[0], X[1, :3]], "differ in shape"),
        (X[0, 0], "two or more modes"),
        (X[:, :0], "is empty"),
        (X * 1j, "Complex data"),
        (X.astype(str), "not numbers"),
        (sparse.eye_array(3), "sparse"),
        ("data.npy", "is a path"),
        (ARRAY.to_dataset(name="a"), "Pass one of its variables"),
        (SERIES.iloc[[0, 0]], "two values for"),
        (ARRAY.where(ARRAY.assay != "q"), 'sample "a", nm 400.0, assay "q" is missing'),
    ],
)
def test_data_that_is_refused(data, words):
    with pytest.raises(DataError, match=words):
        kh.MPCA().fit(data)


def test_figures_show_the_model(result):
    ax = kh.plot.mode_factors(result, "nm", ax=blank_figure()[1])
    assert_allclose(
        ax.lines[-1].get_xydata(), np.c_[LABELS["nm"], result.model.factors_[1][:, 1]][::-1]
    )
    ax = kh.plot.mode_factors(result, 2, ax=blank_figure()[1])
    assert not ax.get_xticklabels()[0].get_parse_math()
    with pytest.raises(ParameterError, match="no mode 3"):
        kh.plot.mode_factors(result, 3)
    tucker = kh.analyze(X, kh.Tucker(2, n_init=1))
    bars = kh.plot.core_entries(tucker, ax=blank_figure()[1]).patches
    shares = np.sort(tucker.model.core_**2, axis=None)[::-1] / np.sum(X**2)
    assert_allclose([bar.get_width() for bar in bars], shares)
    mpca = kh.analyze(X, kh.MPCA(2))
    images = kh.plot.eigentensors(mpca, ax=blank_figure()[1]).images
    assert_allclose([image.get_array().ravel() for image in images], mpca.model.components_)
    with pytest.raises(ParameterError, match="vectors, not images"):
        kh.plot.eigentensors(kh.analyze(X[:, 0], kh.MPCA(2)))


def test_vectors_in_a_file_label_the_modes(result, tmp_path, capsys):
    np.savez(path := tmp_path / "a.npz", **LABELS, site=list("NNNSSS"), X=X, blank=X[0])
    assert main(["parafac", str(path), "-k", "2", "--center", "sample", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["eigenvalues"] == pytest.approx(list(result.eigenvalues["eigenvalue"]))
    assert [row[0] for row in printed["tables"]["modes"]["data"]] == list(LABELS)
    assert '"site" groups the samples.' in printed["notes"]
    assert 'Set aside, as they do not clearly label one mode: "blank".' in printed["notes"]


def test_ambiguous_files(tmp_path, capsys):
    path, square = tmp_path / "a.npz", X[:, :4]
    np.savez(path, X=square, down=np.arange(4))
    assert read_tensor(path).names == (None, None, None)
    np.savez(path, X=square, Y=square, down=np.arange(4), across=np.arange(4))
    assert read_tensor(path, "Y").names == (None, "down", "across")
    with pytest.raises(FileError, match='"X" and "Y" have equally many modes'):
        read_tensor(path)
    for flags, words in (
        (["--array", "Z"], 'no array "Z"'),
        (["--transpose"], "Unknown option"),
        (["-k", "two"], "one for each mode"),
    ):
        assert main(["tucker", str(path), *flags])
        assert words in " ".join(capsys.readouterr().err.split())


@pytest.mark.parametrize("command", ["mpca", "tucker", "parafac"])
def test_help_leaves_out_the_flags_for_tables(command, capsys):
    assert main([command, "--help"]) == 0
    text = capsys.readouterr().out
    assert "--array" in text
    assert not [flag for flag in ("--sep", "--transpose", "--weights") if flag in text]
