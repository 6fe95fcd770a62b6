"""The study of data that is all numbers and stays where it lies: sparse, in files, or AnnData."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from karhunen._roles.scanned_codes import CodeSearch
from karhunen._roles.study import Roles, Study
from karhunen._sources.stream import StreamSource
from karhunen._sources.weights import checked_weights
from karhunen._tables.annotated import is_anndata
from karhunen._tables.joining import aligned, paired_weights
from karhunen._tables.kinds import distinct_labels
from karhunen._tables.names import listing
from karhunen._tables.selection import names_columns, selected
from karhunen._tables.table import Table
from karhunen.errors import DataError, ParameterError

_MOST_LEVELS = 100


def about_rows(data: Any) -> pd.DataFrame | None:
    """Return what the data's own format says of each row."""
    return data.obs if is_anndata(data) else getattr(data, "__dict__", {}).get("about_rows")


def stored_study(table: Table, about: pd.DataFrame | None, roles: Roles) -> Study:
    if roles.names_any and (about is None or roles.supplementary_rows):
        raise ParameterError(
            "Rows and columns can be given roles only in a frame or a dense array. "
            "Select them first, or read the table with kh.read_table."
        )
    n_rows, notes = table.source.count_rows(), list(getattr(table.source, "notes", ()))
    study = Study(table, n_rows, fold_groups=roles.fold_groups, conventions=table.conventions)
    if isinstance(table.source, StreamSource) and not roles.keeps_codes:
        study = replace(study, ranges=_checked_ranges(table.source))
    if about is not None:
        study, roles = _described(study, about, roles)
    weights = paired_weights(roles.weights, study.table)
    weights = None if weights is None else checked_weights(weights, n_rows)
    y = None if roles.y is None else aligned(roles.y, study.index, "y")
    return replace(study, weights=weights, y=y, notes=(*notes, *study.notes))


def _checked_ranges(source: StreamSource) -> pd.DataFrame | None:
    """Return the ranges of a file's columns, or refuse it for a clear code for missing."""
    if (search := CodeSearch.of(source)) is None:
        return None
    for block in source.blocks():
        search.add(block)
        if search.found.has_codes:
            raise DataError(
                f"{search.verdict}. Give it to kh.scan as na; or, if it is a reading, pass "
                "keep_codes=True."
            )
    return search.ranges if source.columns else None


def _described(study: Study, about: pd.DataFrame, roles: Roles) -> tuple[Study, Roles]:
    """Roles name the columns of `about`; `columns` and `exclude` may name the table's."""
    table, own, notes = study.table, list(about.columns), list(about.attrs.get("notes", ()))
    labels = (
        about.index if roles.labels is None else pd.Index(about[selected([roles.labels], own)[0]])
    )
    about, names = about.set_axis(distinct_labels(labels)), list(table.column_labels)
    left_out = {roles.labels, *selected(roles.exclude, own + names)}
    kept = [x for x in (selected(roles.columns, names) or names) if x not in left_out]
    if kept != names:
        table = Table(table.source.select(table.column_labels.get_indexer(kept)), kept)
    for role in ("y", "weights"):
        if names_columns(given := getattr(roles, role)):
            chosen = selected([given] if isinstance(given, str) else given, own)
            roles = replace(roles, **{role: about[chosen if len(chosen) > 1 else chosen[0]]})
            left_out |= set(chosen)
    about = about[[x for x in selected(roles.supplementary, own) or own if x not in left_out]]
    levels, numbers = about.nunique(), about.select_dtypes("number").columns
    is_usable = (levels > 1) & (
        levels.index.isin(numbers) | (levels <= min(_MOST_LEVELS, len(about) - 1))
    )
    if len(many := levels.index[~is_usable & (levels > 1)]):
        notes.append(f"Set aside, for having too many different values: {listing(many)}.")
    about = about.loc[:, is_usable]
    return replace(
        study,
        table=replace(table, index=about.index),
        extra_numbers=about.select_dtypes("number")
        .astype(float)
        .replace([np.inf, -np.inf], np.nan),
        groups=about.select_dtypes(exclude="number").astype(object).astype("category"),
        notes=tuple(notes),
    ), roles
