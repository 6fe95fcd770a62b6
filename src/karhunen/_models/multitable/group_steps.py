"""Preprocessing of a table in groups, each of which is a table of its own to every step."""

from collections.abc import Hashable, Mapping
from typing import Any

import pandas as pd

from karhunen._models.multitable.groups import Groups
from karhunen._tables.kinds import kind_of
from karhunen._tables.preprocessing.recipe import learnt, repeated
from karhunen._tables.preprocessing.steps import Steps
from karhunen._tables.table import as_table
from karhunen.errors import ParameterError


def _numbers(frame: pd.DataFrame, groups: Groups) -> Groups:
    found = {x: [y for y in own if kind_of(frame[y]) == "number"] for x, own in groups.items()}
    return {name: own for name, own in found.items() if own}


def learnt_by_group(
    frame: pd.DataFrame, groups: Groups, steps: Steps, weights: Any
) -> dict[Hashable, Steps]:
    if any(step.rule.learns == "columns" for step in steps):
        raise ParameterError('The groups choose the columns here, so leave out the step "top".')
    numbers = _numbers(frame, groups).items()
    return {name: learnt(as_table(frame[own]), steps, weights).steps for name, own in numbers}


def stepped(frame: pd.DataFrame, groups: Groups, steps: Mapping[Hashable, Steps]) -> pd.DataFrame:
    parts = [
        pd.DataFrame(repeated(as_table(frame[own]), steps[name]).dense(), frame.index, own)
        for name, own in _numbers(frame, groups).items()
        if name in steps
    ]
    others = frame.drop(columns=[name for part in parts for name in part])
    return pd.concat([others, *parts], axis=1)[frame.columns]
