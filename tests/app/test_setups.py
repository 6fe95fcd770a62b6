"""What is chosen in the workbench is what the command does, and is put in the page's terms."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from jobs import Example, all_examples
from scipy.spatial.distance import pdist, squareform
from sheets import answers, measurements
from truth import DATA, dataset

import karhunen as kh
from karhunen._app import looking, running
from karhunen._app.form_fields import fields_of
from karhunen._app.intake import sort_files
from karhunen._app.setup import SECOND, Setup
from karhunen._app.suitability import sorted_methods
from karhunen._catalogue import COMMANDS

SHEET = measurements()
FLAG = re.compile(r"(?<![\w\"-])--[a-z]|`karhunen")


@pytest.fixture
def given(tmp_path, monkeypatch):
    """Return the setup for some files, of which the first is the data."""
    monkeypatch.chdir(tmp_path)

    def give(method="pca", **tables):
        for name, table in tables.items():
            text = table if isinstance(table, str) else table.to_csv(index=False)
            Path(f"{name}.csv").write_text(text, "utf-8")
        names = tuple(sorted(path.name for path in tmp_path.iterdir()))
        file = f"{next(iter(tables))}.csv" if tables else sort_files(tmp_path)[0][0]
        return Setup(tmp_path, names, file, method=method)

    return give


def look(setup):
    return looking.look(setup, "", 0)


def python_result(code, monkeypatch):
    monkeypatch.setattr(kh, "report", lambda *_: None)
    exec(code, names := {})
    return names["result"]


@pytest.mark.parametrize("name", all_examples())
@pytest.mark.long
def test_a_run_gives_what_its_command_and_its_python_give(name, given, run, tmp_path, monkeypatch):
    example = all_examples()[name]
    command, file = example.model._method.command.name, example.write(tmp_path)
    setup, flags = given(command), [x for flag in example.flags for x in flag.split("=", 1)]
    for flag, value in zip(flags[::2], flags[1::2], strict=True):
        setup = setup.adding([("components" if flag == "-k" else flag[2:], [value])])
    assert look(setup).problem is None
    outcome, result = running.run(setup, tmp_path), running._last_run["result"]
    printed = json.loads(run(command, file.name, *example.flags, "--json").out)
    assert list(result.findings) == printed["findings"]
    if "eigenvalues" in result.tables:
        assert list(result.eigenvalues["eigenvalue"]) == pytest.approx(printed["eigenvalues"], 0, 0)
    again = python_result(outcome.python, monkeypatch)
    for table in {"eigenvalues", "row_coordinates"} & {*result.tables}:
        pd.testing.assert_frame_equal(again.tables[table], result.tables[table])


def test_python_repeats_roles_files_and_rows_by_number(given, tmp_path, monkeypatch):
    sheet = pd.DataFrame({"site": np.tile(["x", "y"], 30), "age": np.arange(60.0) % 7})
    setup = given(t=SHEET.mask(SHEET.index.to_series() == 5, 77, axis=0), sheet=sheet)
    options = {"samples": "sheet.csv", "supplementary-rows": "3,4", "na": "77", "exclude": "mass"}
    for flag, value in (options | {"scale": "pareto", "rotation": "varimax"}).items():
        setup = setup.with_option(flag, [value])
    again = python_result(running.run(setup, tmp_path).python, monkeypatch)
    for name, table in running._last_run["result"].tables.items():
        if name != "roles" and not name.startswith("component_"):
            pd.testing.assert_frame_equal(again.tables[name], table)
    assert list(again.supplementary_rows.coordinates.index) == [3, 4]


def test_where_only_the_command_can_do_a_job_the_python_runs_it(given, tmp_path):
    setup = given(t=SHEET.rename("S{}".format).T.reset_index()).with_option("transpose", ["true"])
    exec(running.run(setup, tmp_path).python, {})
    written = pd.read_excel("tables.xlsx", "eigenvalues")["eigenvalue"]
    assert list(written) == pytest.approx(np.linalg.eigvalsh(SHEET.corr())[::-1])


@pytest.mark.parametrize("command", [*COMMANDS, "apply"])
def test_every_form_has_plain_words(command):
    fields = [field for field in fields_of(command).values() if not field.reads]
    assert [x.flag for x in fields if not x.help or FLAG.search(x.help)] == []
    assert command == "apply" or (any(x.rank for x in fields) and COMMANDS[command]["question"])


AMBIGUOUS = {
    'x,y\n"1,234",1\n"2,500",2\n"3,125",7\n': {
        "Decimal mark: comma": 1.234,
        "Thousands mark: comma": 1234,
    },
    "x,y\n<LOD,1\n" + "2,3\n4,1\n5,9\n7,2\n" * 3: {"Missing: <LOD": ""},
    "x,x,y\n1,2,3\n2,5,1\n4,1,1\n": {"Rename duplicates": 1},
}


@pytest.mark.parametrize("text", AMBIGUOUS)
def test_an_ambiguous_file_gets_a_question_whose_buttons_settle_it(given, text):
    question = look(setup := given(t=text)).problem
    assert not FLAG.search(question.text)
    buttons = {answer.words: answer for answer in question.answers}
    for words, first in AMBIGUOUS[text].items():
        preview = look(setup.adding(buttons[words].changes))
        assert (preview.problem, preview.columns[0].cells[0]) == (None, str(first))


def test_the_sheet_is_asked_for(given, tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        SHEET.to_excel(book, sheet_name="2023", index=False)
        SHEET.head(40).to_excel(book, sheet_name='-- "new"', index=False)
    (question,) = look(setup := given()).questions
    (other,) = question.answers
    assert look(setup.adding(other.changes)).size.startswith("40 rows")


def test_a_code_for_missing_is_asked_about(given):
    coded = answers().mask(np.random.default_rng(0).random((200, 8)) < 0.07, 66)
    (question,) = look(setup := given(t=coded)).questions
    assert [answer.words for answer in question.answers] == ["Missing: 66"]
    preview = look(setup.adding(question.answers[0].changes))
    assert not preview.questions
    assert re.fullmatch(r"1 to 5; \d+ blank", preview.columns[0].span)


def test_users_text_is_not_taken_for_a_flag(given):
    question = look(given(t="--na 5,y\n--sheet,1\n" + "2,3\n4,1\n5,9\n7,2\n" * 3)).problem
    assert '"--na 5"' in question.text
    assert [x.changes[0] for x in question.answers][:2] == [
        ("na", ("--sheet",)),
        ("text", ("--na 5",)),
    ]


@pytest.mark.parametrize("is_turned", [False, True])
def test_every_role_that_is_offered_can_be_given_after_any_other(given, is_turned):
    table = SHEET.assign(**{"Class, *": np.repeat([1, 2, 3], 20), "y": SHEET["mass"] ** 2})
    if is_turned:
        table = table.rename("S{}".format).T.reset_index()
    setup = (
        given("pls", t=table)
        .with_option("y", ["y"])
        .with_option("transpose", [str(is_turned).lower()])
    )

    def column(setup):
        preview = look(setup)
        assert preview.problem is None
        return next(x for x in preview.columns if x.name == "Class, *"), preview.by_role["active"]

    guess = column(setup)[0]
    for role in [*guess.flags, *list(guess.flags)[::-1]]:
        before = column(setup)[0]
        setup = setup.with_role(before.name, before.flags[role])
        after, active = column(setup)
        assert after.role == role
        assert [name for name in active if name != after.name] == list(SHEET)


def test_a_histogram_counts_the_cells(given):
    (x, _) = look(
        given(t=pd.DataFrame({"x": [0, 0, 0, 0, 6.5, 6.5, 12, None], "y": range(8)}))
    ).columns
    assert (x.bars, x.span) == ([1, 0, 0, 0, 0, 0, 0.5, 0, 0, 0, 0, 0.25], "0 to 12; 1 blank")


def test_a_wide_table_is_shown_a_page_at_a_time(given):
    setup = given(t=pd.DataFrame(np.random.default_rng(0).normal(size=(9, 500))).add_prefix("g"))
    assert [x.name for x in looking.look(setup, "", 1).columns] == [f"g{j}" for j in range(40, 80)]
    assert [x.name for x in looking.look(setup, "G499", 0).columns] == ["g499"]


@pytest.mark.parametrize(
    ("data", "first", "among", "not_among"),
    [
        (kh.read_table(DATA / "lab_sheet.csv"), "pca", "lda", "mca"),
        (dataset("dune"), "pca", "ca", "lda"),
        (answers().map("level {}".format), "mca", "mca", "pca"),
        (np.random.default_rng(0).normal(size=(5, 4, 3)), "parafac", "tucker", "pca"),
        (all_examples()["EOF"].data, "eof", "eof", "parafac"),
    ],
)
def test_the_methods_that_suit_come_first(given, tmp_path, data, first, among, not_among):
    Example(None, data).write(tmp_path)
    suited, further, others = sorted_methods(look(given()).traits)
    assert (suited[0], among in suited, not_among in others) == (first, True, True)
    assert sorted(suited + further + others) == sorted(COMMANDS)


def with_role(setup, name, role):
    column = next(x for x in looking.look(setup, name, 0).columns if x.name == name)
    return setup.with_role(name, column.flags[role])


def test_a_role_that_is_changed_back_leaves_no_trace(given):
    table = answers().map("level {}".format).assign(id=np.arange(200) + 1000)
    setup, name = given("mca", t=table), table.columns[1]
    assert with_role(with_role(setup, name, "group"), name, "active").words == setup.words


def test_one_more_column_changes_the_role_of_no_other(given):
    names = [f"S{row}" for row in range(60)]
    genes = pd.DataFrame(np.random.default_rng(0).poisson(30, (80, 60)), columns=names)
    sheet = pd.DataFrame({"name": names, "age": np.arange(60) % 7 * 3.5, "batch": [1, 2] * 30})
    setup = given(t=genes.rename("g{}".format).reset_index(names="gene"), sheet=sheet)
    setup = setup.with_option("samples", ["sheet.csv"])
    before, after = (look(x).by_role for x in (setup, with_role(setup, "age", "active")))
    assert after["active"] == [*before["active"], "age"]
    assert after["labels"] == before["labels"]


def test_a_column_that_must_be_text_stays_so_in_any_role(given, tmp_path):
    table = SHEET.assign(cylinders=["rotary", *["4", "6"] * 29, "8"], kind=["a", "b", "c"] * 20)
    setup = given("famd", t=table).with_option("text", ["cylinders"])
    assert running.run(setup, tmp_path).figures["Columns"] == "7"
    assert look(with_role(setup, "cylinders", "set aside")).size.startswith("60 rows and 6")


def test_one_code_can_be_a_reading_while_another_is_not(given):
    table = SHEET.assign(mass=[-999, *SHEET["mass"][1:]], girth=[*SHEET["girth"][1:], 99999])
    _, first = look(setup := given(t=table)).questions
    spans = {x.name: x for x in look(setup.adding(first.answers[0].changes)).columns}
    result = running.run(setup.adding(first.answers[0].changes), setup.folder)
    assert first.answers[0].words == "-999 is a reading"
    assert spans["mass"].span.startswith("-999")
    assert "1 blank" in spans["girth"].span
    assert any("-999" in caution.text for caution in result.cautions)


def test_flags_that_go_together_are_one_button(given, tmp_path):
    setup = given(t=dataset("dune"))
    (advice,) = (x for x in running.run(setup, tmp_path).rewordings.values() if "zeros" in x.text)
    assert setup.adding(advice.answers[0].changes).words[2:] == [
        *("--no-scale", "--preprocess", "hellinger")
    ]
    distances = pd.DataFrame(squareform(pdist(SHEET[:12]))).add_prefix("s")
    remedy = look(setup := given(d=distances)).problem.answers[0]
    assert look(setup.adding(remedy.changes)).size.startswith("12 rows")


def test_choices_stay_with_their_file_and_files_with_the_present(given):
    first = given(a=SHEET, b=SHEET, c=SHEET).with_method("lda").with_option("y", ["mass"])
    assert first.with_method("simca").words[2:] == ["--y", "mass"]
    assert with_role(first.with_method("pca"), "mass", "set aside").with_method("lda").words[
        2:
    ] == [*("--exclude", "mass")]
    later = replace(first.with_file("b.csv").with_option("components", ["3"]), folder=Path("new"))
    assert later.with_file("a.csv").words == first.words
    restored = later.with_choices_of(first)
    assert (restored.words, restored.folder) == (first.words, later.folder)
    assert restored.with_file("b.csv").words == later.words
    paired = first.with_option(SECOND, ["b.csv"]).with_option(SECOND, ["c.csv"])
    assert paired.words[2:] == ["--y", "c.csv"]


def test_a_share_may_have_a_decimal_comma(given, tmp_path):
    setups = (given(t=SHEET).with_option("components", [x]) for x in ("0,95", "0.95"))
    comma, point = (running.run(setup, tmp_path).figures for setup in setups)
    shares = np.linalg.eigvalsh(SHEET.corr())[::-1].cumsum() / SHEET.shape[1]
    assert comma == point
    assert comma["Components"] == str(np.searchsorted(shares, 0.95) + 1)


@pytest.mark.parametrize(
    ("heading", "n_rows", "is_asked"),
    [("Probe", 178, False), ("gene", 178, True), ("probe", 5000, True)],
)
def test_a_few_rows_under_the_german_for_sample_are_not_taken_for_genes(
    given, heading, n_rows, is_asked
):
    table = measurements(n_rows).rename("S{}".format).reset_index(names=heading)
    assert any("look like genes" in x.text for x in look(given(t=table)).questions) == is_asked


def test_the_codes_behind_labels_can_be_analysed(given):
    table = SHEET.assign(sex=np.tile([1.0, 2.0], 30))
    pyreadstat.write_sav(table, "t.sav", variable_value_labels={"sex": {1: "Male", 2: "Female"}})
    setup = given()
    assert look(setup).by_role["group"] == ["sex"]
    assert look(with_role(setup, "sex", "active")).by_role["active"] == list(table)
