"""A command's flags as the fields of a form, from the declarations that make its help."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from karhunen._catalogue import COMMANDS, STEPS
from karhunen._cli.main import build_app

APPLY = "apply"
METHOD = "Method"
_DOWNLOADS = {"out", "report", "json", "force", "figures", "figure-format", "figure-width"}
_UNASKED = ("Output", "Scores")
"""These flags and groups of flags say what to write, which the downloads settle."""
_WORDS = {
    "y": "response",
    "samples": "sample sheet",
    "check": "new rows to check",
    "test": "test set",
    "scale": "standardise",
    "preprocess": "preprocessing",
    "labels": "row labels",
    "columns": "columns to analyse",
    "include": "also analysed",
    "exclude": "left out",
    "supplementary-rows": "rows set aside",
    "keep-codes": "keep codes as readings",
    "matrix": "rows behind a matrix",
    "groups": "replicates",
    "group": "groups of columns",
    "cv": "folds",
    "max-iter": "most iterations",
    "color": "colour",
    "sep": "separator",
    "decimal": "decimal mark",
    "thousands": "thousands mark",
    "header": "header row",
    "na": "missing",
    "text": "read as text",
    "numeric": "read as numbers",
}
"""For the flags whose own names would puzzle a reader."""
_FURTHER_FILE = re.compile(r"(samples|y|check|test)-(.+)")
_OF_FLAGS, _TYPING = "--|^Follow it|^Separate", r"; repeat the flag for each|, such as cpm.* snv"
"""The sentences and the phrases of a flag's help that have no place in a form."""
_SPOKEN = {"true": "yes", "false": "no", ",": "comma", ".": "point", "*": "all"}


@dataclass(frozen=True)
class Field:
    flag: str
    """Without its hyphens."""
    group: str
    help: str
    names: tuple[str, ...]
    """What its value may name: a "COLUMN", a "FILE" or a "STEP"."""
    choices: tuple[str, ...]
    """All the values that it takes, if they are few. A switch has "true" and "false"."""
    usual: dict[str, str]
    """Values to suggest, with their meanings."""
    default: str
    is_list: bool
    rank: int
    """From 1 for the method's main options, in their order; 0 for the others."""
    is_own: bool
    """Whether it is the estimator's. Any other keeps its value from method to method."""
    reads: str
    """The flag of a further file, if this says how to read that."""


def label_of(flag: str) -> str:
    """Return what the page calls an option."""
    if flag not in _WORDS and (further := _FURTHER_FILE.fullmatch(flag)):
        return f"{label_of(further[1])}, {label_of(further[2]).lower()}"
    return _WORDS.get(flag, re.sub("^n-", "number of ", flag).replace("-", " ")).capitalize()


def spoken(value: str) -> str:
    return _SPOKEN.get(value, value)


@cache
def fields_of(command: str) -> dict[str, Field]:
    app = build_app()
    arguments = app[command].assemble_argument_collection(
        default_parameter=app.default_parameter, parse_docstring=True
    )
    flags = (x for x in arguments if x.name.startswith("--") and x.parse and not x.children)
    fields = (_field(x, COMMANDS.get(command, {})) for x in flags if "Path" not in str(x.hint))
    return {x.flag: x for x in fields if x.flag not in _DOWNLOADS and x.group not in _UNASKED}


def _field(argument: Any, listed: dict[str, Any]) -> Field:
    flag, group = argument.name[2:], argument.parameter.group[0]
    group, keyword = getattr(group, "name", group), (argument.keys or [flag])[-1]
    declared = listed["flags"].get(keyword, {}) if group == METHOD else {}
    main, default = listed["main"] if group == METHOD else [], argument.field_info.default
    names = tuple((argument.parameter.metavar or "").split("|"))
    is_switch = argument.is_flag() or declared.get("reads") in ("bool", "scaling")
    sentences = re.split(r"(?<=\.)\s+(?=[A-Z])", " ".join((argument.parameter.help or "").split()))
    return Field(
        flag=flag,
        group=group,
        help=re.sub(_TYPING, "", " ".join(x for x in sentences if not re.search(_OF_FLAGS, x))),
        names=names,
        choices=("true", "false") * is_switch + tuple(argument.get_choices(force=True) or ()),
        usual=STEPS if "STEP" in names else dict.fromkeys(declared.get("usual", ()), ""),
        default=str(default).lower() if isinstance(default, str | int | float) else "",
        is_list="tuple" in str(argument.hint),
        rank=main.index(keyword) + 1 if keyword in main else 0,
        is_own=bool(declared),
        reads="" if argument.show else flag.partition("-")[0],
    )
