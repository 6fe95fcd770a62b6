import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from truth import RCase, dataset

import karhunen as kh
from karhunen._cli.main import main

CASE = RCase("cancor")
X, Y = (CASE.table[CASE.params[name]] for name in ("x_columns", "y_columns"))
GLASS = dataset("fgl")


@pytest.mark.parametrize("flags", [[], ["--labels", "id"]])
def test_a_second_file_of_numbered_rows_is_matched_by_label(tmp_path, capsys, flags):
    def eigenvalues(command, first, second):
        index = pd.Index(np.arange(len(first)) * 7 + 100, name="id")
        first.set_axis(index).to_csv(x := str(tmp_path / "x.csv"))
        second.set_axis(index)[::-1].to_csv(y := str(tmp_path / "y.csv"))
        assert not main([command, x, "--y", y, "--json", *flags])
        return json.loads(capsys.readouterr().out)["eigenvalues"]

    CASE.check(correlations=np.sqrt(eigenvalues("canonical-correlation", X, Y)))
    expected = kh.analyze(GLASS, kh.LDA(), y="type").eigenvalues["eigenvalue"]
    assert_allclose(eigenvalues("lda", GLASS.drop(columns="type"), GLASS["type"]), expected)


def test_frames_with_a_column_of_labels_are_matched_by_it():
    result = kh.analyze(X.reset_index(), kh.CanonicalCorrelation(), y=Y[::-1].reset_index())
    CASE.check(correlations=result.model.correlations_)


def test_variates_are_paired_by_label_as_in_the_fit():
    u, v = kh.CanonicalCorrelation().fit(X, Y[::-1]).transform(X, Y[::-1])
    CASE.check(correlations=np.diag(u.T @ v) / (len(X) - 1))


@pytest.mark.parametrize("command", ["canonical-correlation", "lda", "rda", "coinertia"])
def test_apply_estimates_blanks_as_the_fit_did(command, tmp_path, capsys):
    table, model, out = (str(tmp_path / name) for name in ("glass.csv", "model.npz", "out.xlsx"))
    GLASS.assign(Ca=GLASS["Ca"][2:]).rename(index="s{}".format).to_csv(table)
    y = "type" if command == "lda" else "RI,Fe"
    assert not main([command, table, "--y", y, "--save", model, "--out", out])
    capsys.readouterr()
    assert not main(["apply", model, table, "--json"])
    printed = json.loads(capsys.readouterr().out)
    scores = pd.DataFrame(printed["data"], columns=printed["columns"])
    fitted = pd.read_excel(out, "row_coordinates", engine="calamine")
    assert_allclose(scores["PC1"], fitted["PC1"], atol=1e-9)
