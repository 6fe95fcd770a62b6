"""What a worker tells the server. It is plain data, so the server needs no numerical library."""

from dataclasses import dataclass, field

from karhunen._app.notices import Notice

ROLE_WORDS = {
    "active": "Analysed",
    "supplementary": "Supplementary",
    "group": "Group",
    "labels": "Row labels",
    "response": "Response",
    "weights": "Weights",
    "set aside": "Left out",
}
COLUMNS_A_PAGE = 40


class Refusal(Exception):
    """Work that could not be done. Its one argument is a `Notice` of why."""


@dataclass(frozen=True)
class Column:
    name: str
    role: str
    reason: str
    is_chosen: bool
    """Whether the user gave it its role."""
    own_flags: list[str]
    """The flags that must name it even if its role is guessed."""
    flags: dict[str, list[str]]
    """For each role that it may take, the flags that must then name it."""
    bars: list[float]
    """The heights of a histogram, of which the greatest is 1."""
    span: str
    cells: list[str]


@dataclass
class Preview:
    """The data as the command would take it."""

    size: str = ""
    columns: list[Column] = field(default_factory=list)
    """One page of those that were sought."""
    n_found: int = 0
    by_role: dict[str, list[str]] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)
    traits: frozenset[str] = frozenset()
    problem: Notice | None = None
    questions: list[Notice] = field(default_factory=list)
    notes: list[Notice] = field(default_factory=list)


@dataclass(frozen=True)
class Outcome:
    """What can be shown of a run before its report is drawn."""

    findings: list[Notice]
    cautions: list[Notice]
    figures: dict[str, str]
    """The few numbers by which runs are compared."""
    python: str
    rewordings: dict[str, Notice]
    """For the sentences of the report that name options."""
    has_report: bool = True
    rows: list[list[str]] = field(default_factory=list)
    """For a model that was applied: the header and the first rows of its answer."""
