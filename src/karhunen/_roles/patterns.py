"""Which role a column gets when the ranges and patterns of several flags take it in."""

from collections.abc import Hashable
from dataclasses import replace

import pandas as pd

from karhunen._roles.study import Roles
from karhunen._tables.levels import can_be_scored
from karhunen._tables.names import as_names, listing
from karhunen._tables.selection import expansion, names_columns, places_of
from karhunen.errors import DataError

_PRECEDENCE = ("exclude", "supplementary", "y", "columns")


def spelled_out(roles: Roles, frame: pd.DataFrame, takes_text: bool) -> Roles:
    """Return the roles with names for ranges and patterns.

    A column that is named outright keeps that role; otherwise leaving out wins over analysing.
    """
    given = {role: as_names(getattr(roles, role)) for role in _PRECEDENCE if role != "y"}
    is_named = names_columns(roles.y) and len(as_names(roles.y)) != len(frame)
    given["y"] = as_names(roles.y) if is_named else []
    texts = [x for names in given.values() for x in names if isinstance(x, str)]
    if not any(set(text) & set("*?[:") for text in texts):
        return roles
    known = list(frame.columns)
    places, changed = places_of(known), {}
    taken = {*texts, str(roles.labels), roles.weights if isinstance(roles.weights, str) else None}
    for role in _PRECEDENCE:
        names: list[Hashable] = []
        for name in given[role]:
            found = expansion(name, known, places)
            names += [] if found else [name]
            found = [x for x in found if str(x) not in taken]
            if role == "columns" and not takes_text:  # Q* is not meant to take in Q7_TEXT.
                found = [x for x in found if can_be_scored(frame[x])]
            names += found
            taken.update(map(str, found))
        if given[role] and not names and role in ("columns", "y"):
            raise DataError(f"No column of numbers is left among {listing(given[role])}.")
        if names != given[role]:
            changed[role] = names if role == "y" else tuple(names)
    return replace(roles, **changed)  # type: ignore[arg-type]
