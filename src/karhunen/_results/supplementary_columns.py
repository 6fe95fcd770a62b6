"""Columns that did not shape the axes, placed on them (Lebart, Morineau and Piron 1995)."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse, special

from karhunen._linalg.summaries.constancy import is_constant
from karhunen._results.description import point_tables
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array, Matrix, reciprocal
from karhunen._tables.names import by_component


def correlation_p_values(correlations: Array, n: float | Array) -> Array:
    """Return two-sided p-values of the t test that a correlation is zero."""
    return share_p_values(np.abs(correlations) ** 2, 1, n)


def share_p_values(explained: Array, predictors: int, n: float | Array) -> Array:
    """Return p-values of the F test that so many predictors explain nothing."""
    freedom = np.maximum(n - predictors - 1, 1e-300)
    return np.asarray(special.betainc(freedom / 2, predictors / 2, np.clip(1 - explained, 0, 1)))


def _centred(values: Array, masses: Array) -> tuple[Array, Array]:
    """Return deviations from the weighted mean, and the standard deviations."""
    centred = values - masses @ values
    return centred, np.sqrt(np.einsum("i,i...,i...", masses, centred.conj(), centred).real)


def correlations_with(scores: Array, values: Array, masses: Array) -> Array:
    """Return each column's weighted correlation with each component."""
    (scores, spread), (values, deviations) = _centred(scores, masses), _centred(values, masses)
    products = values.T @ (scores.conj() * masses[:, None])
    return np.asarray(products * reciprocal(deviations)[:, None] * reciprocal(spread))


def variable_tables(
    scores: Array, variables: pd.DataFrame, masses: Array, n: float, ddof: float | None
) -> dict[str, pd.DataFrame]:
    """Place numeric columns, each by the rows in which it has a value."""
    correlations = np.full((variables.shape[1], scores.shape[1]), np.nan, scores.dtype)
    lengths, sizes = np.ones((2, len(correlations), 1))
    for row, values in enumerate(variables.to_numpy().T):
        known = np.isfinite(values) & (masses > 0)
        if known.any() and not is_constant(values[known, None])[0]:
            shares, sizes[row] = masses[known] / masses[known].sum(), n * masses[known].sum()
            correlations[row] = correlations_with(scores[known], values[known, None], shares)[0]
            if ddof is not None:
                correction = np.sqrt(sizes[row] / max(sizes[row, 0] - ddof, 1))
                lengths[row] = _centred(values[known], shares)[1] * correction
    tables = {
        "coordinates": correlations * lengths,
        "cos2": np.abs(correlations) ** 2,
        "correlations": correlations,
        "p_value": correlation_p_values(correlations, sizes),
    }
    return {
        f"supplementary_column_{name}": by_component(values, variables.columns)
        for name, values in tables.items()
    }


def category_tables(
    scores: Array,
    groups: pd.DataFrame,
    masses: Array,
    n: float,
    centre_distances: Callable[[Matrix], Array] | None,
) -> dict[str, pd.DataFrame]:
    """Place each category at the centre of its rows. Rows without a category are left out."""
    parts = [
        _one_variable(scores, column, masses, n, centre_distances)
        for _, column in groups.items()
        if masses[column.notna()].any()
    ]
    return {name: pd.concat([part[name] for part in parts]) for name in (parts or [{}])[0]}


def _one_variable(
    scores: Array,
    column: pd.Series,
    masses: Array,
    n: float,
    centre_distances: Callable[[Matrix], Array] | None,
) -> dict[str, pd.DataFrame]:
    column = column if masses.all() else column.where(masses > 0)
    if not column.value_counts(sort=False).all():
        column = column.cat.remove_unused_categories()
    codes, levels = column.cat.codes.to_numpy(), column.cat.categories
    rows = np.flatnonzero(codes >= 0)
    n, masses = n * masses[rows].sum(), masses[rows] / masses[rows].sum()
    shares = np.bincount(codes[rows], masses)
    shape = (len(levels), len(codes))
    averages = sparse.csr_array((masses / shares[codes[rows]], (codes[rows], rows)), shape)
    centres = averages @ scores
    spread = _centred(scores if len(rows) == len(scores) else scores[rows], masses)[1]
    offsets = (centres - shares @ centres) * reciprocal(spread)
    # The correlation of the scores with each category's indicator.
    correlations = offsets * np.sqrt(shares * reciprocal(1 - shares))[:, None]
    eta2 = shares @ np.abs(offsets) ** 2
    names = pd.Index([f"{column.name}={level}" for level in levels])
    distances = None if centre_distances is None else centre_distances(averages)
    members = {"variable": column.name, "level": levels, "count": np.bincount(codes[rows])}
    eta2_p = share_p_values(eta2, max(len(levels) - 1, 1), n)
    return {
        **point_tables("category", names, centres, distances),
        "category_v_test": by_component(correlations * np.sqrt(max(n - 1, 0)), names),
        "category_p_value": by_component(correlation_p_values(correlations, n), names),
        "category_members": pd.DataFrame(members, names),
        "eta2": by_component(eta2[None], [column.name]),
        "eta2_p_value": by_component(eta2_p[None], [column.name]),
    }


def class_places(scores: Array, labels: pd.Series, study: Study) -> dict[str, pd.DataFrame]:
    """Return the centres of the classes and of any groups.

    The axes were chosen to part the classes, so the usual tests of a group do not hold.
    """
    classes = labels.astype("category").to_frame()
    masses, n = study.masses, study.sample_size
    tables = category_tables(scores, study.groups, masses, n, None)
    places = category_tables(scores, classes, masses, n, None)
    for name in ("category_coordinates", "category_members"):
        tables[name] = pd.concat([places[name], tables.get(name)])
    return tables | {"groups": classes}
