"""By default a report holds results only."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from truth import correlated

import karhunen as kh

RNG = np.random.default_rng(0)
NUMBERS = pd.DataFrame(correlated(0, 60, 6) + 100, columns=list("abcdef")).round(3)
PATIENTS = NUMBERS.assign(
    ward=np.where(NUMBERS["a"] > NUMBERS["a"].median(), "Eastwing", "Westwing"),
    diagnosis=np.tile(["Asthma", "Gout", "gout"], 20),
).rename("p{}".format)


@pytest.fixture
def page(tmp_path, monkeypatch):
    """Return a report's text. Its figures are drawn, and their words are added to it."""
    from matplotlib.text import Text

    def words(exhibits, _):
        drawn[:] = [x.get_text() for each in exhibits for x in each.render()[0].findobj(Text)]
        return []

    drawn = []
    monkeypatch.setattr("karhunen._report.report.pictures", words)
    return lambda result, **how: (
        kh.report(result, tmp_path / "r.html", **how).read_text("utf-8") + " ".join(drawn)
    )


def data(page, name):
    return json.loads(re.search(f'id="{name}-data"[^>]*>(.*?)</script>', page)[1])


def test_no_cells_and_only_the_kept_axes(page):
    result = kh.analyze(
        PATIENTS, kh.PCA(2, scale=True), supplementary="f", weights=np.arange(60) % 3 + 1
    )
    plain, whole = page(result), page(result, with_data=True)
    assert "results only. Of each row it has the name, place on 2 axes" in plain
    assert "This file holds data" in whole
    assert [len(data(x, "map")["axes"]) for x in (plain, whole)] == [2, 5]
    assert "cells" not in data(plain, "reason")
    assert data(whole, "reason")["cells"]["observed"]
    for name in ("supplementary_values", "row_weights"):
        assert (name in data(plain, "table"), name in data(whole, "table")) == (False, True)
    assert str(PATIENTS["f"].iloc[7]) not in plain
    assert str(PATIENTS["f"].iloc[7]) in page(result, color="f")


@pytest.mark.parametrize("model", [kh.PCA(2, scale=True), kh.PCoA(2), kh.RobustPCA(2), kh.CA(2)])
def test_rows_carry_only_the_groupings_asked_for_or_found(page, model):
    result = kh.analyze(PATIENTS, model)
    plain = page(result)
    assert not re.search("Asthma|[Gg]out", plain)
    assert ("Eastwing" in plain) == any(
        "Eastwing" in line or 'dimensions, "ward"' in line for line in result.findings
    )
    for told in (page(result, color="diagnosis"), page(result, with_data=True)):
        assert "Asthma" in told
    assert "Asthma" in page(kh.analyze(PATIENTS, model, supplementary="diag*"))


def test_active_categories_and_responses_are_not_given_row_by_row(page):
    for result in (
        kh.analyze(PATIENTS[["a", "b", "diagnosis"]], kh.FAMD(2)),
        kh.analyze(NUMBERS, kh.PLS(2), y="f"),
    ):
        assert data(plain := page(result), "map")["colourings"] == []
        assert "observed" not in data(plain, "table")


def test_pursuit_does_not_give_the_two_parts_that_add_up_to_the_table(page):
    result = kh.analyze(NUMBERS, kh.PrincipalComponentPursuit(scale=True))
    tables = data(page(result), "table")
    assert not {"low_rank", "sparse", "sparse_scaled"} & set(tables)
    assert len(tables["corrupted_cells"]["columns"][0]["cells"]) == 5


def test_it_says_when_the_axes_are_the_table(page):
    assert "the table can be worked out" in page(kh.analyze(NUMBERS, kh.PCA(6)))


@pytest.mark.parametrize("flags", [[], ["--with-data"]])
def test_no_folder_is_named(run, tmp_path, flags, page):
    (folder := tmp_path / "client_merger").mkdir()
    PATIENTS.to_csv(folder / "rows.csv", index_label="name")
    PATIENTS[["ward"]].to_csv(folder / "sheet.csv", index_label="name")
    outputs = [f"--report={folder}/r.html", "--out", "client_merger/client_tables/", *flags]
    run("pca", folder / "rows.csv", "--samples", "./client_merger/sheet.csv", *outputs)
    text = (folder / "r.html").read_text("utf-8")
    assert "karhunen pca rows.csv --samples sheet.csv --report=r.html --out FOLDER" in text
    Path("client_parts").mkdir()
    PATIENTS.to_csv("client_parts/rows.csv")
    run("pca", "client_parts", "--report", "r.html", *flags)
    assert "client_" not in text + Path("r.html").read_text("utf-8")


def test_skipped_lines_and_listed_weights_are_not_quoted(page, tmp_path):
    text = f"Exported from C:\\Users\\me\n\n{NUMBERS.to_csv(index=False)}Row 3 has gout\n"
    (tmp_path / "t.csv").write_text(text)
    result = kh.analyze(
        kh.read_table(tmp_path / "t.csv"), weights=[17, 23, 19] * 20, weight_kind="repeats"
    )
    assert all(word in " ".join(result.notes) for word in ("Users", "gout"))
    assert not re.search("Users|gout|17, 23, 19", plain := page(result))
    assert "Skipped row 1 above the table (header=)" in plain


def test_a_monitor_does_not_list_the_dates_of_named_rows(page):
    table = NUMBERS.rename("p{}".format).assign(born=pd.date_range("1937-01-10", periods=60))
    result = kh.analyze(table, kh.PCAMonitor(2))
    assert ("1937-01-23" in page(result), "1937-01-23" in page(result, with_data=True)) == (
        False,
        True,
    )


@pytest.mark.parametrize(
    ("model", "roles", "words"),
    [
        (kh.CA(5), {}, "so the table can be worked out"),
        (kh.CA(2), {}, "other cells are not in it"),
        (kh.PrincipalComponentPursuit(), {}, "other cells are not in it"),
        (kh.PLS(2), {"y": "f"}, "responses, or its cells in the second table, can be worked out"),
    ],
)
def test_the_top_says_what_can_be_worked_out(page, model, roles, words):
    assert words in page(kh.analyze(NUMBERS, model, **roles))
