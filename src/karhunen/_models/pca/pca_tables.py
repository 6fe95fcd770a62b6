"""The tables and words of a PCA."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from karhunen._linalg.blanks.filler import Filler
from karhunen._linalg.fitted.projection import project
from karhunen._linalg.fitted.residuals import Plane
from karhunen._linalg.routes.decomposition import Decomposition
from karhunen._messages import Caution, plural, quoted
from karhunen._models.pca import outliers
from karhunen._models.pca.component_count import whole_spectrum
from karhunen._models.pca.fitting import Options, attributes_of
from karhunen._results.description import (
    Cells,
    Description,
    and_scaled,
    point_tables,
    scaling_note,
    variance_table,
)
from karhunen._results.relations import near_constant_relations, variable_subset
from karhunen._results.supplementary_columns import correlation_p_values
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array, Matrix, reciprocal
from karhunen._sources.device import device_of
from karhunen._sources.source import Block, DenseSource
from karhunen._statistics.axis_tests import close_axes_notes
from karhunen._statistics.partial_test import Geometry
from karhunen._tables.names import by_component, component_names
from karhunen._tables.table import Table, as_table

_RELATED_COLUMNS = 500
_SUBSET_WORK = 3 * 10**8


@dataclass(frozen=True)
class Fit:
    """What a fitted PCA hands over to be described."""

    decomposition: Decomposition
    options: Options
    filler: Filler | None
    """None if there were no blanks."""
    attributes: dict[str, Array]
    """The public ones, on the host. A user may have flipped an axis in them."""
    scores: Callable[[Table], Array]
    """Not whitened."""


def describe(fit: Fit, study: Study, completed: Table, looks_again: bool) -> Description:
    """Find a PCA's whole spectrum and its outliers, and return its tables and words.

    `completed` is the study's table with its blanks filled. With `looks_again`, outliers get a
    robust second look and groups can be tested.
    """
    fitted, settings = fit.decomposition, fit.options.settings
    plane = Plane(fitted, fit.filler or Filler.of(fitted))
    names = study.table.column_labels
    is_nipals = fit.filler is not None and fit.filler.signal is None
    whole = fitted  # With every axis, for the scree plot and the limits.
    if len(fitted.axes) < fitted.rank and not is_nipals:
        whole = whole_spectrum(completed.weighted(study.weights).source, settings, fitted)
    listed = max(min(whole.rank, len(whole.axes)), len(fitted.axes))
    eigenvalues = variance_table(whole.deviations[:listed] ** 2, whole.shares[:listed])
    shares = fit.attributes["explained_variance_ratio_"]

    t2, spe, distances = outliers.distances(plane, study.table)
    bounds = outliers.training_limits(fitted, whole, spe, study.sample_size)
    diagnostics = outliers.alarm_table(t2, spe, bounds, study.index)
    flagged = outliers.flagged_rows(diagnostics, bounds)
    in_tail, closing = flagged[:0], list[str]()
    if looks_again:
        flagged, in_tail, closing = outliers.look_again(flagged, completed, study, fitted, settings)
    clean = outliers.plane_without(flagged, plane, completed, study, settings)
    tables = {
        "eigenvalues": eigenvalues,
        "components": variance_table(fit.attributes["explained_variance_"], shares),
        **_column_tables(fit, names, study.sample_size),
        **point_tables("row", study.index, fit.scores(study.table), distances, study.masses),
        "diagnostics": diagnostics,
        "outliers": outliers.outlier_table(
            clean, study.table, diagnostics, flagged, study.wild_cells
        ),
    }
    if len(in_tail):
        tables["skewed_cells"] = outliers.tail_table(in_tail, completed, study, fitted)
    if (extra := study.extra_rows) is not None:
        reach = outliers.distances(plane, extra)[2]
        tables |= point_tables("supplementary_row", extra.index, fit.scores(extra), reach)
    if study.blank is not None:
        rows, columns = np.nonzero(study.blank)
        cells = {"column": names[columns], "estimate": completed.dense()[study.blank]}
        tables["estimated_cells"] = pd.DataFrame(cells, study.index[rows])

    geometry = None
    is_plain = completed.source.storage == "memory" and fitted.dtype.kind != "c"
    if looks_again and is_plain and (study.groups.shape[1] or study.extra_numbers.shape[1]):
        standard = completed.source.map_rows(plane.fill_unit_rows, len(names), np.dtype(float))
        geometry = Geometry(standard)

    def centre_distances(averages: Matrix) -> Array:
        if geometry is not None:
            return np.asarray(geometry.lengths(averages) * fitted.total**2)
        sums = averages @ completed.source.collect().values
        centres = plane.standardised(Block(sums).dense())
        return np.asarray(np.sum(np.abs(centres) ** 2, axis=1))

    description = Description(
        title="Principal component analysis",
        methods=_methods(fit, study),
        tables=tables,
        statistics=bounds,
        notes=_notes(fit, study),
        ddof=None if settings.scale else settings.ddof,
        centre_distances=centre_distances if isinstance(completed.source, DenseSource) else None,
        geometry=geometry,
        closing=list(map(Caution, closing)),
        cells=Cells(
            completed, extra, fitted.gain, study.masses, partial(_score_weights, fit, whole)
        ),
        widened=partial(_describe_further, fit, whole, study, completed),
    )
    if looks_again:
        description.methods += f" {outliers.methods(completed, study)}"
    if not fit.options.rotation:
        kept = len(fitted.axes)
        description.notes += close_axes_notes(whole.shares, kept, study.sample_size)
    if settings.center and not is_nipals and fitted.dtype.kind != "c" and whole.total:
        _add_last_components(description, whole, fit, study)
    return description


def _score_weights(fit: Fit, whole: Decomposition) -> Array:
    """Return each score's change for one unit more of each column, on all the axes."""
    kept = np.linalg.pinv(fit.attributes["components_"])
    return np.asarray(np.c_[kept, whole.axes[kept.shape[1] :].T] * whole.gain[:, None])


def _describe_further(
    fit: Fit, whole: Decomposition, study: Study, completed: Table, count: int
) -> Description:
    """Describe more axes than were kept, without rotation. Blanks keep their estimates."""
    rest = np.hypot.reduce([whole.rest, *whole.deviations[count:]])
    fitted = replace(whole, axes=whole.axes[:count], deviations=whole.deviations[:count], rest=rest)
    options, centre = replace(fit.options, rotation=None), fitted.moments.centre
    attributes = attributes_of(fitted, options, device_of(None), study.table.columns)
    fill = (fit.filler or Filler.of(fit.decomposition)).stand_in if options.allows_blanks else None
    wider = Fit(fitted, options, None, attributes, fit.scores)
    tables = _column_tables(wider, study.table.column_labels, study.sample_size)
    tables["components"] = variance_table(fitted.deviations**2, fitted.shares)
    for kind, rows in (("row", completed), ("supplementary_row", study.extra_rows)):
        if rows is not None:
            axes = fitted.axes.conj().T
            scores = project(
                rows.source, centre, fitted.spread, axes, fitted.dtype, fill, fitted.gain
            )
            tables |= point_tables(kind, rows.row_labels(len(scores)), scores)
    ddof = None if options.settings.scale else options.settings.ddof
    return Description("", "", tables, ddof=ddof)


def _column_tables(fit: Fit, names: pd.Index, n: float) -> dict[str, pd.DataFrame]:
    """Return the loadings, correlations, contributions and other tables of the columns."""
    fitted = fit.decomposition
    loadings = fit.attributes["loadings_"] * reciprocal(fitted.importance)[:, None]
    spread = (fitted.spread / fitted.scale)[:, None]
    if fit.filler is not None and fit.filler.signal is None and (by := fit.options.settings.scale):
        # NIPALS scales by the observed cells.
        spread = np.sign(spread) * (fitted.scale[:, None] if by == "pareto" else 1)
    structure, tables = loadings, {}
    if fit.options.rotation:
        between = fit.attributes["factor_correlation_"]
        structure = loadings @ between
        tables["factor_correlation"] = by_component(between, component_names(len(between)))
    correlations = structure * reciprocal(spread)
    parts = (loadings * structure.conj()).real * reciprocal(spread**2)
    variances = by_component(parts * fitted.spread[:, None] ** 2, names)
    variances["residual"] = np.maximum(1 - parts.sum(axis=1), 0) * fitted.spread**2
    axes = fit.attributes["components_"].T
    summary = {"mean": fitted.moments.centre.value, "sd": fitted.spread}
    return {
        "column_coordinates": by_component(loadings, names),
        "column_cos2": by_component(np.abs(correlations) ** 2, names),
        "column_contributions": by_component(np.abs(axes) ** 2, names),
        "column_correlations": by_component(correlations, names),
        "column_p_value": by_component(correlation_p_values(correlations, n), names),
        "column_variance": variances,
        "column_summary": pd.DataFrame(summary, names).assign(communality=parts.sum(axis=1)),
        "axes": by_component(axes, names),
        **tables,
    }


def _add_last_components(
    description: Description, whole: Decomposition, fit: Fit, study: Study
) -> None:
    """Add the tables of near-exact relations among columns, and of a subset that would do."""
    names, side, p = study.table.column_labels, *whole.axes.shape
    if side < whole.rank:
        return
    if side * side * p <= _SUBSET_WORK:
        root = whole.axes * (whole.deviations / whole.total)[:, None]
        description.tables["variable_subset"] = variable_subset(root, names)
    n = study.n_rows
    if study.blank is not None:  # Estimates would blur a relation, or invent one.
        is_complete = ~study.blank.any(axis=1) & (study.masses > 0)
        if (n := int(is_complete.sum())) <= p + 2 or p > _RELATED_COLUMNS:
            return
        rows = as_table(study.table.whole().exact()[is_complete]).source
        whole = whole_spectrum(rows, fit.options.settings)
    if not (1 < p <= _RELATED_COLUMNS and n > p + 2):
        return
    used = whole.spread * whole.gain > 0
    root = (whole.axes * whole.deviations[:, None])[:, used] / (whole.spread * whole.gain)[used]
    mean = whole.moments.centre.value
    relations, count = near_constant_relations(
        root.T @ root, mean[used], whole.spread[used], names[used], n
    )
    description.tables["relations"] = relations
    if count > len(relations):
        description.notes.append(
            f"{count} columns nearly follow from the others; {len(relations)} are written out."
        )


def _notes(fit: Fit, study: Study) -> list[str]:
    """Return the notes on scaling, on a column that dominates, and on blanks."""
    fitted, scale = fit.decomposition, fit.options.settings.scale
    has_weights = bool(fitted.total) and len(fitted.scale) > 1
    notes = [scaling_note(scale)] if scale or has_weights else []
    if has_weights and scale is not True:
        shares = (fitted.spread * fitted.gain / fitted.total) ** 2
        if shares.max() > (0.9 if len(shares) == 2 else 0.7):
            name = quoted(study.table.column_labels[int(np.argmax(shares))])
            notes.append(
                f"Column {name} dominates, with {shares.max():.0%} of the variance, so PC1 is "
                "little more than that column. Standardise, unless the units are comparable."
            )
    if study.blank is not None:
        cells = plural(int(study.blank.sum()), "missing cell was", "missing cells were")
        how = "estimated from the rest of the table"
        if fit.options.settings.fills_mean:
            how = "put at the mean of the column"
        elif fitted.info.solver == "nipals":
            how = "skipped by NIPALS"
        notes.append(f"{cells} {how}.")
        if (blank := study.blank.mean(axis=0)).max() > 0.3:
            name = quoted(study.table.column_labels[int(np.argmax(blank))])
            notes.append(f"Column {name} is {blank.max():.0%} missing, so its fit is overstated.")
    return notes


def _methods(fit: Fit, study: Study) -> str:
    """Return the Methods sentences on centring, scaling, blanks and rotation."""
    options, settings = fit.options, fit.options.settings
    steps = ("centred" * settings.center + and_scaled(settings.scale)).removeprefix(" and ")
    divisor = f"n - {settings.ddof:g}" if settings.ddof else "n"
    text = f"Columns were {steps or 'left as they were'}; variances divide by {divisor}."
    if study.blank is not None:
        how = "estimated by regularised iterative PCA (Josse and Husson 2012)"
        if settings.fills_mean:
            how = "put at their columns' means, and each row was scored from its other cells"
        elif fit.filler is not None:
            chosen = ", as cross-validation chose" * settings.validates_fill
            how += f" from {plural(len(fit.filler.axes), 'component')}{chosen}"
        how = "left out of the regressions of NIPALS" if settings.solver == "nipals" else how
        text += f" Missing cells ({study.blank.sum():,}, or {study.blank.mean():.1%}) were {how}."
    elif settings.fills_mean:
        text += (
            " Any blanks stood at their columns' means; rows were scored from their other cells."
        )
    if options.rotation:
        kaiser = "with" if options.kaiser else "without"
        text += (
            f" The components were rotated by {options.rotation}, {kaiser} Kaiser normalisation."
        )
    return text
