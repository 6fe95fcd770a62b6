"""Rows and columns that sum others, and would pass for one more observation or variable."""

import re
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import pandas as pd

from karhunen._roles.draft import Draft, no_measurement
from karhunen._roles.headings import spaced_words
from karhunen._roles.verdicts import Verdict
from karhunen._sources.arrays import Array
from karhunen._tables.names import at_the_ends

TOTAL_WORDS = (
    r"(grand ?|sub-? ?)?(totals?|sum|summe|gesamt(summe|ergebnis)?|insgesamt|totaal|totale|"
    r"total général|somme|suma|soma|итого|всего|"
    r"합계|총계|소계|총합|총점|계|合計|合计|总计|総計|小計|σ)"
)
MEAN_WORDS = (
    r"(means?|average|avg|mittelwert|durchschnitt|moyenne|media|média|promedio|среднее|"
    r"평균|平均值?)"
)
COLUMNS_SUMMED = 100
_HEADING = re.compile(
    rf"(?<![^\W_])({TOTAL_WORDS}|{MEAN_WORDS}|tot|score|all|overall|전체)(?![^\W\d_])|합계|총점|평균|^총"
)
TOTAL_LABEL = rf"(?i)(^|[ (_-]){TOTAL_WORDS}($|[ :)_-])|^(all|overall|전체|전국)($| )"
"""For Python's `re` and Arrow's RE2 alike."""
_ROUNDING = 1e-3
_SAMPLED_CELLS = 10**6
_SAMPLED_ROWS = 200
_MOST_SEARCHED, _MOST_UNHEADED = 300, 60
_LOOSELY = 0.02
"""Among enough rows, nothing but their total comes so near to it."""
_MOST_SUBTOTALLED, _MOST_UNLABELLED = 20_000, 2000


def _agreement(row: Array, sums: Array, slack: float = _ROUNDING) -> tuple[int, int]:
    """Return in how many columns a row has these sums, and in how many it could have."""
    known = np.isfinite(row) & np.isfinite(sums) & (sums != 0)
    return int(np.isclose(row[known], sums[known], slack, 0).sum()), int(known.sum())


def _is_enough(agree: int, known: int, n_rows: int) -> bool:
    """Whether a row agrees with the sums in enough columns to be their total.

    Small whole numbers add up by chance, and a row of totals may hold rates as well.
    """
    return agree >= max(2 if n_rows > 8 else 3, (0.3 if n_rows > 15 else 0.75) * known)


def labelled_totals(labels: pd.Index) -> list[int]:
    """Return the positions of labels such as "Total", "North total" and "All"."""
    if labels.dtype.kind in "iufM" or len(labels) > _MOST_SUBTOTALLED:
        return []
    return [place for place, label in enumerate(labels) if re.search(TOTAL_LABEL, str(label))]


def total_rows(columns: Sequence[Array], labelled: Sequence[int] = ()) -> list[int]:
    """Return the positions of the rows that sum all the others, or a run of rows beside them.

    Less is asked of those that are `labelled` as totals.
    """
    columns = [x for x in columns[:COLUMNS_SUMMED] if x.dtype.kind in "iuf"]
    if not columns or (n := len(columns[0])) < 4 - bool(labelled):
        return []
    with np.errstate(all="ignore"):
        is_short = n <= (_MOST_SUBTOTALLED if labelled else _MOST_UNLABELLED)
        subtotals = _subtotals(columns, set(labelled)) if is_short else []
        return sorted({*subtotals, *_grand_total(columns, subtotals, labelled)})


def _grand_total(columns: list[Array], subtotals: list[int], labelled: Sequence[int]) -> list[int]:
    n, likely = len(columns[0]), set(labelled[:20])
    slack = _LOOSELY if n > 10 and len(columns) > 2 else _ROUNDING
    for values in columns[: 10 if n <= _MOST_SUBTOTALLED else 3]:
        top = int(np.argmax(values))
        top = int(np.argmax(np.fmax(values, 0))) if np.isnan(values[top]) else top
        whole = _sum_of(values) - _sum_of(values[subtotals])
        if np.isclose(whole, [2 * values[top], 3 * values[top]], slack).any():
            likely.add(top)
    if not (likely := likely - set(subtotals)):
        return []
    sums = np.array([_sum_of(values) - _sum_of(values[subtotals]) for values in columns])
    # Where a column has two or three entries, one is the sum of the rest quite often.
    is_full = np.array([np.count_nonzero(np.nan_to_num(x)) >= min(n, 5) for x in columns])
    for position in sorted(likely):
        row = np.array([values[position] for values in columns], float)
        copies = [x for x in {0, position, n - 1} if all(v[x] == v[position] for v in columns)]
        rest = sums - row * max(len(copies), 1)
        agree, known = _agreement(row, rest)
        near = _agreement(row[is_full], rest[is_full], slack)[0]
        if (
            (position in labelled and agree >= max(1, known / 4))
            or _is_enough(_agreement(row[is_full], rest[is_full])[0], known, n)
            or near >= max(3, 0.75 * known)
        ):
            return copies or [position]
    return []


def _sum_of(values: Array) -> float:
    total = values.sum(dtype=float)  # Quicker than nansum, which copies.
    return float(np.nansum(values) if np.isnan(total) else total)


def _subtotals(columns: list[Array], labelled: set[int]) -> list[int]:
    """Return the rows that each sum the run of rows above them, or each the run below."""
    cells = np.nan_to_num(np.array(columns[:20], float).T)
    cells, n = cells[:, cells.any(axis=0)], len(cells)
    for order in (np.arange(n), np.arange(n)[::-1]):
        rows = cells[order]
        places, start = list[int](), 0
        before = np.r_[np.zeros((1, rows.shape[1])), np.cumsum(rows, axis=0)]
        is_labelled = np.isin(order, list(labelled))
        while start < n - 1 and (len(places) > 1 or start < n - 2):
            agree = np.isclose(rows[start:], before[start:-1] - before[start], _ROUNDING, 0)
            agree = (agree & (rows[start:] != 0)).sum(axis=1)
            filled = np.count_nonzero(rows[start:], axis=1)
            is_sum = np.where(is_labelled[start:], 4 * agree >= filled, 4 * agree >= 3 * filled)
            is_sum &= agree >= np.where(is_labelled[start:], 1, 3)
            if not is_sum.any() or len(places) > 1000:
                break
            places.append(start + int(np.argmax(is_sum)))
            start = places[-1] + 1
        is_named = is_labelled[places].all()
        # Unlabelled ones must account for every row but a grand total, and not merely repeat rows.
        if len(places) > 1 and (is_named or (start >= n - 1 and n >= 3 * len(places))):
            return [int(position) for position in order[places]]
    return []


def sums_and_means(draft: Draft) -> Iterator[Verdict]:
    names = draft.in_table(draft.numbers())
    if len(draft.frame) < 3 or not names or draft.needs.cells == "categories":
        return
    totals, near_totals = _total_columns(draft.cells(names))
    for name in near_totals:
        yield no_measurement(name, "supplementary", "totals of other columns").as_doubt()
    for name in totals:
        yield no_measurement(name, "supplementary", "sums or means of other columns")


def _total_columns(numbers: pd.DataFrame) -> tuple[list[Hashable], list[Hashable]]:
    """Return the columns that sum three or more beside them, or if so headed any run of two.

    Those that are so headed, and only nearly follow from the others, come second.
    """
    n, p = numbers.shape
    n_sampled = min(_SAMPLED_ROWS, max(_SAMPLED_CELLS // p, 30))
    cells = numbers.iloc[:: max(n // n_sampled, 1)].to_numpy(float, na_value=np.nan)
    is_complete = ~np.isnan(cells).any(axis=1)
    cells = cells[is_complete] if is_complete.sum() >= min(len(cells), 10) else np.nan_to_num(cells)
    if p < 3 or not 1e-100 < np.abs(cells).max() < 1e100:
        return [], []
    names = {j: spaced_words(str(numbers.columns[j])) for j in at_the_ends(p)}
    headed = {j for j, name in names.items() if _HEADING.search(name.lower())}
    left = list(range(p))
    totals: list[Hashable] = []
    unheaded = set(range(p) if p <= _MOST_UNHEADED else (0, p - 1)) - headed
    sought = [*sorted(headed)[:_MOST_SEARCHED], *sorted(unheaded)]
    for attempt, j in enumerate(sought * 2):
        if attempt == len(sought) and not totals:  # Only one total can hide another.
            break
        if j in left and len(left) > 2:
            others = cells[:, [each for each in left if each != j]]
            if _is_total(cells[:, j], others, None if j in headed else left.index(j)):
                left.remove(j)
                totals.append(numbers.columns[j])
    parts = cells[:, [j for j in left if j not in headed]]
    doubtful = [j for j in sorted(headed) if j in left and re.search(TOTAL_LABEL, names[j])][:20]
    return totals, [numbers.columns[j] for j in doubtful if _follows_from(cells[:, j], parts)]


def _follows_from(column: Array, parts: Array) -> bool:
    """Whether most rows follow from two or more parts, each with a weight of about 1 or -1."""
    if not 1 < parts.shape[1] < len(parts) / 3 or not column.std():
        return False
    design, rows = np.c_[parts, np.ones(len(parts))], np.arange(len(parts))
    for _ in range(2):  # The second fit is without any slips.
        slopes = np.linalg.lstsq(design[rows], column[rows])[0]
        errors = np.abs(design @ slopes - column)
        rows = np.argsort(errors)[: int(0.9 * len(errors))]
    ones = np.sum(np.abs(np.abs(slopes[:-1]) - 1) < 0.15)
    spread = np.median(np.abs(column - np.median(column)))
    return bool(ones > 1 and np.median(errors) < 0.1 * spread)


def _is_total(column: Array, others: Array, place: int | None) -> bool:
    """Whether a column totals a run of others, which must adjoin `place` if that is given."""
    p, is_headed = others.shape[1], place is None
    if np.count_nonzero(column) < (3 if is_headed else 5) or (not is_headed and p < 3):
        return False
    before = np.c_[np.zeros(len(others)), np.cumsum(others, axis=1)]
    starts, ends = np.triu_indices(p + 1, 2) if is_headed and p <= _MOST_SEARCHED else ([0], [p])
    if place is not None and p < _MOST_UNHEADED:
        left, right = list(range(place - 2)), list(range(place + 3, p + 1))
        starts, ends = [0, *left, *[place] * len(right)], [p, *[place] * len(left), *right]
    starts, ends, means = np.array(starts), np.array(ends), before.mean(axis=0)
    for divisors in (np.ones(len(starts)), ends - starts)[: 1 + is_headed]:
        gaps = np.abs((means[ends] - means[starts]) / divisors - column.mean())
        for run in np.argsort(gaps)[: 20 if is_headed else 1]:
            errors = (before[:, ends[run]] - before[:, starts[run]]) / divisors[run] - column
            # The least of so many parts must matter, or a near copy would be a total.
            parts = others[:, starts[run] : ends[run]]
            second = np.sort(parts.std(axis=0))[-2 if is_headed else -3] / divisors[run]
            error, count = np.sqrt(np.mean(errors**2)), parts.shape[1]
            if error < 0.2 * second and (
                error <= _rounding(column) + _rounding(parts) * count**0.5 / divisors[run]
            ):
                return True
    return False


def _rounding(values: Array) -> float:
    """Return half a unit in the last place that these numbers were written to."""
    for unit in 10.0 ** -np.arange(7):
        if np.allclose(values / unit, np.round(values / unit), 0, 1e-4):
            return float(unit / 2)
    return float(1e-6 * np.abs(values).max())
