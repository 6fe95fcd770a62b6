"""The steps of a scikit-learn pipeline that come before one of our estimators."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from karhunen._models.base.protocol import clone
from karhunen._results.result import last_step
from karhunen._roles.study import Roles, Study
from karhunen._sources.arrays import Array
from karhunen._tables.joining import align_rows
from karhunen._tables.kinds import kind_of
from karhunen._tables.names import as_names, is_given_by_name
from karhunen._tables.preprocessing.recipe import Derived, refit_for_fold
from karhunen._tables.table import Table, as_table
from karhunen.errors import DataError, ParameterError


def earlier_steps(model: Any) -> list[Any]:
    """Return the steps of a pipeline before its last, if the model is one."""
    if last_step(model) is model:
        return []
    *before, (_, last) = model.steps
    return [step for _, step in before if step not in (None, "passthrough")] + earlier_steps(last)


def fit_column_picker(
    step: Any, frame: pd.DataFrame, roles: Roles
) -> tuple[Any, Roles, Callable[[Study], Study]]:
    """Fit a step that picks its own columns on the user's table, less those that have a role.

    Return what it makes beside the columns that have one, their roles, and what marks a study of
    those as made by the step.
    """
    if roles.columns or roles.supplementary_rows or roles.new_rows is not None:
        raise ParameterError(
            "A ColumnTransformer picks the columns, and is fitted on every row. Leave out columns "
            "and supplementary_rows."
        )
    named = [as_names(x) for x in (roles.y, roles.weights) if is_given_by_name(x)]
    aside = {*roles.exclude, *roles.supplementary, *roles.passive, roles.labels, *chain(*named)}
    y = frame[roles.y] if is_given_by_name(roles.y) else roles.y
    if isinstance(y, pd.Series | pd.DataFrame):
        y = align_rows(y, frame.index, "y")
    given = frame[[name for name in frame if name not in aside]]
    values = step.fit_transform(given, y)
    made = pd.DataFrame(as_table(values).dense(), frame.index, _names_after(step, None, values))
    made = made.rename(columns=lambda name: name if isinstance(name, str) else f"x{name}")
    others = [x for x in frame if x not in made and (x in aside or kind_of(frame[x]) != "number")]

    def refit(study: Study, weights: Array) -> Table:
        rows = given.iloc[study.positions]
        remade = _refit_step(step, rows, study.y, weights > 0)
        return replace(as_table(remade), index=study.table.index)

    def marked(study: Study) -> Study:
        table = Derived.of(study.table, partial(refit, study))
        return replace(study, table=table, follows_response=_needs_response(step, given, y))

    whole = pd.concat([made, frame[others]], axis=1)
    return whole, replace(roles, columns=tuple(made.columns)), marked


def _refit_step(step: Any, rows: Any, y: Any, is_seen: Array) -> Any:
    """Return what a clone of the step makes of all the rows, having been fitted on some."""
    seen, step = np.flatnonzero(is_seen), clone(step)
    step.fit(
        rows.iloc[seen] if hasattr(rows, "iloc") else rows[seen], y if y is None else y.iloc[seen]
    )
    return step.transform(rows)


def fit_earlier_steps(steps: list[Any], study: Study, is_named: bool) -> Study:
    """Fit the steps on the active rows, and return the study of what they give."""
    tables = [study.table, study.extra_rows]
    rows, extra = (each and _for_sklearn(each, is_named) for each in tables)
    names = np.array(study.table.column_labels, object) if is_named else None
    for step in steps:
        rows, given = step.fit_transform(rows, study.y), rows
        if _needs_response(step, given, study.y):
            study = replace(study, follows_response=True)
        extra = None if extra is None else step.transform(extra)
        names = _names_after(step, names, rows)
    table, extra_rows = (
        given
        and replace(
            as_table(values), columns=None if names is None else list(names), index=given.index
        )
        for given, values in zip(tables, (rows, extra), strict=True)
    )
    assert table is not None
    if table.source.count_rows() != study.n_rows:
        raise DataError("A step of the pipeline changed the number of rows. Leave it out.")

    def refit(weights: Array) -> Table:
        rows = _for_sklearn(refit_for_fold(study.table, weights), is_named)
        for step in steps:
            rows = _refit_step(step, rows, study.y, weights > 0)
        return replace(as_table(rows), index=study.table.index)

    blank = np.isnan(table.dense()) if table.source.storage == "memory" else np.zeros(0, bool)
    made = Derived.of(table, refit)
    return replace(study, table=made, extra_rows=extra_rows, blank=blank if blank.any() else None)


def _needs_response(step: Any, rows: Any, y: Any) -> bool:
    """Whether a step learns from y. Its tags need not say: SelectKBest's depend on its function."""
    if y is None:
        return False
    try:
        clone(step).fit(rows)
    except (TypeError, ValueError):
        return True
    return False


def _for_sklearn(table: Table, is_named: bool) -> Any:
    """Return a table's cells as a frame if its columns have names, and else as they are."""
    values = (
        table.whole().values if table.source.storage != "sparse" else table.source.collect().values
    )
    return pd.DataFrame(values, table.index, table.column_labels) if is_named else values


def _names_after(step: Any, names: Any, rows: Any) -> Any:
    """Return the names of the columns that a step gave; None if it does not say."""
    if hasattr(rows, "columns"):
        return np.array(rows.columns, object)
    try:
        is_named = names is not None or hasattr(step, "feature_names_in_")
        return step.get_feature_names_out(names) if is_named else None
    except AttributeError:
        return None
