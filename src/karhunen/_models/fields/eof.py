"""Empirical orthogonal functions: the estimator, and the tables and words of its analysis."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from karhunen._linalg.routes.decompose import decompose
from karhunen._messages import listing, parameter, plural, quoted
from karhunen._models.base import parameters as check
from karhunen._models.base.estimator import Estimator, LinearMap
from karhunen._models.base.method import GENERAL, Command, Figure, Flag, Method
from karhunen._models.fields import eof_steps
from karhunen._models.fields.eof_steps import Field
from karhunen._models.fields.grid import (
    MODE,
    Grid,
    GridCoordinate,
    as_xarray,
    field_variables,
    is_dataset,
    matched_variables,
    name_of,
    sample_dimension,
    without_clear_codes,
    xarray,
)
from karhunen._models.fields.snapshots import (
    cell_labels,
    cell_table,
    snapshots_of,
    step_labels,
    variable_title,
)
from karhunen._models.pca.pca import PCA, Held
from karhunen._results.captions import EOFS, Caption
from karhunen._results.description import Cells, Description, point_tables, table_of, variance_table
from karhunen._roles.study import Roles, Study
from karhunen._sources.arrays import Array, real_type, reciprocal
from karhunen._sources.memory import reserve
from karhunen._stored import stored
from karhunen._tables.conventions import NO_CONVENTIONS
from karhunen._tables.names import by_component, component_names, positions
from karhunen._tables.table import as_table
from karhunen.errors import DataError, ParameterError

_USUAL_MODES = 10
_BEYOND = 3
"""Eigenvalues to find past those kept. The last mode is judged against the next."""
_DESCRIBED = 3
_DOMINANT = 0.9


@stored("EOF")
class EOF(Estimator):
    """Empirical orthogonal functions: the PCA of a field, as maps and their series.

    With cell areas or volumes as weights, this is the proper orthogonal decomposition (POD).

    Parameters
    ----------
    n_components : int, float or None
        A number of modes, or a share of the variance to exceed. By default, up to 10.
    dim : name or None
        The dimension of the snapshots. By default "time".
        Failing that it is one of dates, or else the first that has no spatial name, such as lat, x
        or depth.
    latitude_weights : bool or None
        Weight each cell's variance by the cosine of its latitude. By default, on a lat-lon grid.
        There is no such default with `cell_weights`.
    cell_weights : DataArray, array or name
        The variable or coordinate that holds each cell's area or volume.
        An array gives them itself.
    scale : bool or "variable"
        Standardise each cell, or give each variable of a Dataset the same total variance.
    rotation : None, "varimax", "quartimax", "promax" or "oblimin"
        Rotate the modes towards local patterns.
    hilbert : bool
        Analyse the analytic signal, so that a travelling wave is one complex mode.
    missing : None, "raise", "impute" or "mask"
        For cells that are blank at some steps only: refuse them, estimate the gaps, or leave the
        cells out. Cells and snapshots that are blank throughout are always left out.
    random_state : int, generator or None

    Attributes
    ----------
    patterns_ : DataArray or Dataset
        The eigenvectors of the weighted field, of unit length, along "mode" and the grid.
    loadings_ : DataArray or Dataset
        The unweighted field's change for one standard deviation of each series, in its units.
    scores_ : DataArray
        The series, along `dim` and "mode".
    mean_ : DataArray or Dataset
    explained_variance_, explained_variance_ratio_ : arrays of shape (k,)
    eigenvalues_, sampling_errors_ : arrays of shape (k,)
        Before any rotation, with North's errors for independent snapshots.
    pca_ : PCA
        Of the cells that hold data.
    n_components_ : int

    Notes
    -----
    Of a Dataset, every numeric variable along `dim` and another dimension is taken, each on its own
    grid; bounds are set aside. Latitude is known by its name or its CF attributes. One that counts
    0, 1, 2 and has no units is taken for an index, with a warning. `latitude_weights=True` applies
    even on a mesh, or on top of `cell_weights`. Weights are not normalised. `transform` matches
    longitudes from 0 with those from -180, and refuses a field in other `units`.

    The command joins several files whatever their names, and puts different variables side by side.
    A file may hold one snapshot. Files that differ in level, calendar or a constant such as the
    cells' areas are refused, as are variables whose times differ. Times in units that have no
    dates, such as months, stay numbers.

    Modes are numbered from 1, each pattern's largest entry is positive, and variances divide by
    n - 1. Rotations have Kaiser normalisation. North's error is λ√(2/n). The last columns of the
    table `north` replace n by n(1 - r²)/(1 + r²), where r is the lag-one autocorrelation of the
    mode's series. The table `patterns` holds `loadings_`. Figures draw a curvilinear grid by its
    indices, and a volume by the plane through its strongest cell.

    The Hilbert transform takes the record as periodic. The anomaly is then the real part of
    `scores_` times the unweighted pattern. Complex modes cannot be rotated.

    With Dask, a chunk holds whole snapshots and each pass reads the data again, so call `.load()`
    or `.persist()` if the field fits. `reconstruct` and `inverse_transform` build their result in
    memory.

    Examples
    --------
    >>> import numpy as np, xarray as xr, karhunen as kh
    >>> time, lon = np.arange(48), np.arange(0, 360, 10)
    >>> wave = np.cos(np.radians(lon) - 2 * np.pi * time[:, None] / 12)
    >>> field = xr.DataArray(wave, {"time": time, "lon": lon})
    >>> kh.EOF(2).fit(field).explained_variance_ratio_.round(3)
    array([0.5, 0.5])
    >>> kh.EOF(1, hilbert=True).fit(field).explained_variance_ratio_.round(3)
    array([1.])
    """

    _method = Method(
        command=Command(
            "eof",
            question="Which maps account for a field's changes through time?",
            is_common=True,
            main=["rotation"],
            flags=[
                "n_components",
                "dim",
                "latitude_weights",
                "cell_weights",
                Flag("scale", words={"cell": True}),
                "rotation",
                "hilbert",
                Flag(
                    "missing",
                    help="What to do about cells with gaps. By default, the gaps are estimated.",
                ),
            ],
            prints={"north": "North's sampling errors"},
            reads="field",
        ),
        axis_names=EOFS,
        is_nested=True,
        captions={
            "north": Caption(
                "Sampling errors",
                "North's error of each eigenvalue, and whether it is clear of its neighbours'. The "
                "last two columns allow for the persistence of the mode's series.",
                is_main=True,
                is_by_axis=True,
            ),
            "variable_shares": Caption(
                "Shares of the variables",
                "Each variable's part of each mode.",
                "percent",
                is_main=True,
            ),
            "patterns": Caption(
                "Patterns",
                "Each cell's change, in its own units, for one standard deviation of each series.",
                "even",
            ),
            "cells": Caption(
                "Cells", "Each cell's variable and coordinates.", "datum", has_users_columns=True
            ),
            "cell_summary": Caption(
                "Summary of the cells",
                "Communality is the share of a cell's variance that the kept modes hold.",
                formats={"communality": "percent"},
            ),
        },
        figures=(
            Figure("patterns", "Patterns and their series", ["patterns", "cells"], is_wide=True),
            Figure("sampling_errors", "Sampling errors", ["north"]),
            *GENERAL,
        ),
    )
    pca_: PCA
    n_components_: int
    eigenvalues_: Array
    sampling_errors_: Array
    explained_variance_: Array
    explained_variance_ratio_: Array
    _times: Grid
    _grids: list[Grid]
    _cells: Array
    _scores: Array
    _responses: Array
    _is_dataset: bool
    _is_analytic: bool

    def __init__(
        self,
        n_components: int | float | None = None,
        *,
        dim: Hashable | None = None,
        latitude_weights: bool | None = None,
        cell_weights: Any = None,
        scale: bool | str = False,
        rotation: str | None = None,
        hilbert: bool = False,
        missing: str | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.dim = dim
        self.latitude_weights = latitude_weights
        self.cell_weights = cell_weights
        self.scale = scale
        self.rotation = rotation
        self.hilbert = hilbert
        self.missing = missing
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the modes of a DataArray, of a Dataset's variables together, or of an array."""
        field = X if isinstance(X, Field) else self._field(as_xarray(X))
        snapshots = field.snapshots
        is_analytic = check.flag("hilbert", self.hilbert)
        if is_analytic and self.rotation:
            raise ParameterError("Complex modes cannot be rotated. Drop rotation or hilbert.")
        is_balanced = isinstance(self.scale, str) and self.scale == "variable"
        if not (is_balanced or isinstance(self.scale, bool | np.bool_)):
            raise check.invalid("scale", self.scale, "True, False or 'variable'")
        rows = eof_steps.rows_for_pca(snapshots, self.missing == "impute", is_analytic)
        n, p = snapshots.matrix.shape
        usual = max(min(_USUAL_MODES, (n - 1) // (1 + is_analytic), p), 1)
        pca = PCA(
            usual if self.n_components is None else self.n_components,
            scale=not is_balanced and bool(self.scale),
            missing="impute" if self.missing == "impute" else "raise",
            column_weights=eof_steps.balancing_weights(field) if is_balanced else field.weights,
            rotation=self.rotation,
            random_state=self.random_state,
        ).fit(rows)
        fitted, scores = Held(pca).decomposition, np.asarray(Held(pca).scores(rows))
        if not (fitted.total and pca.n_components_):
            raise DataError("There are no modes: no cell varies, or none were asked for.")
        eigenvalues = (fitted.deviations**2).astype(real_type(fitted.dtype))
        state = {
            "pca_": pca,
            "n_components_": pca.n_components_,
            "n_features_in_": p,
            "explained_variance_": pca.explained_variance_,
            "explained_variance_ratio_": pca.explained_variance_ratio_,
            "eigenvalues_": eigenvalues,
            "sampling_errors_": eigenvalues * (2 / n) ** 0.5,  # North and others (1982)
            "_times": snapshots.times,
            "_grids": snapshots.grids,
            "_cells": snapshots.cells,
            "_scores": _padded(scores.T, snapshots.steps).T,
            "_responses": eof_steps.unit_responses(pca, rows, scores).astype(fitted.dtype),
            "_is_dataset": field.is_dataset,
            "_is_analytic": is_analytic,
        }
        self._adopt(None, state)
        return self

    def _field(self, data: Any) -> Field:
        check.choice("missing", self.missing, (None, "raise", "impute", "mask"))
        if self.latitude_weights is not None:
            check.flag("latitude_weights", self.latitude_weights)
        dim = sample_dimension(data, self.dim)
        variables = field_variables(data, dim)
        grids = [Grid.of(each, tuple(d for d in each.dims if d != dim)) for each in variables]
        snapshots = snapshots_of(variables, grids, dim, self.missing == "mask")
        return eof_steps.weighted_field(snapshots, data, self.cell_weights, self.latitude_weights)

    @property
    def patterns_(self) -> Any:
        self._check_fitted()
        return self._on_grids(self.pca_.components_, self._modes(), has_units=False)

    @property
    def loadings_(self) -> Any:
        self._check_fitted()
        return self._on_grids(self._loadings(), self._modes())

    @property
    def mean_(self) -> Any:
        self._check_fitted()
        return self._on_grids(self._real(self.pca_.mean_), None)

    @property
    def scores_(self) -> Any:
        self._check_fitted()
        return self._modes().array(self._scores.copy(), self._times)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Learn the modes and return their series."""
        return self.fit(X).scores_

    def transform(self, X: Any) -> Any:
        """Return the series of other snapshots. Cells are matched by their coordinates."""
        self._check_fitted()
        dim = self._times.dims[0]
        data = as_xarray(X)
        if data is not X and len(self._grids) == 1 and not data.coords:
            names = (dim, *self._grids[0].dims)
            data = xarray().DataArray(data.data, dims=names) if data.ndim == len(names) else data
        if dim not in data.dims and not self._is_analytic:
            return self.transform(data.expand_dims([dim])).squeeze(dim)
        variables = [
            x if x.chunks else x.copy(data=self._schema.blank_array(x.values, name_of(grid.name)))
            for x, grid in zip(matched_variables(data, self._grids, dim), self._grids, strict=True)
        ]
        snapshots = snapshots_of(variables, self._grids, dim, cells=self._cells)
        imputes = Held(self.pca_).options.allows_blanks
        rows = eof_steps.rows_for_pca(snapshots, imputes, self._is_analytic)
        scores = _padded(np.asarray(Held(self.pca_).scores(rows)).T, snapshots.steps).T
        return self._modes().array(scores, snapshots.times)

    def _linear_map(self) -> LinearMap | None:
        is_table = [len(grid.dims) for grid in self._grids] == [1] and self._cells.all()
        return Held(self.pca_).linear_map() if is_table and not self._is_analytic else None

    def inverse_transform(self, X: Any) -> Any:
        """Return the field that has these series, which may be those of some modes only."""
        self._check_fitted()
        xr, k = xarray(), self.n_components_
        if not isinstance(X, xr.DataArray):
            X = np.asarray(X)
            X = xr.DataArray(X, dims=[self._times.dims[0], MODE] if X.ndim == 2 else None)
        if MODE in X.coords and MODE not in X.dims:
            X = X.expand_dims(MODE)
        numbers = X[MODE].values if MODE in X.coords else np.arange(X.sizes.get(MODE, 0)) + 1
        if not (len(numbers) and np.isin(numbers, np.arange(1, k + 1)).all()):
            raise DataError(
                f'The series need a dimension "{MODE}" that is numbered from 1 to at most {k}. '
                "Pass scores_ or what transform returns, or a selection of its modes."
            )
        steps = Grid.of(X, tuple(dim for dim in X.dims if dim != MODE))
        size = steps.size * len(self._cells) * 2 * self._responses.itemsize
        what = f"A field of {plural(steps.size, 'snapshot')}"
        reserve(size, what, "Rebuild fewer snapshots at a time.")
        scores = X.transpose(*steps.dims, MODE).values.reshape(steps.size, -1)
        values = scores @ self._responses[numbers.astype(int) - 1]
        values += self.pca_.mean_
        return self._on_grids(self._real(values), steps)

    def reconstruct(self, modes: Any = None) -> Any:
        """Return the fitted field as its mean plus all the modes, or those with these numbers."""
        scores, k = self.scores_, self.n_components_
        numbers = np.arange(1, k + 1) if modes is None else np.unique(modes)
        are_whole = len(numbers) and numbers.dtype.kind in "iu"
        if not (are_whole and 1 <= numbers[0] <= numbers[-1] <= k):
            raise check.invalid("modes", modes, f"one or more numbers from 1 to {k}")
        return self.inverse_transform(scores.sel({MODE: numbers}))

    def _modes(self) -> Grid:
        numbers = GridCoordinate((MODE,), np.arange(1, self.n_components_ + 1), {})
        return Grid("scores", (MODE,), (self.n_components_,), {MODE: numbers}, {})

    def _loadings(self) -> Array:
        loadings = self._responses * Held(self.pca_).score_deviations[:, None]
        return np.asarray(loadings, self._responses.dtype)

    def _real(self, values: Array) -> Array:
        return values.real if self._is_analytic else values

    def _on_grids(self, values: Array, before: Grid | None, has_units: bool = True) -> Any:
        ends = np.cumsum([grid.size for grid in self._grids])
        parts = np.split(_padded(values, self._cells), ends[:-1], axis=-1)
        arrays = [
            (grid if has_units else replace(grid, attrs={})).array(part, before)
            for grid, part in zip(self._grids, parts, strict=True)
        ]
        return xarray().Dataset({x.name: x for x in arrays}) if self._is_dataset else arrays[0]

    def _held_rows(self) -> int:
        """Count the snapshots that the model gives back: all of them, if every mode is kept."""
        return len(self._scores) if self.explained_variance_ratio_.sum() >= 0.9999 else 0

    def _study(self, data: Any, roles: Roles) -> Study:
        """Return the study, in which `columns` and `exclude` choose a Dataset's variables."""
        data = as_xarray(data)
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
        field = self._field(data)
        snapshots = field.snapshots
        cells = cell_labels(snapshots.grids, np.flatnonzero(snapshots.cells))
        steps = step_labels(snapshots.times)[snapshots.steps]
        study = Study.of_data(field, steps, cells, roles)
        used = [grid.name for grid in snapshots.grids]
        if isinstance(self.cell_weights, str):
            used.append(self.cell_weights)
        others = [name for name in getattr(data, "data_vars", ()) if name not in used]
        aside = f"Set aside, as they are not fields of snapshots: {listing(others)}."
        notes = [aside, *notes] if others else notes
        return replace(study, notes=tuple(notes), conventions=codes, ranges=ranges)

    def _describe(self, study: Study) -> Description:
        field: Field = study.data
        pca, snapshots = self.pca_, field.snapshots
        fitted, scores = Held(pca).decomposition, self._scores[snapshots.steps]
        deviations = _longer_spectrum(self, field)
        labels = cell_labels(snapshots.grids, np.arange(len(snapshots.cells)))
        loadings = np.full((len(labels), pca.n_components_), np.nan, self._responses.dtype)
        loadings[snapshots.cells] = self._loadings().T
        between = pca.factor_correlation_ if pca.rotation else np.eye(pca.n_components_)
        used = loadings[snapshots.cells]
        held = np.sum((used @ between) * used.conj(), axis=1).real
        summary = {
            "weight": field.weights,
            "mean": self._real(pca.mean_),
            "sd": fitted.spread / (2**0.5 if self._is_analytic else 1),
            "communality": held * reciprocal(fitted.spread**2),
        }
        tables = {
            "eigenvalues": variance_table(deviations**2, (deviations / fitted.total) ** 2),
            "components": variance_table(pca.explained_variance_, pca.explained_variance_ratio_),
            "north": _north_table(self, deviations**2, scores),
            "patterns": by_component(loadings, labels),
            "cells": cell_table(snapshots.grids, labels),
            "cell_summary": pd.DataFrame(summary, labels[snapshots.cells]),
            **point_tables("row", study.index, scores, None, study.masses),
        }
        if pca.rotation:
            tables["factor_correlation"] = by_component(between, component_names(len(between)))
        numbers = eof_steps.variable_numbers(snapshots)
        shares = np.bincount(numbers, (fitted.spread * fitted.gain / fitted.total) ** 2)
        if len(snapshots.grids) > 1:
            members = numbers == np.arange(len(snapshots.grids))[:, None]
            titles = [variable_title(grid) for grid in snapshots.grids]
            squares = np.abs(Held(pca).axes.T) ** 2
            tables["variable_shares"] = by_component(members @ squares, titles)
        separation = _separation_findings(tables["north"], bool(pca.rotation))
        return Description(
            title="Hilbert EOF analysis" if self._is_analytic else "EOF analysis",
            methods=_methods(self, field),
            tables=tables,
            notes=_notes(self, field, shares),
            cells=Cells(table_of(snapshots.matrix, labels[snapshots.cells]), gain=Held(pca).gain),
            findings=_pattern_findings(tables) + separation,
        )

    def _apply(self, X: Any) -> pd.DataFrame:
        scores, dim = self.transform(X), self._times.dims[0]
        scores = scores if dim in scores.dims else scores.expand_dims([dim])
        return by_component(scores.values, step_labels(Grid.of(scores, (dim,))))


def _padded(values: Array, is_used: Array) -> Array:
    """Return values in their places along the last axis, with NaN in the others."""
    blank = complex(np.nan, np.nan) if values.dtype.kind == "c" else np.nan
    result = np.full((*values.shape[:-1], len(is_used)), blank, values.dtype)
    result[..., is_used] = values
    return result


def results_dataset(eof: EOF) -> Any:
    """Return a model's results as one Dataset, fit to be written as NetCDF."""
    xr = xarray()
    arrays = {"scores": eof.scores_}
    kinds = {"patterns": eof.patterns_, "loadings": eof.loadings_, "mean": eof.mean_}
    for kind, maps in kinds.items():
        for name, each in (maps.data_vars if eof._is_dataset else {"field": maps}).items():
            arrays[f"{name}_{kind}"] = each
    spectra = ("explained_variance", "explained_variance_ratio", "eigenvalues", "sampling_errors")
    arrays |= {name: xr.DataArray(getattr(eof, f"{name}_"), dims=MODE) for name in spectra}
    # Few programs read NetCDF's compound types, so complex values are split in two.
    for name in [name for name, each in arrays.items() if each.dtype.kind == "c"]:
        whole = arrays.pop(name)
        arrays |= {f"{name}_real": whole.real, f"{name}_imag": whole.imag}
    data = xr.Dataset(arrays)
    # NetCDF holds the levels of a stacked dimension as plain coordinates.
    return data.reset_index([dim for dim in data.dims if data.get_index(dim).nlevels > 1])


def _longer_spectrum(model: EOF, field: Field) -> Array:
    pca, fitted = model.pca_, Held(model.pca_).decomposition
    if (count := min(pca.n_components_ + _BEYOND, fitted.rank)) <= pca.n_components_:
        return fitted.deviations
    if field.snapshots.n_gaps:
        rows = as_table(pca.impute(field.snapshots.source)).source
    else:
        rows = eof_steps.signal(field.snapshots, model._is_analytic)
    more = decompose(rows, replace(Held(pca).options.settings, n_components=count)).deviations
    return np.concatenate([fitted.deviations, more[pca.n_components_ :]])


def _north_table(model: EOF, eigenvalues: Array, scores: Array) -> pd.DataFrame:
    """Tell which modes' error bars meet neither neighbour's (North and others 1982)."""
    pca = model.pca_
    n, k = scores.shape
    if pca.rotation:  # Back to the series of the eigenvalues.
        scores = scores * reciprocal(Held(pca).score_deviations) @ pca.rotation_matrix_.T
    # Even the analytic signal of white noise is correlated from step to step.
    scores = model._real(scores.astype(np.promote_types(scores.dtype, float)))
    lagged = np.abs(np.sum(scores[1:] * scores[:-1].conj(), axis=0))
    memory = (lagged * reciprocal(np.sum(np.abs(scores) ** 2, axis=0))) ** 2
    # The snapshots that count for a variance, under AR(1) (Bretherton and others 1999).
    effective = np.maximum(n * (1 - memory) / (1 + memory), 1)
    errors = eigenvalues * (2 / n) ** 0.5
    is_clear = np.r_[True, -np.diff(eigenvalues) > errors[:-1] + errors[1:], True]
    columns = {
        "eigenvalue": eigenvalues[:k],
        "error": errors[:k],
        "separated": (is_clear[:-1] & is_clear[1:])[:k] & ~Held(pca).decomposition.is_null,
        "effective_snapshots": effective,
        "error_with_persistence": eigenvalues[:k] * np.sqrt(2 / effective),
    }
    return pd.DataFrame(columns, component_names(k))


def _pattern_findings(tables: dict[str, pd.DataFrame]) -> list[str]:
    sentences = []
    for name, share in tables["components"]["proportion"].head(_DESCRIBED).items():
        pattern = tables["patterns"][name]
        is_complex = pattern.dtype.kind == "c"
        if not pattern.abs().max() > 0:
            continue
        if "variable_shares" in tables:  # Values in different units cannot be compared.
            parts = tables["variable_shares"][name]
            words = f"draws {parts.max():.0%} of its variance from {quoted(parts.idxmax())}"
        elif not is_complex and min(pattern.max(), -pattern.min()) > 0.3 * pattern.abs().max():
            words = f"contrasts {pattern.idxmax()} (high) with {pattern.idxmin()} (low)"
        else:
            words = f"is strongest at {pattern.abs().idxmax()}"
        sentences.append(f"{EOFS(name)} ({share:.1%}) {words}.")
    return sentences


def _separation_findings(north: pd.DataFrame, is_rotated: bool) -> list[str]:
    mixed, before = north.index[~north["separated"]], " before rotation" * is_rotated
    sentences = [f"By North's rule, every mode{before} is separated from its neighbours."]
    if len(mixed):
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


def _weighting_sentence(model: EOF, field: Field) -> str:
    parts = ["the cosine of its latitude"] * bool(field.latitudes)
    parts += ["the weight given for it"] * (model.cell_weights is not None)
    if not parts:
        return "Every cell counted the same, whatever its area."
    return f"Each cell's variance was multiplied by {' and by '.join(parts)}."


def _scaling_sentence(model: EOF) -> str:
    if model.scale == "variable":
        return "Each variable was scaled to a total variance of one."
    return "Each cell was standardised." if model.scale else "Cells were centred, not standardised."


def _notes(model: EOF, field: Field, shares: Array) -> list[str]:
    snapshots = field.snapshots
    titles = [variable_title(grid) for grid in snapshots.grids]
    notes = [
        f"Rows are the snapshots along {quoted(snapshots.times.dims[0])}, and columns the cells "
        f"of {listing(titles)}.",
        _weighting_sentence(model, field),
        f"{_scaling_sentence(model)} No trend or seasonal cycle was removed.",
    ]
    if masked := np.count_nonzero(~snapshots.cells):
        why = "are blank throughout"
        if model.missing == "mask" and snapshots.n_patchy:
            why = f"are blank, {snapshots.n_patchy:,} of them at some steps only"
        cells = plural(len(snapshots.cells), "cell")
        notes.append(f"Left out: {masked:,} of {cells}, which {why}.")
    if empty := np.count_nonzero(~snapshots.steps):
        notes.append(f"Left out: {plural(int(empty), 'snapshot')} without any data.")
    if snapshots.n_gaps:
        notes.append(
            f"{plural(snapshots.n_gaps, 'gap')} in {plural(snapshots.n_patchy, 'cell')} "
            f"{'was' if snapshots.n_gaps == 1 else 'were'} estimated from the modes."
        )
    if len(shares) > 1 and model.scale is False and shares.max() > _DOMINANT:
        notes.append(
            f"Variable {quoted(titles[int(shares.argmax())])} dominates, with {shares.max():.0%} "
            "of the variance. Unless the units are comparable, use "
            f"{parameter('scale', 'variable')}."
        )
    if model._is_analytic:
        notes.append(
            "The Hilbert transform takes the record as periodic, so the series are least reliable "
            "near its ends. The analytic signal has twice the field's variance."
        )
    return notes


def _methods(model: EOF, field: Field) -> str:
    text = "Rows were snapshots and columns grid cells."
    text += f" {_scaling_sentence(model)} {_weighting_sentence(model, field)}"
    if field.snapshots.n_gaps:
        text += " Gaps were estimated by regularised iterative PCA (Josse and Husson 2012)."
    if model._is_analytic:
        text += " Each cell's series was made complex by its Hilbert transform, without padding."
    if model.pca_.rotation:
        text += f" The modes were rotated by {model.pca_.rotation}, with Kaiser normalisation."
    return f"{text} Sampling errors follow North and others (1982)."
