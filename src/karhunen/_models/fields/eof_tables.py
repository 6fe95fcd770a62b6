"""The tables and words of an EOF analysis."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from karhunen._linalg.routes.decompose import decompose
from karhunen._messages import listing, parameter, plural, quoted
from karhunen._models.fields import eof_steps
from karhunen._models.fields.eof_steps import Field
from karhunen._models.fields.grid import is_dataset, without_clear_codes
from karhunen._models.fields.snapshots import cell_labels, cell_table, step_labels, variable_title
from karhunen._models.pca.pca import PCA, Held
from karhunen._results.captions import EOFS
from karhunen._results.description import Cells, Description, cloud, table_of, variance_table
from karhunen._roles.study import Roles, Study
from karhunen._sources.arrays import Array, reciprocal
from karhunen._tables.conventions import NO_CONVENTIONS
from karhunen._tables.names import by_component, component_names, positions
from karhunen._tables.table import as_table
from karhunen.errors import ParameterError

_BEYOND = 3
"""Eigenvalues to find past those kept. The last mode is judged against the next."""
_DESCRIBED = 3
_DOMINANT = 0.9


@dataclass(frozen=True)
class Modes:
    pca: PCA
    scores: Array
    loadings: Array
    """Both are of the snapshots and cells that hold data."""
    is_analytic: bool
    parameters: dict[str, Any]

    def real(self, values: Array) -> Array:
        return values.real if self.is_analytic else values


def study_of(data: Any, roles: Roles, field_of: Callable[[Any], Field], weights: Any) -> Study:
    """`columns` and `exclude` choose among a Dataset's variables."""
    if roles.y is not None or roles.weights is not None:
        raise ParameterError(
            f"EOF takes no y or row weights. Give areas as {parameter('cell_weights')}."
        )
    names = list(data.data_vars) if is_dataset(data) else []
    if names and (roles.columns or roles.exclude):
        chosen = set(positions(roles.columns or names, names, "variable"))
        chosen -= set(positions(roles.exclude, names, "variable"))
        # As coordinates, the others can still be named as weights.
        data = data.set_coords([name for at, name in enumerate(names) if at not in chosen])
        roles = replace(roles, columns=(), exclude=())
    codes, ranges, notes = NO_CONVENTIONS, None, list[str]()
    if not roles.keeps_codes:
        data, codes, ranges, notes = without_clear_codes(data)
    field = field_of(data)
    snapshots = field.snapshots
    cells = cell_labels(snapshots.grids, np.flatnonzero(snapshots.cells))
    study = Study.of_data(field, step_labels(snapshots.times)[snapshots.steps], cells, roles)
    used = [grid.name for grid in snapshots.grids]
    if isinstance(weights, str):
        used.append(weights)
    others = [name for name in getattr(data, "data_vars", ()) if name not in used]
    aside = f"Set aside, as they are not fields of snapshots: {listing(others)}."
    return replace(study, notes=(*[aside] * bool(others), *notes), conventions=codes, ranges=ranges)


def describe(modes: Modes, study: Study) -> Description:
    field: Field = study.data
    pca, snapshots = modes.pca, field.snapshots
    fitted, scores = Held(pca).decomposition, modes.scores
    deviations = _spectrum(modes, field)
    labels = cell_labels(snapshots.grids, np.arange(len(snapshots.cells)))
    loadings = np.full((len(labels), pca.n_components_), np.nan, modes.loadings.dtype)
    loadings[snapshots.cells] = modes.loadings.T
    between = pca.factor_correlation_ if pca.rotation else np.eye(pca.n_components_)
    used = loadings[snapshots.cells]
    held = np.sum((used @ between) * used.conj(), axis=1).real
    summary = {
        "weight": field.weights,
        "mean": modes.real(pca.mean_),
        "sd": fitted.spread / (2**0.5 if modes.is_analytic else 1),
        "communality": held * reciprocal(fitted.spread**2),
    }
    tables = {
        "eigenvalues": variance_table(deviations**2, (deviations / fitted.total) ** 2),
        "components": variance_table(pca.explained_variance_, pca.explained_variance_ratio_),
        "north": _north(modes, deviations**2, scores),
        "patterns": by_component(loadings, labels),
        "cells": cell_table(snapshots.grids, labels),
        "cell_summary": pd.DataFrame(summary, labels[snapshots.cells]),
        **cloud("row", study.index, scores, None, study.masses),
    }
    if modes.pca.rotation:
        tables["factor_correlation"] = by_component(between, component_names(len(between)))
    numbers = eof_steps.variable_numbers(snapshots)
    shares = np.bincount(numbers, (fitted.spread * fitted.gain / fitted.total) ** 2)
    if len(snapshots.grids) > 1:
        is_own = numbers == np.arange(len(snapshots.grids))[:, None]
        titles = [variable_title(grid) for grid in snapshots.grids]
        tables["variable_shares"] = by_component(is_own @ np.abs(Held(pca).axes.T) ** 2, titles)
    return Description(
        title="Hilbert EOF analysis" if modes.is_analytic else "EOF analysis",
        methods=_methods(modes, field),
        tables=tables,
        notes=_notes(modes, field, shares),
        cells=Cells(table_of(snapshots.matrix, labels[snapshots.cells]), gain=Held(pca).gain),
        findings=[*_centres(tables), *_separation(tables["north"], bool(modes.pca.rotation))],
    )


def _spectrum(modes: Modes, field: Field) -> Array:
    pca, fitted = modes.pca, Held(modes.pca).decomposition
    if (count := min(pca.n_components_ + _BEYOND, fitted.rank)) <= pca.n_components_:
        return fitted.deviations
    if field.snapshots.n_gaps:
        rows = as_table(pca.impute(field.snapshots.source)).source
    else:
        rows = eof_steps.signal(field.snapshots, modes.is_analytic)
    more = decompose(rows, replace(Held(pca).options.settings, n_components=count)).deviations
    return np.concatenate([fitted.deviations, more[pca.n_components_ :]])


def _north(modes: Modes, eigenvalues: Array, scores: Array) -> pd.DataFrame:
    """A mode is separated if its error bar meets neither neighbour's (North and others 1982)."""
    n, k = scores.shape
    if modes.pca.rotation:  # Back to the series of the eigenvalues.
        scores = (
            scores * reciprocal(Held(modes.pca).score_deviations) @ modes.pca.rotation_matrix_.T
        )
    # Even the analytic signal of white noise is correlated from step to step.
    scores = modes.real(scores.astype(np.promote_types(scores.dtype, float)))
    lagged = np.abs(np.sum(scores[1:] * scores[:-1].conj(), axis=0))
    memory = (lagged * reciprocal(np.sum(np.abs(scores) ** 2, axis=0))) ** 2
    # The snapshots that count for a variance, under AR(1) (Bretherton and others 1999).
    effective = np.maximum(n * (1 - memory) / (1 + memory), 1)
    errors = eigenvalues * (2 / n) ** 0.5
    is_clear = np.r_[True, -np.diff(eigenvalues) > errors[:-1] + errors[1:], True]
    columns = {
        "eigenvalue": eigenvalues[:k],
        "error": errors[:k],
        "separated": (is_clear[:-1] & is_clear[1:])[:k] & ~Held(modes.pca).decomposition.is_null,
        "effective_snapshots": effective,
        "error_with_persistence": eigenvalues[:k] * np.sqrt(2 / effective),
    }
    return pd.DataFrame(columns, component_names(k))


def _centres(tables: dict[str, pd.DataFrame]) -> list[str]:
    sentences, is_one = [], "variable_shares" not in tables
    for name, share in tables["components"]["proportion"].head(_DESCRIBED).items():
        pattern, is_complex = tables["patterns"][name], tables["patterns"][name].dtype.kind == "c"
        if not pattern.abs().max() > 0:
            continue
        if not is_one:  # Values in different units cannot be compared.
            parts = tables["variable_shares"][name]
            words = f"draws {parts.max():.0%} of its variance from {quoted(parts.idxmax())}"
        elif not is_complex and min(pattern.max(), -pattern.min()) > 0.3 * pattern.abs().max():
            words = f"contrasts {pattern.idxmax()} (high) with {pattern.idxmin()} (low)"
        else:
            words = f"is strongest at {pattern.abs().idxmax()}"
        sentences.append(f"{EOFS(name)} ({share:.1%}) {words}.")
    return sentences


def _separation(north: pd.DataFrame, is_rotated: bool) -> list[str]:
    mixed, before = north.index[~north["separated"]], " before rotation" * is_rotated
    if not len(mixed):
        sentences = [f"By North's rule, every mode{before} is separated from its neighbours."]
    else:
        sentences = [
            f"By North's rule, these modes{before} are not separated from a neighbour, and "
            f"another sample could mix their patterns: {EOFS.listing(mixed)}."
        ]
    widening = (north["error_with_persistence"] / north["error"])[north["separated"]]
    if widening.max() > 1.5:
        sentences.append(
            "That rule takes snapshots as independent. These series persist, which makes the "
            f"errors up to {widening.max():.1f} times as large."
        )
    return sentences


def _weighting(modes: Modes, field: Field) -> str:
    parts = ["the cosine of its latitude"] * bool(field.latitudes)
    parts += ["the weight given for it"] * (modes.parameters["cell_weights"] is not None)
    if not parts:
        return "Every cell counted the same, whatever its area."
    return f"Each cell's variance was multiplied by {' and by '.join(parts)}."


def _scaling(modes: Modes) -> str:
    if modes.parameters["scale"] == "variable":
        return "Each variable was scaled to a total variance of one."
    return (
        "Each cell was standardised."
        if modes.parameters["scale"]
        else "Cells were centred, not standardised."
    )


def _notes(modes: Modes, field: Field, shares: Array) -> list[str]:
    snapshots = field.snapshots
    titles = [variable_title(grid) for grid in snapshots.grids]
    notes = [
        f"Rows are the snapshots along {quoted(snapshots.times.dims[0])}, and columns the cells "
        f"of {listing(titles)}.",
        _weighting(modes, field),
        f"{_scaling(modes)} No trend or seasonal cycle was removed.",
    ]
    if masked := np.count_nonzero(~snapshots.cells):
        why = "are blank throughout"
        if modes.parameters["missing"] == "mask" and snapshots.n_patchy:
            why = f"are blank, {snapshots.n_patchy:,} of them at some steps only"
        notes.append(
            f"Left out: {masked:,} of {plural(len(snapshots.cells), 'cell')}, which {why}."
        )
    if empty := np.count_nonzero(~snapshots.steps):
        notes.append(f"Left out: {plural(int(empty), 'snapshot')} without any data.")
    if snapshots.n_gaps:
        notes.append(
            f"{plural(snapshots.n_gaps, 'gap')} in {plural(snapshots.n_patchy, 'cell')} "
            f"{'was' if snapshots.n_gaps == 1 else 'were'} estimated from the modes."
        )
    if len(shares) > 1 and modes.parameters["scale"] is False and shares.max() > _DOMINANT:
        notes.append(
            f"Variable {quoted(titles[int(shares.argmax())])} dominates, with {shares.max():.0%} "
            "of the variance. Unless the units are comparable, use "
            f"{parameter('scale', 'variable')}."
        )
    if modes.is_analytic:
        notes.append(
            "The Hilbert transform takes the record as periodic, so the series are least reliable "
            "near its ends. The analytic signal has twice the field's variance."
        )
    return notes


def _methods(modes: Modes, field: Field) -> str:
    text = (
        f"Rows were snapshots and columns grid cells. {_scaling(modes)} {_weighting(modes, field)}"
    )
    if field.snapshots.n_gaps:
        text += " Gaps were estimated by regularised iterative PCA (Josse and Husson 2012)."
    if modes.is_analytic:
        text += " Each cell's series was made complex by its Hilbert transform, without padding."
    if modes.pca.rotation:
        text += f" The modes were rotated by {modes.pca.rotation}, with Kaiser normalisation."
    return f"{text} Sampling errors follow North and others (1982)."
