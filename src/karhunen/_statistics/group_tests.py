"""PERMANOVA of each supplementary grouping, alone and given the others, and what to say of it."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse, special

from karhunen._messages import Caution, listing, percent, quoted
from karhunen._roles.headings import names_units
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array, Matrix
from karhunen._sources.threads import blas_for
from karhunen._statistics.axis_tests import LEVEL
from karhunen._statistics.partial_test import (
    FEWEST_PERMUTATIONS,
    SHUFFLE,
    WORK,
    Geometry,
    Outcome,
    affordable_permutations,
    cross_table,
    indicators,
    partial_test,
    whitener,
)
from karhunen._statistics.permutation import p_value
from karhunen._statistics.wilks import p_words

_MOST_TESTED, _MOST_LEVELS, _REPORTED = 20, 200, 3
_MOST_GIVEN_LEVELS = 400
_MANY_ROWS = 10_000
"""From here on, an arrow is tested by F."""
_FEWEST_UNNAMED_UNITS, _FEWEST_SHUFFLED = 8, 10
_REPEATED = 0.8
"""A grouping with this share of its variation within subjects is tested within them."""


def group_tests(geometry: Geometry, study: Study) -> pd.DataFrame | None:
    """Return the tests of each grouping's centres (Anderson 2001) and spreads (Anderson 2006)."""
    layout, tests = Layout.of(study), {}
    for name, codes in layout.groupings.items():
        rows = (codes >= 0) & (study.masses > 0)
        if 1 < _count(own := _among(codes, rows)) <= min(_MOST_LEVELS, len(own) - 1):
            design = layout.design(name, rows)
            with blas_for((part := geometry.of_rows(rows)).matrix.size):
                tests[name] = _tested(part, design, WORK / len(layout.groupings))
    if not tests:
        return None
    table, known = pd.DataFrame.from_dict(tests, "index"), study.table.conditions
    kept = known and known.protected_terms
    return table.assign(protected=table.index.isin(kept.names)) if kept else table


@dataclass(frozen=True)
class Layout:
    """The groupings, subjects, strata and conditions of a study's rows, as codes."""

    groupings: Mapping[Hashable, Array]
    subjects: Mapping[Hashable, Array]
    strata: Array | None
    conditions: Matrix | None
    weights: Array | None

    @classmethod
    def of(cls, study: Study) -> Self:
        tested, known = study.groups.iloc[:, :_MOST_TESTED], study.table.conditions
        return cls(
            {name: column.cat.codes.to_numpy(int) for name, column in tested.items()},
            {name: subject_codes(column) for name, column in study.subjects.items()},
            None if study.strata is None else subject_codes(study.strata.astype("category")),
            known and known.design,
            study.weights,
        )

    @property
    def is_plain(self) -> bool:
        """Whether there is one grouping, and nothing to allow for."""
        others = self.strata, self.conditions, self.weights
        return len(self.groupings) == 1 and not self.subjects and all(x is None for x in others)

    def design(self, name: Hashable, rows: Array) -> "Design":
        """Return how one grouping stands to the rest, among some rows."""
        others, whose = (
            {x: _among(each[x], rows) for x in each} for each in (self.groupings, self.subjects)
        )
        return replace(
            Design.of(others.pop(name), others, whose),
            conditions=() if self.conditions is None else (self.conditions[rows],),
            strata=None if self.strata is None else _among(self.strata, rows),
            weights=None if self.weights is None else self.weights[rows],
        )


def subject_codes(column: pd.Series) -> Array:
    """Return a number for each row's subject. A row that names none is its own."""
    codes = column.cat.codes.to_numpy(int)
    return np.asarray(np.where(codes < 0, codes.max() + 1 + np.arange(len(codes)), codes))


def _among(codes: Array, rows: Array) -> Array:
    """Number from 0 the levels that these rows have, a blank among them."""
    codes = codes[rows] + 1
    return np.asarray((np.cumsum(np.bincount(codes) > 0) - 1)[codes])


def _count(codes: Array) -> int:
    return int(codes.max(initial=-1)) + 1


def _crossed(first: Array, second: Array) -> Array:
    """Return a number for each combination of levels that occurs."""
    return np.asarray(pd.factorize(first * _count(second) + second)[0])


def _lies_within(finer: Array, codes: Array) -> bool:
    """Whether each level of the first grouping lies within one of the second."""
    some = np.empty(_count(finer), int)
    some[finer] = codes
    return bool(np.array_equal(some[finer], codes))


@dataclass(frozen=True)
class Design:
    """How one grouping stands to the others."""

    codes: Array
    given: Mapping[Hashable, Array]
    """What a marginal test allows for."""
    units_name: Hashable = ""
    units: Array | None = None
    """The units whose rows were put into the groups together, as an animal's are."""
    conditions: tuple[Matrix, ...] = ()
    """What every test allows for. Effects that were estimated and taken out still count as such."""
    strata: Array | None = None
    weights: Array | None = None

    @classmethod
    def of(
        cls, codes: Array, others: Mapping[Hashable, Array], subjects: Mapping[Hashable, Array]
    ) -> Self:
        # A finer grouping would leave this one nothing to explain.
        finer = [
            x
            for x, own in others.items()
            if _count(own) > _count(codes) and _lies_within(own, codes)
        ]
        units = {x: others[x] for x in finer if _are_units(x, codes, others)}
        blocks = {name: own for name, own in others.items() if name not in finer}
        for name, own in subjects.items():
            if _share_within(codes, own) >= _REPEATED:
                blocks[name] = own
            else:
                units[name] = _crossed(own, codes)
        given, room = dict[Hashable, Array](), _MOST_GIVEN_LEVELS
        for name in sorted(blocks, key=lambda name: _count(blocks[name])):
            given |= {name: blocks[name]} if (room := room - _count(blocks[name])) >= 0 else {}
        usable = [x for x, own in units.items() if _count(codes) < _count(own) < len(codes)]
        if not usable:
            return cls(codes, given)
        return cls(codes, given, name := min(usable, key=lambda x: _count(units[x])), units[name])


def _are_units(name: Hashable, codes: Array, others: Mapping[Hashable, Array]) -> bool:
    """A few subtypes are no units of a design, and nor are the combinations of two factors."""
    own = others[name]
    if names_units(name) or _count(own) < max(_FEWEST_UNNAMED_UNITS, 2 * _count(codes)):
        return names_units(name)
    parts = [
        x for x in (codes, *others.values()) if _count(x) < _count(own) and _lies_within(own, x)
    ]
    return all(_count(_crossed(*pair)) < _count(own) for pair in combinations(parts, 2))


def _share_within(codes: Array, subjects: Array) -> float:
    """Return the share of a grouping's variation that is within subjects, as that of visits is."""
    cells = _crossed(subjects, codes)
    alike = np.sum(np.bincount(cells)[cells] / np.bincount(subjects)[subjects])
    return float((len(codes) - alike) / (len(codes) - np.sum(np.bincount(codes) ** 2) / len(codes)))


def compare_centres(geometry: Geometry, design: Design, work: float, is_marginal: bool) -> Outcome:
    """Test a grouping alone, or given the others: by its rows, or by its units if it has any."""
    codes, given = design.codes, list(design.given.values()) if is_marginal else []
    allowed, row_work = [*design.conditions, *given], work if design.units is None else 0
    of_rows = partial_test(geometry, codes, allowed, row_work, design.weights, design.strata)
    if design.units is None:
        return of_rows
    means, codes, shares = _of_units(geometry, design.units, codes, given, design.conditions)
    # Three against three can be shuffled in ten ways, and so never give less than 0.1.
    of_units = partial_test(means, codes, shares, work * (len(codes) >= _FEWEST_SHUFFLED))
    return replace(of_units, r2=of_rows.r2)


def _tested(geometry: Geometry, design: Design, work: float) -> dict[str, Any]:
    alone = compare_centres(geometry, design, work, False)
    marginal = compare_centres(geometry, design, work, True) if design.given else alone
    codes, spread = design.codes, Outcome(0, np.nan)
    if design.units is not None:
        geometry, codes, _ = _of_units(geometry, design.units, codes, [], ())
        work *= len(codes) >= _FEWEST_SHUFFLED
    if design.weights is None or design.units is not None:
        spread = _dispersion(geometry, codes, work)
    ties = {name: _association(design.codes, own) for name, own in design.given.items()}
    return {
        "df": alone.df,
        "r2": alone.r2,
        "f": alone.f,
        "p_value": alone.p_value,
        "marginal_r2": marginal.r2,
        "marginal_p_value": marginal.p_value,
        "dispersion_p_value": spread.p_value,
        "units": design.units_name,
        "permutations": alone.permutations,
        "dispersion_f": spread.f,
        "goes_with": max(ties, key=ties.__getitem__, default=""),
    }


def _association(first: Array, second: Array) -> float:
    """Return the χ² of two groupings, less what chance would give it."""
    counts = cross_table(first, second)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(first)
    return float(np.sum(counts**2 / expected) - len(first) - np.prod(np.subtract(counts.shape, 1)))


def _of_units(
    geometry: Geometry, units: Array, codes: Array, given: list[Array], conditions: Iterable[Matrix]
) -> tuple[Geometry, Array, list[Matrix]]:
    """Return each unit's mean row, its group, and its shares of the levels of some of `given`.

    Those are the groupings that vary between the units. The effects of the others, as of visits,
    are measured within the units, and taken out.
    """
    members, firsts = indicators(units), np.unique(units, return_index=True)[1]
    averages = sparse.diags_array(1 / np.bincount(units)) @ members.T
    within, shares = [], [averages @ each for each in conditions]
    for codes_given in given:
        if _count(codes_given) == 1 or _share_within(codes_given, units) >= 0.5:
            within.append(codes_given)
        else:
            shares.append(averages @ indicators(codes_given))
    design = indicators(np.zeros_like(units), *within)
    totals, levels = members.T @ design, averages @ design
    root = whitener((design.T @ design - totals.T @ levels).toarray(), len(units))

    def means(rows: Array) -> Array:
        plain = averages @ rows
        effects = root @ (root.T @ (design.T @ rows - totals.T @ plain))
        adjusted = plain - levels @ effects
        return np.asarray(adjusted - adjusted.mean(axis=0))

    return geometry.mapped(means), codes[firsts], shares


def _dispersion(geometry: Geometry, codes: Array, work: float) -> Outcome:
    """Test whether the rows lie equally far from the centres of their groups."""
    sizes = np.bincount(codes)
    means = (indicators(codes) @ sparse.diags_array(1 / sizes)).T
    squares = geometry.squares - 2 * geometry.products(means, codes)
    reach = np.sqrt(np.abs(squares + geometry.lengths(means)[codes]))
    # A small group lies closer to its own centre (Stier and others 2013).
    reach *= np.sqrt(sizes / np.maximum(sizes - 1, 1))[codes]
    if np.count_nonzero(sizes > 2) < 2:
        return Outcome(0, np.nan)
    kept = sizes[codes] > 2
    return partial_test(Geometry(reach[:, None]).of_rows(kept), _among(codes, kept), (), work)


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
    # In an uneven design, a protected grouping gets the errors of the conditions' estimates.
    is_doubted = _fails_by_units(tests) | tests.get("protected", False) & (tests["p_value"] > LEVEL)
    return list(tests.index[is_doubted | _borrows(tests) & (tests["marginal_r2"] < rivals)])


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
    return sentences


def group_cautions(tests: pd.DataFrame) -> list[str]:
    """Say why the groupings that only seem to differ are not credited."""
    clear = clear_groupings(tests)
    doubted = tests[_fails_by_units(tests) | _borrows(tests)].drop(
        index=clear.index, errors="ignore"
    )
    doubted = doubted.sort_values("r2", ascending=False)
    pairs = pd.Index([frozenset(pair) for pair in doubted["goes_with"].items()])
    is_echo = pairs.duplicated() & doubted["marginal_p_value"].isna()
    return [Caution(_no_effect(*each)) for each in doubted[~is_echo].head(_REPORTED).iterrows()]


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
            f"Rows of one {quoted(test['units'])} are not independent. Compared as wholes, they do "
            f"not show the groups of {quoted(name)} to differ ({p_words(test['p_value'])})."
        )
    said = f"{quoted(name)} goes with {quoted(test['goes_with'])}. "
    said += f"Alone it accounts for {percent(test['r2'])}"
    if np.isnan(p := test["marginal_p_value"]):
        return f"{said}, but its effect cannot be told from that of the other groupings."
    return (
        f"{said}, but beyond the other groupings for {percent(max(test['marginal_r2'], 0))}, which "
        f"could be chance{' among so many tests' * bool(p <= LEVEL)} ({p_words(p)})."
    )


# Permutation tests of supplementary numbers, by their arrows on the first two axes.


def arrow_tests(scores: pd.DataFrame, numbers: pd.DataFrame) -> pd.DataFrame | None:
    """Regress each number on the first two axes, as vegan's `envfit` does."""
    plane, rows = scores.iloc[:, :2], {}
    for name, column in numbers.items():
        known = np.isfinite(column.to_numpy())
        if (n := int(known.sum())) <= plane.shape[1] + 1 or not np.ptp(column[known]):
            continue
        x, y = (each.to_numpy(float)[known] for each in (plane, column))
        x, y = x - x.mean(axis=0), y - y.mean()
        y, basis = y / np.hypot.reduce(y), np.linalg.svd(x, full_matrices=False)[0]
        explained, slopes = _explained(basis, y), np.linalg.lstsq(x, y)[0]
        r2, k = float(explained(np.arange(n)[None])[0]), x.shape[1]
        count = affordable_permutations(WORK / numbers.shape[1] * (n < _MANY_ROWS), SHUFFLE * n)
        p = (
            p_value(explained, n, n, count, 0)
            if count
            else special.betainc((n - k - 1) / 2, k / 2, max(1 - r2, 0))
        )
        direction = slopes / (np.hypot.reduce(slopes) or 1)
        rows[name] = dict(zip(plane.columns, direction, strict=True)) | {"r2": r2, "p_value": p}
    return pd.DataFrame.from_dict(rows, "index") if rows else None


def _explained(basis: Array, unit: Array) -> Callable[[Array], Array]:
    return lambda orders: np.sum((unit[orders] @ basis) ** 2, axis=1)
