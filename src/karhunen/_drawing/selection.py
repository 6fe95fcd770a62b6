"""From a plot's arguments to the part of a `Result` that it shows."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from karhunen._messages import plural
from karhunen._results.result import Result, axis_names
from karhunen._sources.arrays import Array
from karhunen._tables.names import as_names, positions
from karhunen.errors import DataError, ParameterError

Components = int | str | Sequence[int | str] | None
Choice = int | Hashable | Iterable[Hashable] | None
"""How many rows or columns to show, or their names."""
MOST_NAMED = 300


def require_table(result: Result, name: str, remedy: str = "") -> pd.DataFrame:
    if not isinstance(result, Result):
        raise ParameterError(
            f"A plot takes the result of kh.analyze, not a {type(result).__name__}. "
            "Call kh.analyze(table, model) first."
        )
    if name not in result.tables:
        raise ParameterError(
            f'This figure needs the table "{name}", which this {result.title} lacks. '
            + (remedy or f"Its tables are {', '.join(result.tables)}.")
        )
    return result.tables[name]


def places_of(wanted: Iterable[Hashable], known: Sequence[Hashable], what: str) -> list[int]:
    try:
        return positions(wanted, known, what)
    except DataError as error:
        raise ParameterError(str(error)) from None


def chosen_components(
    result: Result, components: Components, known: pd.Index, usual: int
) -> list[str]:
    """Return the labels of components given by number, from 1, by label or as they are read."""
    if components is None:
        return list(known[:usual])
    names = []
    for each in as_names(components):
        if isinstance(each, str):
            words = list(known if each in known else known.map(axis_names(result.model)))
            names.append(known[places_of([each], words, "component")[0]])
        elif isinstance(each, Integral) and 1 <= int(each) <= len(known):
            names.append(known[int(each) - 1])
        else:
            raise ParameterError(
                f"There is no component {each}: they are numbered from 1, and the analysis kept "
                f"{len(known)}. Choose among those, or analyse with a larger n_components."
            )
    if not names or len(set(names)) < len(names):
        raise ParameterError(f"components must be one or more different ones, not {components!r}.")
    return names


@dataclass(frozen=True)
class View:
    """The components along the sides of a map."""

    names: list[str]
    titles: list[str]
    words: str
    """The names, for a sentence."""

    def of(self, coordinates: pd.DataFrame) -> Array:
        return np.asarray(coordinates[self.names].to_numpy(dtype=float))


def view_of(result: Result, name: str, components: Components, fewest: int = 2) -> View:
    """Return the two components, or the one if `fewest` allows, on which to map a table."""
    coordinates = require_table(result, name)
    if is_complex(coordinates):
        raise ParameterError(
            "Complex components have no map. Use kh.plot.loadings or kh.plot.contributions, "
            "which show their moduli."
        )
    if coordinates.shape[1] < fewest:
        raise ParameterError(
            f"This map needs {plural(fewest, 'component')}, and the analysis kept "
            f"{coordinates.shape[1]}. Analyse with n_components=2 or more, or use kh.plot.loadings."
        )
    names = chosen_components(result, components, coordinates.columns, 2)
    if not fewest <= len(names) <= 2:
        raise ParameterError(f"A map takes two components, such as (1, 2), not {components!r}.")
    return View(names, axis_titles(result, names), axis_names(result.model).listing(names))


def is_complex(values: pd.DataFrame) -> bool:
    return any(dtype.kind == "c" for dtype in values.dtypes)


def axis_titles(result: Result, names: Sequence[str]) -> list[str]:
    """Return each component's name, with its share of the variance if it has one."""
    source = "components" if "components" in result.tables else "eigenvalues"
    shares = result.tables.get(source, {}).get("proportion", {})
    say = axis_names(result.model)
    return [say(x) + (f" ({shares[x]:.1%})" if pd.notna(shares.get(x)) else "") for x in names]


def choose_strongest(
    choice: Any, index: pd.Index, strengths: Array, usual: int, what: str
) -> Array:
    """Return the places of the named rows or columns, or of so many, the strongest first."""
    if choice is None or choice is True:
        choice = len(index) if choice else usual
    strengths = np.nan_to_num(strengths, nan=-np.inf)
    if isinstance(choice, Integral):
        if (count := min(int(choice), len(index))) < 0:
            raise ParameterError(f"The number of {what}s to show cannot be negative: {choice}.")
        places = np.sort(np.argpartition(-strengths, count - 1)[:count]) if count else np.arange(0)
    else:
        places = np.unique(places_of(as_names(choice), index.tolist(), what)).astype(int)
    if len(places) > MOST_NAMED:
        raise ParameterError(
            f"A figure can name {MOST_NAMED} {what}s, not {len(places):,}. Give a smaller number, "
            "or the names of those that matter."
        )
    return np.asarray(places[np.argsort(-strengths[places], kind="stable")])


def left_out_sentence(choice: Any, shown: int, total: int, what: str, reason: str) -> str:
    """Return a sentence for the caption, if only some of the rows or columns are shown."""
    if shown == total:
        return ""
    why = reason if choice is None or isinstance(choice, Integral) else "chosen"
    return f"Of {plural(total, what)}, the figure shows the {shown:,} {why}."
