"""A frame whose columns are being given their roles: what each guess is shown."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from karhunen._messages import Option
from karhunen._roles.study import Needs, Roles
from karhunen._roles.verdicts import Role, Verdict
from karhunen._tables.attached import MEASURED, attached
from karhunen._tables.categories import Levels, levels_in
from karhunen._tables.frames import take_columns
from karhunen._tables.kinds import Kind, kind_of

GLANCE = 50
"""So many first rows show what kind of numbers a column holds."""


@dataclass
class Draft:
    frame: pd.DataFrame
    roles: Roles
    needs: Needs
    verdicts: dict[Hashable, Verdict] = field(default_factory=dict)
    """The verdicts so far. A column of numbers that never gets one is active."""

    @cached_property
    def kinds(self) -> Mapping[Hashable, Kind]:
        return {
            name: "number" if dtype.kind in "iufc" else kind_of(self.frame[name])
            for name, dtype in self.frame.dtypes.items()
        }

    @cached_property
    def measured(self) -> set[Hashable]:
        """The columns that the user has called measurements, which no guess overrules."""
        return {*attached(self.frame, MEASURED), *self.roles.numeric, *self.roles.include}

    @cached_property
    def passive(self) -> set[Hashable]:
        """The columns of a sample sheet, which never shape the axes unasked."""
        return set(self.roles.passive)

    @cached_property
    def levels(self) -> Levels:
        """The answers of the ordered columns, unless the method takes words as they are."""
        return {} if self.needs.takes_text else levels_in(self.frame)

    def having(self, *roles: Role) -> list[Hashable]:
        """Return the columns in any of these roles, in the table's order."""
        return [name for name in self.kinds if self.role_of(name) in roles]

    def given_role(self, role: Role) -> list[Hashable]:
        """Return the columns that a verdict gives this role, in the order of the verdicts."""
        return [name for name, verdict in self.verdicts.items() if verdict.role == role]

    def role_of(self, name: Hashable) -> Role | None:
        if name in self.verdicts:
            return self.verdicts[name].role
        return "active" if self.kinds[name] == "number" and name not in self.passive else None

    def undecided(self, *kinds: Kind) -> list[Hashable]:
        """Return the columns of these kinds that have no verdict yet, or only a doubt."""
        decided = {x for x, verdict in self.verdicts.items() if verdict.certainty != "doubt"}
        return [name for name, kind in self.kinds.items() if kind in kinds and name not in decided]

    def numbers(self) -> list[Hashable]:
        """Return the undecided columns of real numbers, which may be no measurements."""
        if self.needs.takes_matrix:
            return []
        is_complex = {name for name, dtype in self.frame.dtypes.items() if dtype.kind == "c"}
        return [x for x in self.undecided("number") if not (x in self.measured or x in is_complex)]

    def in_table(self, names: Iterable[Hashable]) -> list[Hashable]:
        """Return the named columns that belong to the table, and not to a sample sheet."""
        return [name for name in names if name not in self.passive]

    def cells(self, names: list[Hashable]) -> pd.DataFrame:
        return take_columns(self.frame, names)


def no_measurement(column: Hashable, role: Role, evidence: str) -> Verdict:
    """Return the verdict that a column of numbers holds something else than measurements."""
    return Verdict(column, role, evidence, Option("numeric", column))
