"""PERMANOVA of each supplementary grouping, alone and given the others, and what to say of it."""

from collections.abc import Hashable, Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from karhunen._results.axes import LEVEL
from karhunen._results.partial_test import (
    FEWEST_PERMUTATIONS,
    WORK,
    Geometry,
    Outcome,
    indicators,
    partial_test,
    whitener,
)
from karhunen._results.wilks import p_words
from karhunen._roles.headings import names_units
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array
from karhunen._sources.blas import blas_for
from karhunen._tables.names import listing, percent
from karhunen._text import quoted

_MOST_TESTED, _MOST_LEVELS, _REPORTED = 20, 200, 3
_MOST_GIVEN_LEVELS = 400
_FEWEST_UNNAMED_UNITS = 8


def group_tests(geometry: Geometry, study: Study) -> pd.DataFrame | None:
    """Return the tests of each grouping's centres (Anderson 2001) and spreads (Anderson 2006)."""
    tested = study.groups.iloc[:, :_MOST_TESTED]
    design, found = pd.concat([tested, study.subjects], axis=1), {}
    for name, column in tested.items():
        rows = column.notna().to_numpy() & (study.masses > 0)
        others = {x: pd.factorize(design[x][rows], use_na_sentinel=False)[0] for x in design}
        codes = others.pop(name)
        if 1 < codes.max(initial=0) + 1 <= min(_MOST_LEVELS, len(codes) - 1):
            weights = None if study.weights is None else study.weights[rows]
            units = _units(codes, others, list(study.subjects))
            with blas_for((own := geometry.of_rows(rows)).matrix.size):
                found[name] = _tested(own, codes, others, units, weights, WORK / tested.shape[1])
    return pd.DataFrame.from_dict(found, "index") if found else None


def _count(*codes: Array) -> int:
    """Return the number of combinations of levels that occur."""
    joined = codes[0] if len(codes) == 1 else codes[0] * (codes[1].max() + 1) + codes[1]
    return len(pd.unique(joined))


def _is_finer(other: Array, codes: Array) -> bool:
    """Whether each level of the other grouping lies within one group."""
    return _count(other, codes) == _count(other) > _count(codes)


def _units(
    codes: Array, others: Mapping[Hashable, Array], subjects: list[Hashable]
) -> Hashable | None:
    """Return the grouping, if any, whose whole levels were put into these groups, as animals are.

    A few subtypes are no such units, and nor are the combinations of two factors.
    """

    def is_unit(name: Hashable) -> bool:
        if name in subjects or names_units(name):
            return True
        parts = [x for x in (codes, *others.values()) if _is_finer(others[name], x)]
        is_crossing = any(_count(*pair) == _count(others[name]) for pair in combinations(parts, 2))
        return (
            _count(others[name]) >= max(_FEWEST_UNNAMED_UNITS, 2 * _count(codes))
            and not is_crossing
        )

    finer = [x for x, own in others.items() if _count(own) < len(own) and _is_finer(own, codes)]
    return min(filter(is_unit, finer), key=lambda name: _count(others[name]), default=None)


def _tested(
    geometry: Geometry,
    codes: Array,
    others: Mapping[Hashable, Array],
    units: Hashable | None,
    weights: Array | None,
    work: float,
) -> dict[str, Any]:
    given, room = dict[Hashable, Array](), _MOST_GIVEN_LEVELS
    for name in sorted(others, key=lambda name: _count(others[name])):
        # A finer grouping would leave this one nothing to explain.
        if not _is_finer(others[name], codes) and (room := room - _count(others[name])) >= 0:
            given[name] = others[name]
    row_work = work if units is None else 0
    alone = partial_test(geometry, codes, (), row_work, weights)
    marginal = (
        partial_test(geometry, codes, [*given.values()], row_work / 4, weights) if given else alone
    )
    r2, marginal_r2 = alone.r2, marginal.r2
    rival = max(given, key=lambda name: _association(codes, given[name]), default="")
    if units is not None:
        adjusted, _, of_units = _of_units(geometry, others[units], codes, [*given.values()])
        geometry, codes, _ = _of_units(geometry, others[units], codes, [])
        alone, weights = partial_test(geometry, codes, (), work), None
        marginal = partial_test(adjusted, codes, of_units, work) if given else alone
    spread = _dispersion(geometry, codes, work) if weights is None else Outcome(0, np.nan)
    return {
        "df": alone.df,
        "r2": r2,
        "f": alone.f,
        "p_value": alone.p_value,
        "marginal_r2": marginal_r2,
        "marginal_p_value": marginal.p_value,
        "dispersion_p_value": spread.p_value,
        "units": "" if units is None else units,
        "permutations": alone.permutations,
        "dispersion_f": spread.f,
        "goes_with": rival,
    }


def _association(first: Array, second: Array) -> float:
    """Return the χ² of two groupings, less what chance would give it."""
    counts = (indicators(first).T @ indicators(second)).toarray()
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(first)
    return float(np.sum(counts**2 / expected) - len(first) - np.prod(np.subtract(counts.shape, 1)))


def _of_units(
    geometry: Geometry, units: Array, codes: Array, given: list[Array]
) -> tuple[Geometry, Array, list[Array]]:
    """Return each unit's mean row and its group, and those `given` groupings that are of units.

    The effects of the other given ones are measured within the units, and taken out.
    """
    members, firsts = indicators(units), np.unique(units, return_index=True)[1]
    sizes = np.bincount(units)[:, None]
    design = indicators(np.zeros_like(units), *given)
    totals = (members.T @ design).toarray()
    root = whitener((design.T @ design).toarray() - totals.T @ (totals / sizes), len(units))

    def means(rows: Array) -> Array:
        plain = members.T @ rows / sizes
        effects = root @ (root.T @ (design.T @ rows - totals.T @ plain))
        adjusted = plain - totals / sizes @ effects
        return np.asarray(adjusted - adjusted.mean(axis=0))

    of_units = [x[firsts] for x in given if _count(units, x) == len(firsts)]
    return geometry.mapped(means), codes[firsts], of_units


def _dispersion(geometry: Geometry, codes: Array, work: float) -> Outcome:
    """Test whether the rows lie equally far from the centres of their groups."""
    sizes = np.bincount(codes)
    means = (indicators(codes) @ sparse.diags_array(1 / sizes)).T
    squares = geometry.squares - 2 * geometry.products(means, codes)
    reach = np.sqrt(np.abs(squares + geometry.lengths(means)[codes]))
    # A small group lies closer to its own centre (Stier and others 2013).
    reach *= np.sqrt(sizes / np.maximum(sizes - 1, 1))[codes]
    if len(levels := np.unique(codes[kept := sizes[codes] > 2])) < 2:
        return Outcome(0, np.nan)
    return partial_test(
        Geometry(reach[:, None]).of_rows(kept), levels.searchsorted(codes[kept]), (), work
    )


def clear_groupings(tests: pd.DataFrame) -> pd.DataFrame:
    """Return those with an effect of their own, at a level that allows for their number."""
    return tests[tests["marginal_p_value"] <= _level(tests)].sort_values(
        "marginal_r2", ascending=False
    )


def _level(tests: pd.DataFrame) -> float:
    return max(LEVEL / len(tests), 1 / (FEWEST_PERMUTATIONS + 1))


def unproven_groupings(tests: pd.DataFrame | None) -> list[Hashable]:
    """Return the groupings whose differences are mostly those of their units, or of another one."""
    if tests is None:
        return []
    rivals = clear_groupings(tests)["marginal_r2"].reindex(tests["goes_with"]).to_numpy()
    return list(
        tests.index[_fails_by_units(tests) | _borrows(tests) & (tests["marginal_r2"] < rivals)]
    )


def _fails_by_units(tests: pd.DataFrame) -> pd.Series:
    return (tests["units"] != "") & ~(tests["p_value"] <= LEVEL)


def _borrows(tests: pd.DataFrame) -> pd.Series:
    """Return which groupings seem to differ, but share most of that with the others."""
    return (tests["p_value"] <= LEVEL) & (tests["marginal_r2"] < tests["r2"] / 2)


def group_findings(tests: pd.DataFrame) -> list[str]:
    """Credit each grouping with only what it explains beyond the others."""
    clear = clear_groupings(tests)
    sentences = [_effect(name, test) for name, test in clear.head(_REPORTED).iterrows()]
    if len(rest := clear.index[_REPORTED:]):
        sentences.append(f"Less is explained by {listing(rest)}, though more than by chance.")
    doubted = tests[_fails_by_units(tests) | _borrows(tests)].drop(
        index=clear.index, errors="ignore"
    )
    return sentences + [_no_effect(*each) for each in doubted.nlargest(_REPORTED, "r2").iterrows()]


def _effect(name: Hashable, test: pd.Series) -> str:
    alone, own = percent(test["r2"]), percent(test["marginal_r2"])
    is_shared = abs(test["r2"] - test["marginal_r2"]) > max(0.1 * test["r2"], 0.001)
    share = f"{own} of the variation" + f" beyond the other groupings, and {alone} alone" * bool(
        is_shared
    )
    how = f" of whole {quoted(test['units'])}" * (test["units"] != "")
    text = (
        f"Over all dimensions, {quoted(name)} accounts for {share} (PERMANOVA{how}, "
        f"{p_words(test['marginal_p_value'])})."
    )
    if test["dispersion_p_value"] <= LEVEL:
        text += " Its groups also differ in spread, which that test can mistake for a shift."
    return text


def _no_effect(name: Hashable, test: pd.Series) -> str:
    if not test["p_value"] <= LEVEL:
        return (
            f"{quoted(name)} is confounded with {quoted(test['units'])}, each of which lies in one "
            f"of its groups. Taken whole, they do not show those groups to differ "
            f"({p_words(test['p_value'])})."
        )
    p = "" if np.isnan(test["marginal_p_value"]) else f", {p_words(test['marginal_p_value'])}"
    return (
        f"{quoted(name)} goes with {quoted(test['goes_with'])}, and is not shown to have an effect "
        f"of its own: it adds {percent(max(test['marginal_r2'], 0))} to the other groupings{p}."
    )
