"""Groups of columns, named by the user or given as tables, and the preprocessing of each."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from karhunen._messages import listing, quoted
from karhunen._models.base import parameters as check
from karhunen._models.multitable.paired_tables import in_memory
from karhunen._roles.guesses import label_column
from karhunen._roles.pairing import PAIRED_IN_ORDER, Key, find_unlike_keys, labels_in, shared_key
from karhunen._roles.preparation import prepare_study
from karhunen._roles.study import Needs, Roles, Study, expand_roles
from karhunen._sources.device import is_foreign, on_host
from karhunen._tables.frames import as_pandas
from karhunen._tables.joining import align_rows
from karhunen._tables.kinds import kind_of
from karhunen._tables.names import as_names, positions
from karhunen._tables.preprocessing.recipe import apply_steps, fit_steps
from karhunen._tables.preprocessing.steps import Steps
from karhunen._tables.table import as_frame, as_table, is_stream
from karhunen.errors import DataError, ParameterError

Groups = dict[Hashable, list[Hashable]]
_PREFIX = re.compile(r"(.+?)[_.:/ -]+\S")


def named_tables(data: Any) -> dict[Hashable, Any] | None:
    """Return a mapping, list or stack of tables by name; None for a single table."""
    if getattr(data, "ndim", 2) == 3 and is_foreign(data):
        data = on_host(data)
    if isinstance(data, Mapping) and not sparse.issparse(data):
        tables = dict(data)
    elif getattr(data, "ndim", 2) == 3 or (isinstance(data, list | tuple) and is_stream(data)):
        tables = {f"table {number}": each for number, each in enumerate(data, 1)}
    else:
        return None
    if not tables:
        raise DataError("There are no tables. Pass at least one.")
    return tables


def leading_index(frames: Mapping[Hashable, pd.DataFrame]) -> pd.Index:
    """Return the row labels of the first table that has any. Tables without them go by position."""
    indexes = [frame.index for frame in frames.values()]
    return next((index for index in indexes if not isinstance(index, pd.RangeIndex)), indexes[0])


def join_tables(
    tables: Mapping[Hashable, Any], labels: Hashable | None = None, known: Sequence[Hashable] = ()
) -> tuple[pd.DataFrame, Groups]:
    """Put tables side by side, in the first one's order of rows.

    If any column's name repeats, or a model knows them so, all are called `table.column`.
    """
    frames = {name: as_frame(each) for name, each in tables.items()}
    key = shared_key(list(frames.values())) if labels is None else None
    keys = {} if key or labels else _matching_keys(frames)
    frames = {
        name: keys[name].labelling(each) if name in keys else _with_labels(each, key or labels)
        for name, each in frames.items()
    }
    index = leading_index(frames)
    frames = {
        name: align_rows(each, index, f"table {quoted(name)}") for name, each in frames.items()
    }
    groups: Groups = {name: list(each.columns) for name, each in frames.items()}
    longer: Groups = {name: [f"{name}.{x}" for x in names] for name, names in groups.items()}
    columns = [column for names in groups.values() for column in names]
    if len(set(columns)) < len(columns) or any(
        x in known for names in longer.values() for x in names
    ):
        groups = longer
    frame = pd.concat([frames[name].set_axis(groups[name], axis=1) for name in frames], axis=1)
    notes = [f"{name}: {x}" for name in frames for x in frames[name].attrs.get("notes", ())]
    if len(frames) > 1 and isinstance(index, pd.RangeIndex):
        notes.append(PAIRED_IN_ORDER)
    if key is not None:
        notes.append(f"The rows of the tables were matched by {quoted(key)}.")
    frame.attrs = {"notes": notes}
    return frame, groups


def _matching_keys(frames: Mapping[Hashable, pd.DataFrame]) -> dict[Hashable, Key]:
    """Return the columns that hold the first table's labels under other headings."""
    (name, first), *others = frames.items()
    keys: dict[Hashable, Key] = {}
    for other, frame in others:
        if match := find_unlike_keys(first, frame, Roles()):
            keys |= {name: match[0], other: match[1]}
    return keys


def _with_labels(frame: pd.DataFrame, labels: Hashable | None) -> pd.DataFrame:
    if (column := label_column(frame, labels)) is None:
        return frame
    return frame.set_axis(labels_in(frame, column)).drop(columns=column)


def resolve_groups(groups: Any, columns: Sequence[Hashable]) -> Groups:
    """Return each group's columns under the table's own names."""
    if groups is None:
        return _infer_groups(columns)
    if not isinstance(groups, Mapping):
        sizes = as_names(groups)
        if not (sizes and all(check.is_whole(size) and size > 0 for size in sizes)):  # type: ignore[operator]
            expected = "a mapping from each group's name to its columns, or a list of their sizes"
            raise check.invalid("groups", groups, expected)
        ends = np.cumsum(np.array(sizes))
        if ends[-1] != len(columns):
            raise ParameterError(
                f"The sizes in groups add up to {ends[-1]:,}, and there are {len(columns):,} "
                "columns to analyse. Correct the sizes, or name each group's columns."
            )
        spans = enumerate(zip([0, *ends], ends, strict=False), 1)
        return {f"group {number}": list(columns[start:end]) for number, (start, end) in spans}
    if not groups:
        raise check.invalid("groups", groups, "at least one group")
    wanted = {name: as_names(members) for name, members in groups.items()}
    places = iter(positions([x for members in wanted.values() for x in members], columns, "column"))
    resolved = Groups()
    owners: dict[Hashable, Hashable] = {}
    for name, members in wanted.items():
        if not members:
            raise ParameterError(f"Group {quoted(name)} has no columns. Give it some, or drop it.")
        resolved[name] = [columns[next(places)] for _ in members]
        for column in resolved[name]:
            if column in owners:
                where = listing(dict.fromkeys([owners[column], name]))
                raise ParameterError(
                    f"Column {quoted(column)} is listed twice, in {where}. Groups must not "
                    "overlap: keep it in one, or copy it under another name."
                )
            owners[column] = name
    return resolved


def _infer_groups(columns: Sequence[Hashable]) -> Groups:
    """Group columns by the first level or word of their names, if each such group has several."""
    heads = [
        name[0] if isinstance(name, tuple) else (match := _PREFIX.match(str(name))) and match[1]
        for name in columns
    ]
    sizes = Counter(heads)
    is_levelled = all(isinstance(name, tuple) for name in columns)
    if not is_levelled and (None in sizes or len(sizes) < 2 or min(sizes.values()) < 2):
        return {name: [name] for name in columns}
    groups: Groups = {head: [] for head in sizes}
    for head, name in zip(heads, columns, strict=True):
        groups[head].append(name)
    return groups


def as_one_table(data: Any, groups: Any, labels: Hashable | None = None) -> tuple[Any, Any]:
    """Return one table and its groups, whether or not the tables came one by one."""
    if (tables := named_tables(data)) is None:
        return data, groups
    if groups is not None and not (isinstance(groups, Mapping) and list(groups) == list(tables)):
        raise ParameterError("Tables given one by one are the groups. Leave groups as None.")
    frame, by_table = join_tables(tables, labels)
    return frame, groups or by_table


def grouped_study(data: Any, groups: Any, roles: Roles) -> tuple[Study, Groups]:
    """Return the study and every group, though some of their columns may not be active."""
    labels = roles.labels
    if named_tables(data) is not None:
        data, groups = as_one_table(data, groups, labels)
        roles = replace(roles, labels=roles.labels if roles.labels in data.columns else None)
    if (frame := as_pandas(data)) is None:
        frame = as_frame(data) if isinstance(data, list | np.ndarray) else in_memory(data)
    notes = []
    roles = expand_roles(roles, frame, takes_text=True)
    if isinstance(groups, Mapping):
        columns = list(frame.columns)
        chosen = resolve_groups(groups, columns)
        others = [*roles.exclude, *roles.supplementary, *as_names(roles.labels)]
        others += [roles.weights] if isinstance(roles.weights, str) else []
        taken = {columns[place] for place in positions(others, columns, "column")}
        grouped = [name for members in chosen.values() for name in members if name not in taken]
        if roles.columns:
            only = {columns[place] for place in positions(roles.columns, columns, "column")}
            grouped = [name for name in grouped if name in only]
        if not grouped:
            raise ParameterError("No column of any group is left to analyse. Keep some active.")
        taken |= {*grouped, *roles.passive}
        spare = [name for name in frame.select_dtypes("number") if name not in taken]
        if spare := [] if roles.columns else spare:
            notes.append(f"In no group, and so taken as supplementary: {listing(spare)}.")
        roles = replace(roles, columns=tuple(grouped), supplementary=(*roles.supplementary, *spare))
        study = prepare_study(frame, roles, Needs(cells="mixed"))
    else:
        study = prepare_study(frame, roles, Needs(cells="mixed"))
        chosen = resolve_groups(groups, list(study.data.columns))
        if groups is None:
            notes.append(
                "No groups were given, so each column is a group of its own."
                if len(chosen) == study.data.shape[1]
                else f"Groups were read from the columns' names: {listing(chosen, 10)}."
            )
    active = set(study.data.columns)
    if emptied := [name for name, members in chosen.items() if active.isdisjoint(members)]:
        notes.append(f"Groups without an active column do not shape the axes: {listing(emptied)}.")
    labels = study.label_column if labels is None else labels
    return replace(study, label_column=labels).noted(*notes), chosen


def restrict_groups(groups: Groups, columns: Iterable[Hashable]) -> Groups:
    """Return the groups that have any of these columns, with only those."""
    wanted = set(columns)
    pruned = {name: [x for x in names if x in wanted] for name, names in groups.items()}
    return {name: names for name, names in pruned.items() if names}


def _numeric_groups(frame: pd.DataFrame, groups: Groups) -> Groups:
    names = [name for members in groups.values() for name in members]
    return restrict_groups(groups, (name for name in names if kind_of(frame[name]) == "number"))


def fit_group_steps(
    frame: pd.DataFrame, groups: Groups, steps: Steps, weights: Any
) -> dict[Hashable, Steps]:
    """Learn the steps for each group's numbers, which every step takes as a table of their own."""
    if any(step.rule.learns == "columns" for step in steps):
        raise ParameterError('The groups choose the columns here, so leave out the step "top".')
    numbers = _numeric_groups(frame, groups).items()
    return {
        name: fit_steps(as_table(frame[names]), steps, weights).steps for name, names in numbers
    }


def apply_group_steps(
    frame: pd.DataFrame, groups: Groups, steps: Mapping[Hashable, Steps]
) -> pd.DataFrame:
    parts = [
        pd.DataFrame(apply_steps(as_table(frame[names]), steps[name]).dense(), frame.index, names)
        for name, names in _numeric_groups(frame, groups).items()
        if name in steps
    ]
    others = frame.drop(columns=[name for part in parts for name in part])
    return pd.concat([others, *parts], axis=1)[frame.columns]
