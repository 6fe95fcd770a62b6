"""A saved model, `--check` and `--test` read new rows as the fit read its own."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import karhunen as kh
from karhunen._cli.commands import apply_impute as commands
from karhunen.errors import DataError, KarhunenWarning

RNG = np.random.default_rng(0)
NAMES = pd.Index([f"r{i}" for i in range(60)], name="name")
CELLS = RNG.normal(size=(60, 3)) * [3, 2, 1] @ RNG.normal(size=(3, 8)) + RNG.normal(
    40, 0.7, (60, 8)
)
X = pd.DataFrame(CELLS, NAMES, list("abcdefgh")).round(3)
HOLED = X.mask(RNG.random(X.shape) < 0.04)
SCALE, DIGITS = ["Never", "Rarely", "Often", "Always"], ["0", "1", "2", "3+"]
LOG = X.set_axis(pd.date_range("2024-03-01 08:00", periods=60, freq="3min", name="time"))


def answers(scale):
    return X.apply(lambda column: pd.qcut(column, 4, labels=scale).astype(str))


def workbook(path):
    with pd.ExcelWriter(path) as book:
        (X * 2).to_excel(book, sheet_name="old")
        X.to_excel(book, sheet_name="new")


def with_units(path, table=X):
    header, *lines = table.to_csv().splitlines()
    Path(path).write_text("\n".join([header, "," + ",".join(["mg"] * table.shape[1]), *lines]))


def in_thousands(path):
    table = (100 * X).astype(int).assign(a=X["a"].map("{:.3f}".format))
    table.to_csv(path)


def listed(path):
    pd.DataFrame({"e": list(CELLS[:, :6]), "size": CELLS[:, 7]}, NAMES).to_parquet(path)


FILES = {
    "plain": ("t.csv", X.to_csv, ""),
    "blanks": ("t.csv", HOLED.to_csv, ""),
    "clear code": ("t.csv", HOLED.fillna(-999).to_csv, ""),
    "code": ("t.csv", HOLED.fillna(0).to_csv, "--na 0"),
    "code in columns": ("t.csv", HOLED.fillna(55).to_csv, "--na a:h=55"),
    "word for missing": ("t.csv", lambda p: HOLED.to_csv(p, na_rep="ND"), "--na a:h=ND"),
    "kept code": ("t.csv", HOLED.fillna(-999).to_csv, "--keep-codes"),
    "decimal": (
        "t.csv",
        lambda p: X.to_csv(p, sep=";", decimal=",", float_format="%.3f"),
        "--decimal ,",
    ),
    "thousands": ("t.csv", in_thousands, "--thousands ."),
    "separator": ("t.csv", lambda p: X.to_csv(p, sep="~"), "--sep ~"),
    "sheet": ("t.xlsx", workbook, "--sheet new"),
    "words": ("t.csv", answers(SCALE).to_csv, f"--levels {','.join(SCALE)}"),
    "digits": ("t.csv", answers(DIGITS).to_csv, f"--levels {','.join(DIGITS)}"),
    "turned": ("t.csv", X.T.rename_axis("name").to_csv, "--transpose"),
    "units": ("t.csv", with_units, "--drop-rows 2"),
    "encoding": (
        "t.csv",
        lambda p: X.add_prefix("ж").to_csv(p, encoding="cp1251"),
        "--encoding cp1251",
    ),
    "twins": ("t.csv", X.rename(columns={"b": "a"}).to_csv, "--rename-duplicates"),
    "parquet": ("t.parquet", HOLED.to_parquet, ""),
    "list column": ("t.parquet", listed, "--vector e"),
}
METHODS = [
    "pca -k 2 --rotation varimax", "pca -k 2 --preprocess log,top:5", "pca -k 2 --preprocess snv",
    "sparse-pca -k 2", "factor-analysis -k 2", "probabilistic-pca -k 2", "robust-pca -k 2",
    "weighted-pca -k 2", "kernel-pca -k 2", "pcoa -k 2", "ca -k 2", "famd -k 2", "dca -k 2",
    "principal-curve", "elastic-map --nodes 4", "pursuit", "rda -k 2 --y g,h --n-permutations 9",
    "canonical-ca -k 2 --y g,h --n-permutations 9", "coinertia -k 2 --y g,h --n-permutations 9",
    "canonical-correlation --y g,h", "mfa -k 2 --group one=a:d --group two=e:h",
    "statis -k 2 --group one=a:d --group two=e:h",
]  # fmt: skip
CASES = [("pca -k 2", kind) for kind in FILES] + [("mca -k 2", "digits")]
CASES += [(method, "clear code") for method in METHODS]
CASES += [(method, "words") for method in METHODS if "--y" not in method]


def fit(run, method, kind):
    file, write, flags = FILES[kind]
    write(file)
    run(*method.split(), file, *flags.split(), "--save", "m.npz", "--out", "tables")
    return file, pd.read_csv("tables/row_coordinates.csv", index_col=0)


def scores(run, file, *flags):
    return pd.read_csv(io.StringIO(run("apply", "m.npz", file, *flags).out), index_col=0)


@pytest.mark.filterwarnings("ignore::karhunen.errors.KarhunenWarning")
@pytest.mark.parametrize(("method", "kind"), CASES)
@pytest.mark.long
def test_the_training_file_gets_the_training_scores_with_no_flag(run, method, kind):
    file, expected = fit(run, method, kind)
    run("apply", "m.npz", file, "--out", "scores.csv")
    found = pd.read_csv("scores.csv", index_col=0)
    assert list(found.index) == list(expected.index)
    assert_allclose(found[expected.columns], expected, atol=1e-3 * expected.abs().max(axis=None))


@pytest.mark.parametrize(
    "kind", [x for x in FILES if FILES[x][0] == "t.csv" and x not in ("turned", "units")]
)
def test_so_does_each_of_its_rows_in_a_file_of_its_own(run, kind):
    file, expected = fit(run, "pca -k 2", kind)
    header, *lines = Path(file).read_bytes().splitlines(keepends=True)
    for row in (0, int(HOLED.isna().any(axis=1).argmax())):
        Path("one.csv").write_bytes(header + lines[row])
        assert_allclose(scores(run, "one.csv"), expected.iloc[[row]], atol=1e-8)


@pytest.mark.parametrize(
    "kind", ["code", "code in columns", "word for missing", "thousands", "units"]
)
def test_and_so_does_a_file_that_is_read_in_blocks(run, kind, monkeypatch):
    file, expected = fit(run, "pca -k 2", kind)
    monkeypatch.setattr(commands, "_LARGE_FILE", 0)
    run("apply", "m.npz", file, "--out", "scores.csv")
    pd.testing.assert_frame_equal(pd.read_csv("scores.csv", index_col=0), expected, atol=1e-8)


def test_in_python_too(tmp_path):
    (coded := HOLED.fillna(0)).to_csv(tmp_path / "t.csv")
    table = kh.read_table(tmp_path / "t.csv", na=0)
    direct = kh.PCA(2, missing="impute").fit(table[list(X)])
    assert_allclose(direct.transform(coded), direct.transform(HOLED))
    assert_allclose(direct.impute(coded), direct.impute(HOLED))
    result = kh.analyze(table, kh.KernelPCA(2, scale=True))
    assert_allclose(result.model.transform(coded.to_numpy()), result.rows.coordinates, atol=1e-8)


def test_a_code_is_forgotten_once_the_units_have_changed(tmp_path):
    HOLED.fillna(0).to_csv(tmp_path / "t.csv")
    moved = kh.read_table(tmp_path / "t.csv", na=0)[list(X)].dropna().sub(X.iloc[0])
    assert (moved == 0).any(axis=None)
    assert_allclose(
        kh.PCA(2).fit(moved).transform(moved), kh.PCA(2).fit_transform(moved.to_numpy())
    )


def test_a_clear_code_that_the_fit_never_met_is_a_blank(run):
    fit(run, "pca -k 2", "plain")
    HOLED.to_csv("blank.csv")
    HOLED.fillna(-999).to_csv("coded.csv")
    with pytest.warns(KarhunenWarning, match="Took -999 for a code"):
        found = kh.load("m.npz").transform(HOLED.fillna(-999))
    assert_allclose(found, scores(run, "blank.csv"))
    assert scores(run, "coded.csv", "--keep-codes").abs().max(axis=None) > 50


def test_what_belongs_to_one_file_reaches_no_other(run):
    _, expected = fit(run, "pca -k 2", "units")
    X.to_csv("new.csv")
    assert_allclose(scores(run, "new.csv"), expected)
    checked = run("monitor", "t.csv", "-k", 2, "--drop-rows", 2, "--check", "new.csv")
    assert "of 60 new rows" in checked.out
    refused = run("monitor", "new.csv", "-k", 2, "--check", "t.csv", fails=True)
    assert "--check-drop-rows 2" in refused.err
    assert (
        "of 60 new rows"
        in run("monitor", "new.csv", "--check", "t.csv", "--check-drop-rows", 2).out
    )


def test_a_second_file_has_its_own_options_and_its_notes_are_shown(run):
    with pd.ExcelWriter("book.xlsx") as book:
        X[list("abcdef")].to_excel(book, sheet_name="spectra")
        X[["g"]][::-1].to_excel(book, sheet_name="assay")
    X.drop(columns="h").to_csv("both.csv", sep=";", decimal=",")
    expected = json.loads(run("pls", "both.csv", "-k", 2, "--y", "g", "--json").out)["tables"]
    for flags in (
        "--y book.xlsx --y-sheet assay",
        "--y g --samples book.xlsx --samples-sheet assay",
    ):
        done = run("pls", "book.xlsx", "--sheet", 1, "-k", 2, *flags.split(), "--json")
        assert_allclose(json.loads(done.out)["tables"]["fit"]["data"], expected["fit"]["data"])
    X.drop(columns="h").to_csv("plain.csv")
    tested = run("pls", "plain.csv", "-k", 2, "--y", "g", "--test", "both.csv")
    assert "New rows: Cells are separated by semicolons (--test-sep)" in tested.err


def test_the_sheet_of_apply_is_read_with_the_code_for_missing(run):
    fit(run, "pca -k 2", "blanks")
    HOLED[list("abc")].to_csv("new.csv")
    HOLED[list("defgh")].fillna(0).to_csv("sheet.csv", sep=";")
    done = run("apply", "m.npz", "new.csv", "--samples", "sheet.csv", "--na", 0)
    assert "Sample sheet: Cells are separated by semicolons (--samples-sep)" in done.err
    assert_allclose(pd.read_csv(io.StringIO(done.out), index_col=0), scores(run, "t.csv"))


def test_another_mark_is_followed_if_it_shows_and_refused_if_it_does_not(run):
    _, expected = fit(run, "pca -k 2", "decimal")
    X.to_csv("shown.csv")
    assert_allclose(scores(run, "shown.csv"), expected)
    X.to_csv("unclear.csv", float_format="%.3f")
    assert "--decimal" in run("apply", "m.npz", "unclear.csv", fails=True).err
    assert_allclose(scores(run, "unclear.csv", "--decimal", "."), expected)
    with pytest.raises(DataError, match="decimal commas"):
        kh.load("m.npz").transform(kh.read_table("unclear.csv"))


@pytest.mark.parametrize(
    ("fitted", "new"), [("${:.2f}", "€{:.2f}"), ("{:.2%}", "{:.4f}"), ("{:.4f}", "{:.2%}")]
)
def test_another_unit_is_refused(run, fitted, new):
    for file, form in (("t.csv", fitted), ("new.csv", new)):
        X.assign(a=(X["a"] / 100).map(form.format)).to_csv(file)
    run("pca", "t.csv", "--save", "m.npz")
    assert 'Column "a"' in run("apply", "m.npz", "new.csv", fails=True).err


@pytest.mark.parametrize(
    "labels", [[f"1.{i}" for i in range(1, 61)], [f"{i}.50" for i in range(60)]]
)
def test_labels_stay_as_written(run, labels):
    X.assign(item=labels).to_csv("t.csv", index=False)
    run("pca", "t.csv", "--labels", "item", "--save", "m.npz", "--out", "tables")
    for table in ("tables/row_coordinates.csv", io.StringIO(run("apply", "m.npz", "t.csv").out)):
        assert list(pd.read_csv(table, dtype=str)["item"]) == labels


def test_section_numbers_are_text_without_a_flag(tmp_path):
    labels = [f"1.{i}" for i in range(1, 61)]
    X.assign(item=labels).to_csv(tmp_path / "t.csv", index=False)
    assert list(kh.analyze(kh.read_table(tmp_path / "t.csv")).rows.coordinates.index) == labels


@pytest.mark.parametrize("zone", ["Asia/Seoul", "Europe/Berlin"])
def test_times_keep_their_offsets(run, zone):
    times = pd.date_range("2024-03-30 08:00", periods=60, freq="h", tz=zone)  # Summer time begins.
    X.assign(time=[each.isoformat() for each in times]).to_csv("log.csv", index=False)
    run("monitor", "log.csv", "-k", 2, "--lags", 1, "--save", "m.npz", "--report", "r.html")
    assert list(scores(run, "log.csv").index) == list(map(str, times))
    assert "gap" not in run("apply", "m.npz", "log.csv", "--report", "r.html").err


def test_a_lag_is_a_span_of_time():
    monitor = kh.PCAMonitor(2, lags=1).fit(LOG)
    finer = LOG.resample("1min").ffill()
    assert_allclose(monitor.transform(finer)[::3], monitor.transform(LOG))
    assert_allclose(monitor.transform(LOG.iloc[[0, 9]])[1], monitor.transform(LOG.iloc[[9]])[0])
    with pytest.raises(DataError, match="6 minutes apart, and the model's lags are of 3 minutes"):
        monitor.check(LOG[::2])


def test_a_row_that_is_all_blank_raises_the_alarm(run):
    kh.save(kh.PCAMonitor(2).fit(X), "m.npz")
    X.mask(X.index.isin(["r3"])[:, None] & (X == X)).to_csv("new.csv")
    assert scores(run, "new.csv").loc["r3", "spe_alarm"]
    assert "mostly blank" in run("apply", "m.npz", "new.csv", "--report", "r.html").out
    X.to_csv("good.csv")
    assert (
        '"r3", the record is mostly blank' in run("monitor", "good.csv", "--check", "new.csv").out
    )


def test_a_row_without_counts_has_no_place(run):
    fit(run, "ca -k 2", "plain")
    X.mul(X.index != "r3", axis=0).to_csv("new.csv")
    assert list(scores(run, "new.csv").isna().all(axis=1)) == list(X.index == "r3")


def test_another_unit_is_refused_in_blocks_shards_and_tensors(run):
    Path("both").mkdir()
    for file, sign in (("both/t.csv", "$"), ("both/new.csv", "€")):
        X.assign(a=sign + X["a"].astype(str)).to_csv(file)
    run("pca", "both/t.csv", "--save", "m.npz")
    for words in ("apply m.npz both/new.csv --out s.npy", "pca both", "reduce both s.npy -k 1"):
        assert "€" in run(*words.split(), fails=True).err
    cube = xr.DataArray(CELLS.reshape(60, 2, 4), attrs={"units": "K"})
    with pytest.raises(DataError, match="degC"):
        kh.MPCA(1).fit(cube).transform(cube.assign_attrs(units="degC"))


def test_answers_counted_from_zero_are_refused_and_one_is_no_label(run):
    fit(run, "pca -k 2", "words")
    answers(["0", "1", "2", "3"]).to_csv("new.csv")
    assert '"0" is not among' in run("apply", "m.npz", "new.csv", fails=True).err
    answers(SCALE)[:1].to_csv("one.csv", index=False)
    assert list(scores(run, "one.csv").index) == [1]


def test_a_dash_that_meant_zero_in_the_fit_does_in_a_single_new_row(run):
    tallies = pd.DataFrame(np.random.default_rng(0).poisson(1.2, (80, 4)) / 10).add_prefix("x")
    row = tallies[(tallies == 0).sum(axis=1) == 1][:1]
    for name, rows in (("t.csv", tallies), ("new.csv", row)):
        rows.replace(0, "-").to_csv(name, index=False)
    run("pca", "t.csv", "-k", 2, "--save", "m.npz")
    run("apply", "m.npz", "new.csv", "--out", "s.csv")
    expected = kh.PCA(2, scale=True).fit(tallies).transform(row)
    np.testing.assert_allclose(pd.read_csv("s.csv")[["PC1", "PC2"]], expected)
