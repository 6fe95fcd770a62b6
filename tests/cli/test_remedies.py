"""Every option that a message suggests works when it is followed, as a flag and as a keyword."""

import ast
import inspect
import re
import shlex
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sheets import answers, in_words, measurements

import karhunen as kh
from karhunen._cli.main import main
from karhunen._messages import Option

SHEET, RNG = measurements(), np.random.default_rng(0)
TEXT = SHEET.to_csv(index=False)
NAMES = [f"S{row}" for row in range(60)]
WORD = r"""(?:"[^"]*"|'[^']*'|-?\d[\d.]*(?<!\.)|[,.](?= )|[a-z0-9][\w,:]*(?<!,))"""
WITH_VALUES = "na zero text numeric exclude supplementary labels columns header levels preprocess"
WITH_VALUES += " drop-rows keep-rows decimal thousands date-format weight-kind encoding"
SWITCHES = "pad-rows|rename-duplicates|keep-codes|transpose"
FLAG = rf"--(?:(?:{WITH_VALUES.replace(' ', '|')})[ =]{WORD}|{SWITCHES})(?: --no-scale)?"
KEYWORD = r"""kh\.PCA\(.*?\)|\b[a-z_]+=(?:"[^"]*"|'[^']*'|\[[^\]]*\]|\d+|True)"""


def csv(**columns):
    return SHEET.assign(**columns).to_csv(index=False)


def with_cell(text, name="mass"):
    return csv(**{name: [text, *SHEET["mass"][1:]][::-1]})


def spectra():
    grid = np.arange(1100, 1200, 2)
    curves = RNG.uniform(1, 2, (60, 2)) @ [np.sin(grid / 30), np.cos(grid / 20)]
    return pd.DataFrame(curves + RNG.normal(0, 1e-3, curves.shape), columns=grid).assign(
        fat=SHEET["mass"]
    )


FILES = {
    "a word among numbers": with_cell("<LOD"),
    "a word that a shell would expand": with_cell("$HOME!", 'price "net", in $'),
    "a word like a flag": with_cell("--x"),
    "a long heading": with_cell("trace", "a question that runs on and on, " * 4 + "to its end"),
    "units": TEXT.replace("\n", "\nmm,mm,g,%,%\n", 1),
    "two headers": "A,B,C,D,E\n" + TEXT,
    "no header": TEXT.split("\n", 1)[1],
    "a total that does not add up": SHEET.set_axis([*NAMES[:-1], "Total"]).to_csv(
        index_label="name"
    ),
    "a short row": TEXT + "41.5,17.2,70.1,30.3\n",
    "duplicate names": TEXT.replace("girth", "mass"),
    "thousands or decimals": 'x,y\n"1,234",1\n"2,500",2\n"3,125",7\n"1,750",3\n',
    "day or month": csv(when=[f"{1 + row % 12}/{1 + row // 12}/2020" for row in range(60)]),
    "nameless labels": SHEET.set_axis(np.arange(60) * 3 + 5).to_csv(),
    "a category that may be missing": csv(dose=["NA", "low", "high"] * 20),
    "dashes for large amounts": SHEET.astype(object)
    .mask(RNG.random((60, 5)) < 0.1, "-")
    .to_csv(index=False),
    "dashes for none": pd.DataFrame(RNG.poisson(1.2, (60, 4)) / 10)
    .add_prefix("r")
    .replace(0, "-")
    .to_csv(index=False),
    "a class": csv(Class=np.repeat([1, 2, 3], 20)),
    "an identifier": csv(id=RNG.permutation(1000)[:60]),
    "a doubtful code": csv(cv=np.tile([1, 2, 3], 20)),
    "a doubtful counter": csv(step=np.arange(60)),
    "a total": csv(total=SHEET.sum(axis=1)),
    "a handful of values": csv(trace=SHEET["mass"].where(SHEET.index < 4)),
    "remarks": csv(remark=pd.Series(["torn", "wet", "late"])),
    "repeated dates": csv(day=np.repeat(["2020-01-01", "2020-01-02"], 30)),
    "amounts with units": csv(size=SHEET["mass"].astype(str) + " kg"),
    "a clear code": with_cell("-999"),
    "an unclear code": answers().mask(RNG.random((200, 8)) < 0.07, 66).to_csv(index=False),
    "answers in words": in_words(answers()).to_csv(index=False),
    "correlations": SHEET.corr().to_csv(),
    "skewed amounts": np.exp(SHEET / SHEET.std()).to_csv(index=False),
    "an assay beside a spectrum": spectra().to_csv(index=False),
    "whole weights": csv(w=RNG.integers(500, 900, 60)),
}


@pytest.fixture(params=FILES)
def case(request, tmp_path):
    (path := tmp_path / "t.csv").write_text(FILES[request.param], "utf-8")
    return path, {"weights": "w"} if request.param == "whole weights" else {}


def followed(attempt, pattern, has_some=True):
    """Follow each suggestion alone. It must then be accepted, and not be made again."""
    _, said = attempt([])
    suggestions, worked = dict.fromkeys(re.findall(pattern, said)), []
    for suggestion in suggestions:
        is_done, again = attempt([suggestion])
        assert suggestion not in re.findall(pattern, again), again
        # An error may go on to say what else is needed, as --keep-rows does for its row's cells.
        assert is_done or re.search(pattern, again), again
        worked.append(is_done)
    assert any(worked) or not (worked or has_some), said


@pytest.mark.parametrize("command", ["pca", "impute"])
def test_each_suggested_flag_works(case, command, capsys):
    path, given = case
    given = given if command == "pca" else {}

    def attempt(flags):
        start = [command, str(path), *(f"--{name}={value}" for name, value in given.items())]
        status = main([*start, *shlex.split(" ".join(flags))])
        assert status != 2, capsys.readouterr().err
        out, err = capsys.readouterr()
        return status == 0, out + err

    followed(attempt, FLAG, has_some=command == "pca")


def test_each_suggested_keyword_works(case):
    path, given = case

    def attempt(keywords):
        call = ast.parse(f"f({', '.join(keywords)})", mode="eval").body
        options = {x.arg: ast.literal_eval(x.value) for x in call.keywords}
        reading = {
            x: options.pop(x)
            for x in list(options)
            if x in inspect.signature(kh.read_table).parameters
        }
        own = {x.arg: ast.literal_eval(x.value) for each in call.args for x in each.keywords}
        try:
            with warnings.catch_warnings(action="ignore"):
                table = kh.read_table(path, **reading)
                result = kh.analyze(table, kh.PCA(**own) if own else None, **given, **options)
        except kh.errors.KarhunenError as error:
            is_done, said = False, str(error)
        else:
            is_done, said = True, "\n".join(result.notes + result.findings)
        assert not re.search(r'(?<![\w"-])--[a-z]', said)
        return is_done, said

    followed(attempt, KEYWORD)


def test_each_flag_in_the_table_of_roles_changes_the_role(run):
    sheet = SHEET.assign(name=NAMES, Class=np.repeat([1, 2, 3], 20), total=SHEET.sum(axis=1))
    sheet = sheet.assign(
        cv=np.tile([1, 2, 3], 20), site=["north", "south"] * 30, step=np.arange(60) + 7
    )
    sheet = sheet.assign(patient=[f"P{row // 3}" for row in range(60)], remark=pd.Series(["torn"]))
    sheet.to_csv("t.csv", index=False)
    roles = kh.analyze(kh.read_table("t.csv")).tables["roles"]
    assert list(roles.index) == list(sheet.columns)
    assert (roles["flag"] != "").sum() == 8
    for name, verdict in roles[roles["flag"] != ""].iterrows():
        run("pca", "t.csv", "--out", "out", *shlex.split(verdict["flag"]))
        assert pd.read_csv("out/roles.csv", index_col=0)["role"][name] != verdict["role"]


def test_no_message_outside_the_commands_spells_a_flag():
    """Only `Option` and `by_caller` know whether a flag would help the reader."""
    of_commands = ("_cli", "_app", "_report", "application.py", "tensors.py")
    spelt = []
    for path in Path(kh.__file__).parent.rglob("*.py"):
        tree = ast.parse(path.read_text("utf-8"))
        allowed = [x.value for x in ast.walk(tree) if isinstance(x, ast.Expr)]  # Docstrings.
        allowed += [
            x.value
            for x in ast.walk(tree)
            if isinstance(x, ast.keyword) and x.arg in ("command", "names")
        ]
        inside = {
            id(part)
            for node in allowed
            if not isinstance(node, ast.Call)
            for part in ast.walk(node)
        }
        for node in ast.walk(tree) if set(path.parts).isdisjoint(of_commands) else ():
            if (
                isinstance(node, ast.Constant)
                and isinstance(node.value, str)
                and id(node) not in inside
            ):
                is_other_program = "plink2" in node.value
                if not is_other_program and re.search(r"(?<![\w-])--[a-z]|\{Option", node.value):
                    spelt.append(f"{path.name}: {node.value}")
    assert not spelt


@pytest.mark.parametrize(
    "value", ["plain", "two words", "-x", "$HOME", 'a "b"', "it's", "a\\b", "1e5"]
)
def test_a_value_comes_back_as_it_was(value):
    option = Option("na", value)
    assert "=".join(shlex.split(option.flag)) == f"--na={value}"
    assert ast.literal_eval(option.keyword.removeprefix("na=")) == value


@pytest.mark.filterwarnings("ignore::karhunen.errors.KarhunenWarning")
@pytest.mark.parametrize(
    "command",
    [
        ["factor-analysis", "skewed.csv", "-k", 1],
        ["lda", "wide.csv", "--y", "kind"],
        ["pca", "wide.csv", "-k", 50],
        ["factor-analysis", "wide.csv", "-k", 1],
        ["monitor", "skewed.csv", "--lags", 99],
    ],
    ids=str,
)
def test_a_method_s_parameters_are_named_as_its_flags(command, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("skewed.csv").write_text(FILES["skewed amounts"])
    pd.DataFrame(RNG.normal(size=(12, 20))).add_prefix("x").assign(kind=["a", "b"] * 6).to_csv(
        "wide.csv", index=False
    )
    main(words := list(map(str, command)))
    said = capsys.readouterr().err
    assert not re.search(r"n_components|\b(method|scale|lags)=", said)
    (flag, *_) = re.findall(rf"--[a-z-]+ {WORD}", said)
    is_the_cause = flag.split()[-1] in words  # Any other flag is the remedy.
    assert is_the_cause or main([*words, *shlex.split(flag)]) == 0
