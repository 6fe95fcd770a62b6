"""What a report may hold of the data, since it is sent to other people; and its words on that."""

from dataclasses import replace
from typing import Any

import pandas as pd

from karhunen._files.reading.wording import without_quotation
from karhunen._messages import listed, listing, plural, quoted
from karhunen._report.excerpts import SUSPECTS
from karhunen._report.map import Map
from karhunen._results.captions import captions_of
from karhunen._results.result import Named, Result, last_step
from karhunen._tables.categories import level_text
from karhunen.plot._gallery import Steering

_WORST_CELLS = 5
_WHOLE = 0.9999
"""With this share of the variance, the kept axes are as good as the table."""


def without_groupings(result: Result, steering: Steering) -> Result:
    """Return the result with only the groupings that were asked for, or found to differ."""
    if "groups" not in result.tables:
        return result
    tables, asked = dict(result.tables), _asked(steering)
    kept = {*map(str, result._reportable_groups), *asked}
    groups = tables["groups"]
    withheld = [name for name in groups if str(name) not in kept]
    tables["groups"] = groups.drop(columns=withheld)
    if (members := tables.get("category_members")) is not None:
        levels = members.index[members["variable"].isin(withheld)]
        for name in (x for x in result.tables if x.startswith("category_")):
            tables[name] = tables[name].drop(index=levels, errors="ignore")
        if (described := tables.get("axis_description")) is not None:
            tables["axis_description"] = described[~described["name"].isin(levels)]
    if (pairs := tables.get("pairwise_tests")) is not None:
        tables["pairwise_tests"] = pairs[~pairs["grouping"].isin(withheld)]
    words = {
        quoted(x): [quoted(level_text(level)) for level in groups[x].dropna().unique()]
        for x in withheld
    }
    notes = [
        note
        for note in result.notes
        if not any(name in note and any(x in note for x in texts) for name, texts in words.items())
    ]
    tables = {name: x for name, x in tables.items() if x.size or not result.tables[name].size}
    return _with_contents(result, tables, tuple(notes))


def without_cells(result: Result, steering: Steering, is_drawn: bool = False) -> Result:
    """Return the result without the tables that repeat the data.

    Single columns stay if it `is_drawn`: a figure of one names no rows, and is itself a result.
    """
    captions, tables = captions_of(last_step(result.model), result.tables), {}
    for name, table in result.tables.items():
        holds = captions[name].holds
        if holds is None or (holds == "columns" and is_drawn):
            tables[name] = table
        elif holds == "worst cells":
            tables[name] = table.head(_WORST_CELLS)
        elif name == "supplementary_values" and (
            asked := [x for x in table if str(x) in _asked(steering)]
        ):
            tables[name] = table[asked]
    notes = tuple(type(note)(without_quotation(note)) for note in result.notes)
    return _with_contents(result, tables, notes)


def _asked(steering: Steering) -> set[str]:
    """Return the names of the columns that the user chose for colours or shapes."""
    choices = (steering.color, steering.shape)
    return {str(x) for x in choices if pd.api.types.is_scalar(x) and x is not None}


def _with_contents(result: Result, tables: dict[str, Any], notes: tuple[str, ...]) -> Result:
    return replace(result, tables=Named(tables), notes=notes)._with(_origin=result._origin)


def contents_sentence(result: Result, drawn: Map | None, with_data: bool, has_cells: bool) -> str:
    """Return what the top of the page says of what the file holds."""
    if with_data:
        cells = "the cells that were analysed, and " * has_cells
        return (
            f"This file holds data: {cells}each row's name, groups and supplementary values. Send "
            "it only to those who may see those."
        )
    if not any(len(table) == result.n_rows for table in result.tables.values()) and not drawn:
        return "This file holds results only, and none of the table's rows."
    n_axes = max(len(drawn.axes), result.tables["row_coordinates"].shape[1]) if drawn else 0
    parts = ["name", f"place on {plural(n_axes, 'axis', 'axes')}" if drawn else "results"]
    if drawn and drawn.colourings:
        parts.append(f"value of {listing(drawn.colourings, 12)}")
    text = f"This file holds results only. Of each row it has the {listed(parts)}"
    if any("value" in (table := result.tables.get(x, ())) and len(table) for x in SUSPECTS):
        text += "; and of a row that stands out, the reading most to blame"
    needs = last_step(result.model)._method.needs
    if needs.response and needs.response != "labels":
        text += ". Each row's responses, or its cells in the second table, can be worked out too"
    # With a response or a sparse part, the shares are of something else than the table.
    is_of_table = not needs.response and "corrupted_cells" not in result.tables
    shares = result.tables.get("components", result.tables.get("eigenvalues", {})).get("proportion")
    if drawn and is_of_table and shares is not None and shares.iloc[:n_axes].sum() >= _WHOLE:
        return (
            f"{text}. These axes hold all the variance, so the table can be worked out from them."
        )
    return f"{text}. The table's other cells are not in it, beyond what the axes give back."
