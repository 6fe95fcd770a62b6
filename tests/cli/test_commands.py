import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from truth import DATA, REFERENCE, RCase, dataset

import karhunen as kh

ARRESTS, SHEET = REFERENCE / "data" / "usarrests.csv", DATA / "lab_sheet.csv"


def table_in(text):
    return pd.read_csv(io.StringIO(text), index_col=0)


def test_prints_rs_variances_and_axes(run):
    printed = run("pca", ARRESTS, "--tables")
    for figure in ("2.4802", "0.9898", "0.3566", "0.1734", "0.5359", "0.5832", "0.8728"):
        assert figure in printed.out
    assert "standardised" in printed.err


@pytest.mark.parametrize(
    ("case", "flags"), [("pca_correlation", ()), ("pca_covariance", ("--no-scale",))]
)
def test_json(run, case, flags):
    printed = json.loads(run("pca", ARRESTS, "--json", *flags).out)
    RCase(case).check(sdev=np.sqrt(printed["eigenvalues"]))
    assert (printed["n_rows"], printed["columns"]) == (50, list(dataset("usarrests")))
    assert any("standardised" in note for note in printed["notes"])


@pytest.mark.parametrize(("text", "count"), [("3", 3), ("0.9", 3), ("80%", 2), ("1", 1)])
def test_a_count_or_a_share(run, text, count):
    assert json.loads(run("pca", ARRESTS, "-k", text, "--json").out)["n_components"] == count


def test_roles(run):
    r = RCase("pca_supplementary")
    roles = "--supplementary", "Rank,Points", "--supplementary-rows", ",".join(r.params["sup_rows"])
    run("pca", REFERENCE / "data" / "decathlon.csv", "-k", 5, "--ddof", 0, *roles, "--out", "out")
    r.check(sup_row_coord=pd.read_csv("out/supplementary_row_coordinates.csv", index_col=0))


def test_a_name_with_a_comma(run):
    dataset("usarrests").rename(columns={"Rape": "a, b"}).to_csv("x.csv")
    assert len(json.loads(run("pca", "x.csv", "--exclude", "a, b", "--json").out)["columns"]) == 3


@pytest.mark.parametrize("name", ["usarrests", "gasoline"])
def test_transpose(run, name):
    table = dataset(name).drop(columns="octane", errors="ignore")
    table = table.rename(columns=lambda text: text.removesuffix(" nm"), index="s{}".format)
    table.T.rename_axis("variable").to_csv("turned.csv")
    printed = json.loads(run("pca", "turned.csv", "--transpose", "--json").out)
    assert printed["columns"] == list(table)
    assert_allclose(printed["eigenvalues"], kh.analyze(table).eigenvalues["eigenvalue"])


def test_apply_matches_columns_and_keeps_every_row(run):
    run("pca", SHEET, "--save", "model.npz")
    sheet = kh.read_table(SHEET)
    new = sheet.iloc[:5, ::-1].copy()
    new.iloc[2, :13] = np.nan
    new.to_csv("new.csv", index=False)
    scores = table_in(run("apply", "model.npz", "new.csv").out)
    assert list(scores.index) == list(sheet["sample"][:5])
    assert_allclose(scores.dropna(), kh.analyze(sheet).rows.coordinates.iloc[[0, 1, 3, 4]])
    new.drop(columns="ash").to_csv("new.csv", index=False)
    assert '"ash"' in run("apply", "model.npz", "new.csv", fails=True).err


def test_a_saved_monitor_names_the_cause_of_an_alarm(run):
    sheet = kh.read_table(SHEET)
    sheet.drop(20).to_csv("good.csv", index=False)
    sheet.iloc[19:21].to_csv("new.csv", index=False)
    assert "magnesium" in run("monitor", "good.csv", "--check", "new.csv", "--save", "m.npz").out
    checked = table_in(run("apply", "m.npz", "new.csv").out)
    assert list(checked["spe_alarm"]) == [False, True]
    assert checked.loc["S020", "column"] == "magnesium"


def test_a_response_in_a_second_file_is_matched_by_label(run):
    swiss = dataset("swiss")
    swiss.drop(columns="Fertility").to_csv("x.csv")
    swiss["Fertility"][::-1].to_csv("y.csv")
    run("pcr", "x.csv", "--y", "y.csv", "-k", 3, "--save", "m.npz")
    expected = kh.PCR(3, scale=True).fit(swiss.iloc[:, 1:], swiss["Fertility"]).predict(swiss)
    assert_allclose(table_in(run("apply", "m.npz", "x.csv").out)["Fertility"], expected)


@pytest.mark.parametrize("out", ["filled.csv", "filled.xlsx", "filled.parquet"])
def test_impute_changes_only_the_blanks(run, out):
    assert "12 missing cells were estimated" in run("impute", SHEET, "--out", out).err
    sheet, filled = kh.read_table(SHEET), kh.read_table(out)
    assert not filled.isna().any(axis=None)
    pd.testing.assert_frame_equal(filled.mask(sheet.isna()), sheet, check_dtype=False)


def test_demo_writes_a_report(run):
    assert "4.7059" in run("demo").out
    assert "cultivar" in Path("karhunen-demo.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("pca", "absent.csv"), "absent.csv"),
        (("pca", ARRESTS, "-k", "2.6"), "share of the variance"),
        (("pca", ARRESTS, "-k", "9"), "at most 4"),
        (("pca", ARRESTS, "--ddof", "0.9"), "whole number"),
        (("pca", ARRESTS, "--exclude", "murder"), 'Did you mean "Murder"'),
        (("pca", ARRESTS, "--reprot", "x"), "--report"),
        (("pca", ARRESTS, "--report", "no/report.html"), "no folder no"),
        (("pca", ARRESTS, "--report", "a.html", "--save", "a.html"), "Two outputs"),
        (("pcr", ARRESTS), "--y"),
        (("apply", ARRESTS, ARRESTS), "not a karhunen model"),
        (("impute", ARRESTS, "--out", "x.doc"), ".csv or .xlsx"),
        (("cpa", ARRESTS), "cpa"),
    ],
)
def test_a_mistake_gets_one_line(run, arguments, message):
    printed = run(*arguments, fails=True)
    assert message in printed.err
    assert (printed.out, printed.err.count("\n"), list(Path().iterdir())) == ("", 1, [])


@pytest.mark.parametrize(
    "arguments",
    [
        ("pca", "axes.csv", "--save", "./axes.csv"),
        ("pca", "axes.csv", "--save", "link.npz"),
        ("pca", "axes.csv", "--out", "."),
        ("impute", "axes.csv", "--out", "axes.csv"),
        ("reduce", ".", "axes.csv", "-k", 2),
    ],
)
def test_an_input_is_never_written_over(run, arguments):
    shutil.copy(ARRESTS, "axes.csv")
    Path("link.npz").symlink_to("axes.csv")
    assert "is an input" in run(*arguments, fails=True).err
    assert Path("axes.csv").read_bytes() == ARRESTS.read_bytes()


def test_labels_stay_text_in_the_terminal(run):
    names = {"Murder": "[red]x[/red]", "Rape": "\x1b[2Jgone"}
    dataset("usarrests").rename(columns=names, index={"Utah": "\x1b]0;title\x07"}).to_csv("x.csv")
    outputs = [run("pca", "x.csv", "--save", "m.npz"), run("apply", "m.npz", "x.csv")]
    outputs += [run("impute", "x.csv"), run("pca", "x.csv", "--exclude", "gone", fails=True)]
    assert not any("\x1b" in each.out + each.err for each in outputs)
    assert "[red]x[/red]" in outputs[0].out


def test_standard_input():
    command = [sys.executable, "-m", "karhunen", "pca", "-", "--na", "-", "--json"]
    done = subprocess.run(command, input=ARRESTS.read_bytes(), capture_output=True, check=True)
    assert json.loads(done.stdout)["n_rows"] == 50


def test_help_and_version_import_nothing_heavy():
    script = (
        "import sys; from karhunen._cli.main import COMMANDS, main\n"
        "for words in ['--version', '-h', 'reduce -h', *(f'{m} --help' for m in COMMANDS)]:\n"
        "    assert main(words.split()) == 0\n"
        "assert not {'sklearn', 'pandas', 'numpy'} & set(sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-X", "utf8", "-c", script],
        capture_output=True,
        encoding="utf-8",
        check=True,
    )
    assert kh.__version__ in done.stdout


def test_a_second_file_is_matched_by_a_column_of_numbers(run):
    X = dataset("usarrests")
    X.assign(id=range(1, 51)).to_csv("x.csv", index=False)
    y = pd.DataFrame({"id": range(1, 51), "y": X @ np.arange(4.0)})[::-1]
    y.assign(spare=np.cos(y["id"])).to_csv("y.csv", index=False)
    command = ("pcr", "x.csv", "--y", "y.csv", "--y-columns", "y", "-k", 4)
    for labels in [(), ("--labels", "id")]:
        assert 'matched by its column "id"' in run(*command, *labels, "--save", "m.npz").err
        assert_allclose(kh.load("m.npz").coef_.ravel(), np.arange(4), atol=1e-9)
    y.assign(id=y["id"] + 1).to_csv("y.csv", index=False)
    assert 'lacks "1"' in run(*command, fails=True).err


@pytest.mark.parametrize(
    "command",
    [
        ("pca", ARRESTS, "--out", "t.xlsx", "--save", "last.npz"),
        ("reduce", ARRESTS, "r.npy", "-k", 2, "--save", "last.npz"),
        ("impute", SHEET, "--out", "last.csv"),
    ],
)
def test_files_are_written_although_nobody_reads_the_notes(run, monkeypatch, command):
    class Closed(io.StringIO):
        def write(self, text):
            raise BrokenPipeError

    with monkeypatch.context() as patch, Path("printed").open("w") as printed:
        patch.setattr(sys, "stderr", Closed())
        patch.setattr(sys, "stdout", printed)
        run(*command, fails=True)
    assert Path(command[-1]).exists()


def test_messages_speak_of_what_the_command_does(run):
    assert "axes" not in run("impute", SHEET).err
    assert "the cell is blank" in run("reduce", SHEET, "r.npy", "-k", 2, fails=True).err


def test_apply_takes_a_model_whose_columns_have_numbers_or_no_names(run):
    X = dataset("usarrests").set_axis([2001, 2002, 2003, 2004], axis=1)
    scores = kh.PCA(2).fit_transform(X)
    kh.save(kh.PCA(2).fit(X), "years.npz")
    X.iloc[:, ::-1].to_csv("years.csv")
    assert_allclose(table_in(run("apply", "years.npz", "years.csv").out), scores)
    kh.save(kh.PCA(2).fit(X.to_numpy()), "bare.npz")
    X.assign(id=range(101, 151)).to_csv("ids.csv", index=False)
    assert_allclose(table_in(run("apply", "bare.npz", "ids.csv", "--labels", "id").out), scores)


def test_apply_labels_rows_by_their_times(run):
    table = dataset("usarrests").set_index(pd.date_range("2024-01-01", periods=50, name="day"))
    table.to_csv("log.csv")
    run("monitor", "log.csv", "--save", "m.npz")
    assert table_in(run("apply", "m.npz", "log.csv").out).index[1] == "2024-01-02"
