"""The study of data that is all numbers and stays where it lies: sparse, in files, or AnnData."""

from dataclasses import replace

import numpy as np
import pandas as pd

from karhunen._messages import Option
from karhunen._roles.codes import CodeSearch
from karhunen._roles.guesses import assign_roles
from karhunen._roles.known_effects import Design
from karhunen._roles.study import Needs, Roles, Study, weights_as_repeats
from karhunen._roles.verdicts import Verdict, notes_on
from karhunen._sources.source import checked_weights
from karhunen._sources.stream import StreamSource
from karhunen._tables.attached import notes_of
from karhunen._tables.joining import align_rows, align_weights
from karhunen._tables.kinds import as_categories, distinct_labels
from karhunen._tables.names import as_names, is_given_by_name, select_columns
from karhunen._tables.table import Table
from karhunen.errors import DataError, ParameterError


def stored_study(table: Table, about: pd.DataFrame | None, roles: Roles) -> Study:
    """Return the study of a table that stays in its storage. `about` describes its rows."""
    if roles.names_any and (about is None or roles.supplementary_rows):
        raise ParameterError(
            "Rows and columns can be given roles only in a frame or a dense array. "
            "Select them first, or read the table with kh.read_table."
        )
    n_rows = table.source.count_rows()
    notes = list(table.source.notes)
    study = Study(table, n_rows, fold_groups=roles.fold_groups, conventions=table.conventions)
    study = replace(study, given_columns=table.column_labels)
    if isinstance(table.source, StreamSource) and not roles.keeps_codes:
        study = replace(study, ranges=_checked_ranges(table.source))
    if about is not None:
        study, roles = _join_about_rows(study, about, roles)
    index = study.index
    beside = pd.DataFrame(index=index) if about is None else about.set_axis(index)
    design = Design.of(roles, beside, lambda values, what: align_rows(values, index, what))
    study = design.attach(study, slice(None))
    weights = align_weights(roles.weights, study.table)
    if weights is not None:
        column = pd.Series(checked_weights(weights, n_rows), name=getattr(weights, "name", None))
        weights, note = weights_as_repeats(column, roles.weight_kind)
        study = study.noted(note)
    y = None if roles.y is None else align_rows(roles.y, study.index, "y")
    return replace(study, weights=weights, y=y, notes=(*notes, *study.notes))


def _checked_ranges(source: StreamSource) -> pd.DataFrame | None:
    """Return the ranges of a file's columns, or refuse it for a clear code for missing."""
    if (search := CodeSearch.of(source)) is None:
        return None
    for block in source.blocks():
        search.add(block)
        if search.conventions.has_codes:
            raise DataError(
                f"{search.verdict}. Give it to kh.scan as na; or, if it is a reading, pass "
                f"{Option('keep_codes', True)}."
            )
    return search.ranges if source.columns else None


def _join_about_rows(study: Study, about: pd.DataFrame, roles: Roles) -> tuple[Study, Roles]:
    """Return the study with labels and groups from `about`, and roles with its `y` and weights."""
    table, notes = study.table, notes_of(about)
    details, names = list(about.columns), list(table.column_labels)
    if roles.labels is not None:
        about = about.set_axis(pd.Index(about[select_columns([roles.labels], details)[0]]))
    about = about.set_axis(distinct_labels(about.index))
    # Only `columns`, `include` and `exclude` may name the columns of the table itself.
    left_out = {roles.labels, *select_columns(roles.exclude, details + names)}
    kept = [x for x in roles.active_among(names) if x not in left_out]
    places = table.column_labels.get_indexer(kept)
    if kept != names and roles.needs_whole_rows:
        study = replace(study, chosen=places)
    elif kept != names:
        table = replace(table, source=table.source.select(places), columns=kept)
    dropped = set(names) - set(kept)
    verdicts = [Verdict(x, "set aside", "not asked for", certainty="known") for x in dropped]
    named = {x: getattr(roles, x) for x in ("y", "weights") if is_given_by_name(getattr(roles, x))}
    asked = select_columns(roles.supplementary, details)
    unasked = [x for x in details if x in left_out or (asked and x not in asked)]
    for role, columns in named.items():
        named[role] = chosen = select_columns(as_names(columns), details)
        roles = replace(roles, **{role: about[chosen if len(chosen) > 1 else chosen[0]]})
        unasked = [name for name in unasked if name not in chosen]
    of_about = Roles(exclude=tuple(unasked), supplementary=tuple(asked), passive=tuple(details))
    named |= {x: getattr(roles, x) for x in ("conditions", "protect", "strata")}
    draft = assign_roles(about.rename_axis("row"), replace(of_about, **named), Needs())
    numbers = about[draft.having("supplementary")].astype(float)
    return replace(
        study,
        table=replace(table, index=about.index),
        extra_numbers=numbers.replace([np.inf, -np.inf], np.nan),
        groups=as_categories(about[draft.having("group")]),
        subjects=as_categories(about[draft.having("subjects")]),
        given_columns=pd.Index([*details, *names], tupleize_cols=False).unique(),
        verdicts=(*draft.verdicts.values(), *verdicts),
        notes=(*notes, *notes_on(draft.verdicts.values())),
    ), roles
