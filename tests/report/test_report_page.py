"""What the report's file holds."""

import json
import re
from dataclasses import replace
from html import unescape

import numpy as np
import pandas as pd
import pytest
from truth import DATA

import karhunen as kh
from karhunen._cli.main import main
from karhunen._report import pictures
from karhunen._report import report as page_module
from karhunen._report.formatting import labels, number_writer
from karhunen._results.result import Named
from karhunen._tables.names import by_component
from karhunen.errors import FileError, ParameterError


@pytest.fixture
def page_with(lab, tmp_path, monkeypatch):
    """Write the page of any tables. Figures are slow, and have their own tests."""
    monkeypatch.setattr(page_module, "gallery", lambda *_: [])

    def write(tables, **fields):
        result = replace(lab, tables=Named(tables), **fields)
        return kh.report(result, tmp_path / "page.html", with_data=True).read_text("utf-8")

    return write


def block(page, name):
    return re.search(f'<details id="table-{name}".*?</details>', page, re.S)[0]


def cells(page, name):
    rows = re.findall("<tr>(.*?)</tr>", block(page, name))
    return [[unescape(cell) for cell in re.findall("<t[hd][^>]*>(.*?)</t", row)] for row in rows]


def map_data(page):
    return json.loads(re.search('type="application/json">(.*?)</script>', page, re.S)[1])


def test_the_lab_sheet_reads_in_order(lab, lab_file):
    page = lab_file.read_text("utf-8")
    sections = re.findall('<section id="(.*?)"', page)
    assert sections == "findings map attention further figures tables choices methods".split()
    listed = [unescape(item) for item in re.findall("<li>(.*?)</li>", page)]
    assert sorted(listed) == sorted({*lab.findings, *lab.notes})
    assert f"{lab.methods} The analysis was done with karhunen {kh.__version__}." in unescape(page)
    assert page.count('<img src="data:image/') >= page.count("<b>Figure ") >= 4
    opened = re.findall(r'id="table-(\w+)" open', page)
    assert opened == ["eigenvalues", "group_tests", "column_coordinates", "outliers"]
    assert "table-relations" not in page  # It is empty.
    assert cells(page, "eigenvalues")[1] == ["PC1", "4.661", "35.9%", "35.9%"]
    assert cells(page, "outliers")[1][3:] == ["magnesium", "1260", "103.5"]
    assert len(cells(page, "row_coordinates")) == 1 + 178


def test_a_rerun_gives_the_same_bytes(lab, lab_file, tmp_path):
    again = kh.report(lab, str(tmp_path / "again.html"))
    assert again == tmp_path / "again.html"
    assert again.read_bytes() == lab_file.read_bytes()


@pytest.mark.parametrize(
    ("format", "values", "expected"),
    [
        ("aligned", [0.91893, -0.0001, np.nan], ["0.919", "0.000", "–"]),
        ("aligned", [99201.8, 172.54], ["99,202", "173"]),
        ("aligned", [0.00123, 0.00004], ["0.00123", "0.00004"]),
        ("aligned", [3e-9, 0.0], ["3.000e-09", "0"]),
        ("aligned", [1 - 0.5j], ["1.000 - 0.500i"]),
        ("even", [4.66112, 0.0452], ["4.661", "0.045"]),
        ("even", [99201.8, 0.0082], ["99,202", "0.008200"]),
        ("significant", [9.99996, 0.012345678, -np.inf], ["10.00", "0.01235", "-∞"]),
        ("datum", [1260.0, 3.58, 1e9 + 1, 2e-7], ["1260", "3.58", "1,000,000,001", "2e-07"]),
        ("percent", [0.358548, 1.0], ["35.9%", "100.0%"]),
        ("percent", [2.5e-5, 1e-6], ["0.00250%", "0.00010%"]),
        ("p", [1e-40, 0.0496, np.nan], ["< 0.001", "0.050", "–"]),
    ],
)
def test_numbers(format, values, expected):
    assert list(map(number_writer(format, np.array(values)), values)) == expected


def test_a_table_without_a_caption_gets_general_formats(page_with):
    table = pd.DataFrame(
        {
            "chi_square": [67.3512, np.nan],
            "df": pd.array([3, None], "Int64"),
            "p_value": [1e-9, 0.25],
            "passed": [True, False],
        },
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2)], names=["test", "step"]),
    )
    page = page_with({"sphericity_tests": table})
    assert "<summary>Sphericity tests</summary>" in page
    assert cells(page, "sphericity_tests") == [
        ["test / step", "χ²", "df", "P-value", "Passed"],
        ["a / 1", "67.35", "3", "< 0.001", "yes"],
        ["a / 2", "–", "–", "0.250", "no"],
    ]
    assert "map-data" not in page  # No row coordinates, no map.


def test_users_columns_keep_their_names_and_units(page_with):
    page = page_with({"row_plane": pd.DataFrame({"proportion": [0.5], "t2": [2.0]}, ["x"])})
    assert cells(page, "row_plane") == [["Name", "proportion", "t2"], ["x", "0.5000", "2.000"]]


def test_long_and_wide_tables_keep_what_matters(page_with):
    values = np.random.default_rng(0).uniform(0.2, 0.4, (1000, 30))
    values[700, 1], values[800, 2] = -0.9, 1e-5
    table = by_component(values, range(1000))
    alarms = pd.DataFrame({"t2": values[:, 0], "spe_alarm": np.arange(1000) == 900})
    tables = {"column_coordinates": table, "column_p_value": table.abs(), "diagnostics": alarms}
    page = page_with(tables)
    assert cells(page, "column_coordinates")[2][0] == "700"
    assert cells(page, "column_p_value")[3][0] == "800"
    assert cells(page, "diagnostics")[1][0] == "900"
    assert np.shape(cells(page, "column_coordinates")) == (21, 11)
    for words in ("20 of 1,000 rows", "10 of 30 columns", "--out"):
        assert words in block(page, "column_coordinates")


def test_rotated_components_are_shown_beside_the_eigenvalues(lab, page_with):
    tables = {"eigenvalues": lab.eigenvalues, "components": lab.eigenvalues.head(2)}
    assert "table-components" not in page_with(tables)
    assert "table-components" in page_with(tables | {"components": lab.eigenvalues.head(2) * 0.9})


def test_a_sampled_map_keeps_flagged_rows_with_their_own_values(page_with):
    n = 100_000
    rows = by_component(np.c_[np.arange(n), np.ones(n)], range(n))
    groups = pd.DataFrame({"parity": pd.Categorical(np.arange(n) % 2)})
    tables = {"row_coordinates": rows, "groups": groups, "outliers": rows.iloc[[99_999, 5, 70]]}
    page = page_with(tables)
    data = map_data(page)
    shown = np.array(data["labels"], int)
    assert shown[data["flagged"]].tolist() == [5, 70, 99_999]
    assert data["axes"][0]["values"] == shown.tolist()
    parity = data["colourings"][0]
    assert np.take(parity["byColour"]["places"], parity["codes"]).tolist() == (shown % 2).tolist()
    assert abs(shown.mean() - n / 2) < n / 100
    assert "20,000 of 100,000 rows: every flagged one" in page
    assert page_with(tables) == page

    page = page_with(tables | {"outliers": rows.iloc[::-2]})
    assert "the 10,000 worst of the 50,000 flagged" in page
    assert set(map(str, range(80_001, n, 2))) <= set(map_data(page)["labels"])


def test_complex_scores_give_two_axes_each(page_with):
    data = map_data(page_with({"row_coordinates": by_component(np.array([[1 + 2j]]), ["a"])}))
    assert [(axis["name"], axis["values"]) for axis in data["axes"]] == [
        ("PC1, real part", [1]),
        ("PC1, imaginary part", [2]),
    ]


def test_the_worst_labels_leave_room_for_figures(page_with):
    names = [f"{'<&' * 150}{j}" for j in range(6000)]
    rows = by_component(np.random.default_rng(0).normal(size=(6000, 12)), names)
    text = pd.DataFrame(dict.fromkeys(names[:12], names), names)
    tables = {f"table_{j}": text.head(200) for j in range(20)}
    tables |= {"row_coordinates": rows, "supplementary_row_coordinates": rows, "groups": text}
    lines = tuple(f'In row "{"<" * 100_000}", cell {j} is odd.' for j in range(100))
    page = page_with(tables, findings=lines, notes=(*lines, "&" * 10**7), methods="<" * 10**7)
    assert len(page.encode()) < 5_000_000
    assert "cell 3 is odd." in page
    assert len(set(map_data(page)["labels"])) > 100


def test_figures_keep_to_their_room(lab, monkeypatch):
    exhibits = [x for x in page_module.gallery(lab) if x.name == "scree-plot"]
    best = pictures.pictures(exhibits, 10**7)[0].narrow
    assert best.source.startswith("data:image/svg+xml")
    monkeypatch.setattr(pictures, "_LARGEST_SVG", 0)
    sharp = pictures.pictures(exhibits, 10**7)[0].narrow.source
    assert sharp.startswith("data:image/png")
    assert 0 < len(pictures.pictures(exhibits, len(sharp))[0].narrow.source) < len(sharp)


def test_mistakes_are_named_and_nothing_is_lost(lab, tmp_path, monkeypatch):
    with pytest.raises(ParameterError, match=r"kh\.analyze"):
        kh.report(lab.model, tmp_path / "a.html")
    with pytest.raises(ParameterError, match="print the page"):
        kh.report(lab, tmp_path / "a.pdf")
    with pytest.raises(FileError, match="no folder"):
        kh.report(lab, tmp_path / "absent" / "a.html")
    (old := tmp_path / "old.html").write_text("kept")
    monkeypatch.setattr(page_module, "gallery", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        kh.report(lab, old)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]


def test_long_names_that_differ_in_the_middle_stay_apart():
    names = [f"{'a' * 90} {word} {'z' * 90}" for word in ("north", "south")]
    assert [("north" in x, len(x) <= 28) for x in labels(names, 28)] == [
        (True, True),
        (False, True),
    ]


def test_a_commands_report_names_the_file_and_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my wines.csv").write_bytes((DATA / "lab_sheet.csv").read_bytes())
    assert main(["pca", "my wines.csv", "-k", "2", "--report", "r.html"]) == 0
    page = unescape((tmp_path / "r.html").read_text("utf-8"))
    assert "<title>my wines.csv</title>" in page
    assert 'karhunen pca "my wines.csv" -k 2 --report r.html</pre>' in page


def test_a_report_from_python_names_the_file_that_was_read(lab, tmp_path):
    assert "<title>lab_sheet.csv</title>" in kh.report(lab, tmp_path / "a.html").read_text("utf-8")


def test_dates_are_written_without_a_time_of_day(tmp_path):
    days = pd.date_range("2026-03-01", periods=30)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 4)), days, list("abcd"))
    table.iloc[7, 0] = 40
    page = kh.report(kh.analyze(table, kh.PCA(2)), tmp_path / "a.html").read_text("utf-8")
    assert "2026-03-08" in page
    assert "00:00:00" not in page


@pytest.mark.parametrize("kind", [kh.PCA, kh.FactorAnalysis])
@pytest.mark.parametrize("rotation", ["varimax", "promax"])
def test_the_methods_name_the_rotation(kind, rotation):
    table = kh.read_table(DATA / "lab_sheet.csv")
    assert rotation in kh.analyze(table, kind(3, rotation=rotation)).methods
