"""The one form of every guess about a column, and how verdicts are told: as notes, and a table."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from karhunen._messages import Option, listing, quoted

Role = Literal[
    "active",
    "supplementary",
    "group",
    "subjects",  # It tells which rows are repeated measurements of one person, animal or sample.
    "labels",
    "time",
    "response",
    "weights",
    "condition",
    "set aside",
]

_OPTIONS: Mapping[Role, str] = {"labels": "labels", "set aside": "exclude", "subjects": "exclude"}
"""What gives a column each role, where that is not `supplementary`."""
_NOTES: Mapping[Role, str] = {
    "active": "Analysed as {evidence}: {names}",
    "supplementary": "Taken as supplementary, being {evidence}: {names}",
    "group": "Taken as supplementary groups, being {evidence}: {names}",
    "subjects": "Taken to name the subjects that several rows share: {names}",
    "labels": "Column {names} gives the row labels",
    "time": "The rows were put in order of {names}",
    "set aside": "Set aside as {evidence}: {names}",
}
_DOUBTS_TOLD = 5


@dataclass(frozen=True)
class Verdict:
    column: Hashable
    role: Role
    evidence: str
    """What the column holds, such as "codes for classes"."""
    undo: Option | None = None
    """What reverses the verdict."""
    certainty: Literal["known", "guess", "doubt"] = "guess"
    """A guess gets a note. A doubt leaves the column in the analysis, and a later guess free."""

    def as_doubt(self) -> Self:
        """Return the verdict that the column is analysed, though it may belong in this role."""
        undo = Option(_OPTIONS.get(self.role, "supplementary"), self.column)
        return replace(self, role="active", undo=undo, certainty="doubt")


@dataclass(frozen=True)
class Doubt:
    """Something that was analysed, and perhaps should not have been."""

    text: str
    verdicts: tuple[Verdict, ...] = ()
    """On the columns that it concerns; none if it concerns the whole table."""

    @property
    def columns(self) -> list[Hashable]:
        return [verdict.column for verdict in self.verdicts]


def notes_on(verdicts: Iterable[Verdict]) -> list[str]:
    """Return a sentence for each kind of guess, however many columns it concerns."""
    alike: dict[tuple[Role, str], list[Verdict]] = {}
    for verdict in verdicts:
        if verdict.certainty == "guess":
            alike.setdefault((verdict.role, verdict.evidence), []).append(verdict)
    notes = []
    for (role, evidence), (first, *others) in alike.items():
        names = listing([first.column, *(verdict.column for verdict in others)], 12)
        undo = first.undo and (Option(first.undo.name) if others else first.undo)
        undo = None if undo and undo.name == "exclude" else undo  # That goes without saying.
        note = _NOTES[role].format(evidence=evidence, names=names)
        notes.append(f"{note} ({undo})." if undo else f"{note}.")
    return notes


def doubts_on(verdicts: Iterable[Verdict]) -> list[Doubt]:
    """Return a sentence for each of the first few columns that were analysed with a doubt."""
    doubted = [verdict for verdict in verdicts if verdict.certainty == "doubt"]
    return [
        Doubt(
            f"Column {quoted(verdict.column)} seems to hold {verdict.evidence}, but was analysed. "
            f"If it should not shape the axes, pass {verdict.undo}.",
            (verdict,),
        )
        for verdict in doubted[:_DOUBTS_TOLD]
    ]


def roles_table(columns: pd.Index, verdicts: Iterable[Verdict]) -> pd.DataFrame:
    """Return a row for each column. The last verdict on one holds; with none, it is active."""
    last = {verdict.column: verdict for verdict in verdicts}
    cells = np.tile(np.array(["active", "numbers", "", ""], object), (len(columns), 1))
    places = columns.get_indexer(pd.Index(list(last), dtype=object, tupleize_cols=False))
    for place, verdict in zip(places, last.values(), strict=True):
        if place >= 0:
            undo = (verdict.undo.flag, verdict.undo.keyword) if verdict.undo else ("", "")
            doubt = "perhaps " * (verdict.certainty == "doubt")
            cells[place] = verdict.role, doubt + verdict.evidence, *undo
    return pd.DataFrame(cells, columns, ["role", "evidence", "flag", "keyword"])
