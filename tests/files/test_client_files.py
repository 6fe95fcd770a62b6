"""Files as clients send them, from the command line."""

import datetime
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose
from sheets import AGREEMENT, answers, in_words, measurements, spectrum
from truth import dataset

import karhunen as kh
from karhunen.errors import DataError, FileError, KarhunenWarning, ParameterError

CLEAN, ITEMS = measurements(), answers()
WHOLE = (CLEAN * 10).round().astype(int)


@pytest.fixture
def pca(run):
    """Analyse a frame, some text or a file, and check that it gives the clean table's numbers."""

    def command(sheet, clean, *flags):
        if not isinstance(path := sheet, Path):
            text = sheet if isinstance(sheet, str) else sheet.to_csv(index=False)
            (path := Path("sheet.csv")).write_text(text, "utf-8", newline="")
        result = json.loads(run("pca", path, *flags, "--json").out)
        assert_allclose(result["eigenvalues"], spectrum(clean), 1e-9, 1e-12)
        return "\n".join(result["notes"])

    return command


def test_the_flag_in_a_note_reverses_it(pca):
    sheet = CLEAN.assign(Class=np.repeat([1, 2, 3], 20))
    assert '"Class" (--numeric "Class")' in pca(sheet, CLEAN)
    assert "Class" not in pca(sheet, sheet, "--numeric", "Class")


@pytest.mark.parametrize("place", [0, 17, 60])
@pytest.mark.parametrize("label", ["Ruritania", "TOTAL"])
def test_a_total_in_any_row_is_left_out(pca, place, label):
    rows = WHOLE.rename(index="district {}".format)
    sheet = pd.concat([rows[:place], rows.sum().to_frame(label).T, rows[place:]])
    assert f'row {place + 2}, starting "{label}"' in pca(sheet.reset_index(), WHOLE)
    pca(sheet.reset_index(), sheet, "--keep-rows", place + 2)


@pytest.mark.parametrize("label", ["{} total", "{}"])
@pytest.mark.parametrize("step", [1, -1])
def test_subtotals_are_left_out(pca, label, step):
    rows, parts = WHOLE.rename(index="district {}".format), []
    for region, start in zip("NSEW", range(0, 60, 15), strict=True):
        parts += [own := rows[start : start + 15], own.sum().to_frame(label.format(region)).T]
    pca(pd.concat([*parts, rows.sum().to_frame("Country").T])[::step].reset_index(), WHOLE)


def test_a_total_below_numbered_samples_is_left_out(pca):
    text = WHOLE.rename_axis("sample").to_csv() + "Total," + ",".join(map(str, WHOLE.sum()))
    pca(text, WHOLE)


def test_a_row_that_is_merely_large_stays(pca):
    sheet = WHOLE.copy()
    sheet.iloc[0] *= [9, 12, 7, 15, 10]
    pca(sheet, sheet)


def test_a_code_for_missing_may_be_limited_to_some_columns(tmp_path):
    sheet = ITEMS.assign(pulse=99, note="n.d.").astype({"Q5": object})
    sheet.loc[:2, ["Q1", "Q2", "Q3"]], sheet.loc[0, "Q5"] = 99, "n.d."
    sheet.to_csv(path := tmp_path / "sheet.csv", index=False)
    for na in (["Q1:Q2=99", "Q5=n.d."], {"Q1,Q2": 99, "Q[5]": ["n.d."]}):
        blanks = kh.read_table(path, na=na).isna().sum()
        assert blanks[blanks > 0].to_dict() == {"Q1": 3, "Q2": 3, "Q5": 1}
        assert list(np.isnan(kh.scan(path, na=na).collect().values).sum(axis=0)) == list(
            blanks[:-1]
        )
    with pytest.raises(ParameterError, match='There is no column "Q9"'):
        kh.read_table(path, na="Q9=99")


@pytest.mark.parametrize(
    ("sep", "decimal", "end"),
    [(",", ".", ";;"), (",", ".", ";"), (";", ",", ",,"), ("\t", ".", ",")],
)
def test_stray_separators_at_line_ends_are_ignored(pca, sep, decimal, end):
    pca(CLEAN.to_csv(index=False, sep=sep, decimal=decimal, lineterminator=f"{end}\r\n"), CLEAN)


def test_spaces_mixed_with_tabs_separate_cells(pca):
    rows = list(enumerate(CLEAN.to_numpy().tolist()))
    pca(
        "".join("".join(f"{x:<9}" for x in row) + f'\t"plant {i} east"\n' for i, row in rows), CLEAN
    )
    pca("".join(("\t" * (1 + (i == 7))).join(map(str, row)) + "\n" for i, row in rows), CLEAN)


def survey_export(items, header_rows):
    rng, n = np.random.default_rng(2), len(items)
    added = {
        "StartDate": pd.date_range("2031-03-01 09:00", periods=n, freq="37min"),
        "Status": 0,
        "Progress": rng.choice([100, 100, 85], n),
        "Duration (in seconds)": rng.integers(90, 900, n),
        "ResponseId": [f"R_x{number:04d}k" for number in range(n)],
        "LocationLatitude": rng.uniform(-40, -30, n).round(4),
        "UserLanguage": rng.choice(["EN", "DE"], n),
    }
    sheet = pd.DataFrame(added).join(items)
    questions = [*added, *(f"How far do you agree,\nwith statement {x[1:]}?" for x in items)]
    head = [questions, [json.dumps({"ImportId": name}) for name in sheet]][: header_rows - 1]
    return pd.concat([pd.DataFrame(head, columns=sheet.columns), sheet.astype(object)])


@pytest.mark.parametrize("header_rows", [1, 2, 3])
def test_a_survey_export_gives_only_its_items(pca, header_rows):
    said = pca(sheet := survey_export(ITEMS, header_rows), ITEMS, "--report", "r.html")
    assert 'added by Qualtrics: "Status", "Progress", "Duration (in seconds)"' in said
    is_worded = "How far do you agree, with statement 3?" in Path("r.html").read_text("utf-8")
    assert is_worded == (header_rows > 1)
    sheet.to_excel(path := Path("sheet.xlsx"), index=False)
    pca(path, ITEMS)


def test_the_parts_of_a_matrix_question_name_their_columns(pca):
    head = "Respondent ID,Collector ID,Start Date,IP Address,How do you feel?" + "," * 7
    parts = ",,,," + ",".join(f"I feel {letter}" for letter in "abcdefgh")
    rows = (
        f"{9100 + 3 * i},55,2031-03-01,192.0.2.{i}," + ",".join(map(str, row))
        for i, row in enumerate(ITEMS.to_numpy())
    )
    pca("\n".join([head, parts, *rows]), ITEMS, "--columns", "I feel*")


def test_levels_score_answers_in_words(pca, run):
    words = in_words(ITEMS).assign(Q2=in_words(ITEMS)["Q2"].str.upper(), sex=["f", "m"] * 100)
    flags = "--levels", ", ".join(AGREEMENT)
    pca(survey_export(words, 3), ITEMS, *flags, "-k", 2, "--save", "m.npz")
    scores = json.loads(run("apply", "m.npz", "sheet.csv", "--json").out)["data"]
    assert_allclose(scores, kh.PCA(2, scale=True).fit_transform(ITEMS), atol=1e-9)
    words.loc[5, "Q4"] = "Unsure"
    words.to_csv("words.csv")
    assert '--na "Unsure"' in run("pca", "words.csv", *flags, fails=True).err
    assert "No column" in run("pca", "words.csv", "--levels", "low,high", fails=True).err


def test_spectra_down_the_rows_get_a_hint(pca):
    spectra = dataset("gasoline").iloc[:12, 1::4].rename(index="leaf {}".format)
    sheet = spectra.T.reset_index(drop=True)
    sheet.insert(0, "Wavelength (nm)", 900.0 + 8 * sheet.index)
    assert "pass --transpose" in pca(sheet, spectra.T)


def test_counts_and_their_sample_sheet_take_one_command(run):
    counts = dataset("simulated_counts")
    genes = counts.T.rename_axis("Geneid").reset_index()
    for place, name in enumerate(["Chr", "Start", "End", "Strand", "Length"], 1):
        genes.insert(place, name, "+" if name in ("Chr", "Strand") else 1000 + 7 * genes.index)
    genes.to_csv("counts.tsv", sep="\t", index=False)
    pd.DataFrame({"run": counts.index, "dex": ["no"] * 6 + ["yes"] * 6})[::-1].to_csv("s.csv")
    steps = ["cpm", "log1p", "top:100"]
    flags = "--samples", "s.csv", "--preprocess", ",".join(steps), "--no-scale", "-k", 2
    result = json.loads(run("pca", "counts.tsv", *flags, "--save", "m.npz", "--json").out)
    assert any('"dex" separate on PC1' in line for line in result["findings"]), result
    scores = json.loads(run("apply", "m.npz", "counts.tsv", "--json").out)
    assert scores["index"] == list(counts.index)
    assert_allclose(scores["data"], kh.PCA(2, preprocess=steps).fit_transform(counts), atol=1e-9)
    assert "s.csv" in run("pca", "counts.tsv", *flags, "--save", "s.csv", fails=True).err


@pytest.mark.parametrize("kind", ["sav", "dta"])
def test_labels_and_declared_codes_are_understood(run, kind):
    sheet = ITEMS.astype(float).assign(home=np.tile([1.0, 2, 3, 3], 50))
    sheet.loc[:4, "Q2"], sheet.loc[5:7, "Q3"] = 99 if kind == "sav" else np.nan, 6
    scale = dict(enumerate(AGREEMENT, 1)) | {6: "Don't know"}
    getattr(pyreadstat, f"write_{kind}")(
        sheet.astype({"Q1": int}),
        f"survey.{kind}",
        column_labels={"Q1": "I like <b>parties</b>"},
        variable_value_labels=dict.fromkeys(ITEMS, scale) | {"home": {1: "A", 2: "B", 3: "C"}},
        **({"missing_ranges": {"Q2": [99]}} if kind == "sav" else {}),
    )
    table = kh.read_table(f"survey.{kind}")
    assert_allclose(table[ITEMS.columns], sheet[ITEMS.columns].replace([6, 99], np.nan))
    assert list(table["home"][:4]) == ["A", "B", "C", "C"]
    result = json.loads(
        run("factor-analysis", f"survey.{kind}", "--report", "r.html", "--json").out
    )
    assert result["columns"] == list(ITEMS)
    assert "I like &lt;b&gt;parties&lt;/b&gt; (1 = Strongly" in Path("r.html").read_text("utf-8")
    Path("cut").write_bytes(Path(f"survey.{kind}").read_bytes()[:-3000])
    with pytest.raises(FileError, match="truncated"):
        kh.read_table("cut")


def test_sas_and_older_stata_files_are_read(pca):
    pyreadstat.write_xport(CLEAN, "sheet.xpt")
    CLEAN.to_stata("sheet.dta", write_index=False, version=114)
    for name in ("sheet.xpt", "sheet.dta"):
        pca(Path(name), CLEAN)


R = CLEAN.corr().round(2)
ROWS = R.to_numpy().tolist()


@pytest.mark.parametrize(
    "matrix",
    [
        R,
        np.tril(R),
        R.where(np.triu(np.ones(R.shape, bool), 1)),
        [row[: i + 1] for i, row in enumerate(ROWS)],
        [row[i:] for i, row in enumerate(ROWS)],
        [row[:i] for i, row in enumerate(ROWS)],
    ],
)
def test_a_matrix_is_fitted_whole_or_as_a_triangle(matrix):
    model = kh.PCA(3).fit_matrix(matrix, 60)
    assert_allclose(model.explained_variance_, np.linalg.eigvalsh(R)[:1:-1])
    factors = kh.FactorAnalysis(1).fit_matrix(matrix, n_samples=60)
    assert_allclose(factors.loadings_, kh.FactorAnalysis(1, n_samples=60).fit(R).loadings_)


@pytest.mark.parametrize("options", [{}, {"scale": True, "rotation": "varimax"}, {"ddof": 0}])
def test_a_covariance_matrix_gives_the_model_of_its_rows(options):
    rows, matrix = kh.PCA(2, **options).fit(CLEAN), CLEAN.cov(ddof=options.get("ddof", 1))
    model = kh.PCA(2, **options).fit_matrix(matrix, 60)
    for name in ("loadings_", "singular_values_", "explained_variance_ratio_", "n_samples_"):
        assert_allclose(getattr(model, name), getattr(rows, name), atol=1e-9)
    result, expected = kh.analyze(matrix, model, n_samples=60), kh.analyze(CLEAN, rows)
    assert_allclose(result.columns.p_value, expected.columns.p_value)
    assert result.n_rows == 60
    assert not result.rows
    with pytest.raises(ParameterError, match="knows no means"):
        model.transform(CLEAN.to_numpy())


def test_a_matrix_that_no_rows_could_give_says_so():
    with pytest.warns(KarhunenWarning, match="eigenvalue of -0.0"):
        kh.PCA().fit_matrix([[1], [0.9, 1], [0.9, 0.6, 1]], 50)
    with pytest.raises(DataError, match="lost minus sign"):
        kh.PCA().fit_matrix([[1], [0.9, 1], [0.9, -0.6, 1]], 50)


def printed(sep, header, label, cells):
    lines = (sep.join([*label(i), *cells(i, row)]) for i, row in enumerate(ROWS))
    return "\n".join([*([sep.join(header)] if header else []), *lines]) + "\n"


def name(i):
    return [R.index[i]]


@pytest.mark.parametrize(
    "text",
    [
        R.to_csv(),
        R.to_csv(index=False),
        R.where(np.tril(np.ones(R.shape, bool))).to_csv(sep=";", decimal=","),
        R.where(np.triu(np.ones(R.shape, bool))).to_csv(),
        R.where(np.triu(np.ones(R.shape, bool), 1)).to_csv(header=False),
        printed(" ", [], lambda i: [], lambda i, row: map(str, row[: i + 1])),
        printed(" ", [], lambda i: [], lambda i, row: map(str, row[i:])),
        printed("  ", list(R), name, lambda i, row: map(str, row[: i + 1])),
        printed(",", ["", *R.index[:-1]], name, lambda i, row: map(str, row[:i])),
        printed(
            "\t",
            ["Variable", "M", "SD", *"12345"],
            lambda i: [f"{i + 1}. {R.index[i]}", "3.1", "0.8"],
            lambda i, row: [
                *(f"{x:.2f}**".replace("0.", ".").replace("-", "−") for x in row[:i]),
                "—",
            ],
        )
        + "Note. ** p < .01\n",
    ],
)
def test_a_printed_matrix_is_read(run, text):
    Path("R.txt").write_text(text, "utf-8")
    for command in ("factor-analysis", "pca"):
        result = json.loads(run(command, "R.txt", "--matrix", 60, "--json").out)
        assert_allclose(result["eigenvalues"], np.linalg.eigvalsh(R)[::-1])
        assert result["n_rows"] == 60
        assert result["columns"] == (list(R) if "mass" in text else [f"V{j}" for j in range(1, 6)])


def test_a_matrix_in_a_workbook_gets_a_report(run):
    R.where(np.tril(np.ones(R.shape, bool))).to_excel("R.xlsx")
    run("pca", "R.xlsx", "--matrix", 60, "--report", "r.html", "--out", "tables", "--save", "m.npz")
    assert_allclose(kh.load("m.npz").explained_variance_, np.linalg.eigvalsh(R)[:2:-1])
    CLEAN.to_csv("rows.csv")
    assert "leave out --matrix" in run("pca", "rows.csv", "--matrix", 60, fails=True).err


def test_an_open_ended_date_is_a_date(tmp_path):
    ends = [datetime.date(2020, 5, 1), None, datetime.date(9999, 12, 31)]
    table = pd.DataFrame({"a": [1.0, 2, 3], "ended": ends})
    pytest.importorskip("pyreadstat").write_sav(table, str(path := tmp_path / "t.sav"))
    assert list(map(str, kh.read_table(path)["ended"].dt.date)) == [
        "2020-05-01",
        "NaT",
        "9999-12-31",
    ]


def test_a_matrix_is_not_analysed_as_rows_unasked(run):
    pd.DataFrame(np.corrcoef(np.random.default_rng(0).normal(size=(6, 30)))).add_prefix("x").to_csv(
        "R.csv", index=False
    )
    assert "with --matrix" in run("pca", "R.csv", fails=True).err
    assert "6 rows and 6 columns" in run("pca", "R.csv", "--columns", "*").out
