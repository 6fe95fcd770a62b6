"""DISTATIS, and its stacks of distance matrices, checked and lined up by label."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from karhunen._messages import listing, percent, plural, quoted, warn
from karhunen._models.base import parameters as check
from karhunen._models.base.checked_rows import check_rows, checked_cells
from karhunen._models.base.estimator import Transformer
from karhunen._models.base.method import ROW_MAP, SCREE, Command, Figure, Method
from karhunen._models.base.parameters import kept_count
from karhunen._models.multitable import likeness, paired_tables
from karhunen._models.multitable.grouping import leading_index, named_tables
from karhunen._results import agreement
from karhunen._results.captions import DIMENSIONS
from karhunen._results.description import Description, point_tables, variance_table
from karhunen._roles.guesses import label_column
from karhunen._roles.matrices import mirror_distances
from karhunen._roles.pairing import labels_in
from karhunen._roles.study import Roles, Study
from karhunen._sources.arrays import Array, DType, epsilon, result_type
from karhunen._sources.device import is_foreign, on_host
from karhunen._sources.memory import reserve
from karhunen._stored import stored
from karhunen._tables.categories import level_text
from karhunen._tables.frames import as_pandas
from karhunen._tables.joining import align_rows
from karhunen._tables.names import by_component, positions
from karhunen._tables.table import as_frame, as_table, labels_only
from karhunen.errors import DataError, KarhunenWarning, ParameterError


@dataclass(frozen=True)
class _Stack:
    values: Array
    """Tables by rows by columns."""
    names: list[Hashable]
    index: pd.Index
    columns: pd.Index

    def part(self, rows: Array, columns: Array) -> "_Stack":
        values = self.values[:, rows][:, :, columns]
        return _Stack(values, self.names, self.index[rows], self.columns[columns])


@stored("DISTATIS")
class DISTATIS(Transformer):
    """DISTATIS: the compromise map of several matrices of distances among the same rows.

    `fit` takes a mapping or a list of square matrices, a stack of them, or a single one, for which
    the result is classical scaling. On Euclidean distances it equals `STATIS`.

    Parameters
    ----------
    n_components : int, float, "auto" or None
        A number of components, or a share of the variance to exceed. "auto" is up to five.
        None keeps all.
    scale : bool
        Scale each table's cross-products to unit norm. A single table keeps its units.
    squared : bool
        The cells are squared distances already, as DistatisR takes them to be.

    Attributes
    ----------
    embedding_ : array of shape (n, k)
        The rows in the compromise. The largest entry of each column is positive.
    eigenvalues_, explained_variance_ratio_ : arrays of shape (k,)
        The variance of each column of it, and its share of all the positive eigenvalues.
    rv_ : frame of tables by tables
        How alike two tables are, up to 1.
    weights_ : series
        Each table's weight. Their squares sum to one.
    n_components_, n_features_in_

    Notes
    -----
    A stack may have the tables first or last, and one triangle is enough. The command takes a
    folder or pattern of labelled tables, a `.npy` stack, or an `.npz` of named matrices. New rows
    are placed from their distances to the rows of the fit.

    A single matrix gives the result of R's `cmdscale`, with eigenvalues divided by n. The ellipses
    and `row_standard_errors` need three tables. They come from 2,000 resamples of the tables, with
    a fixed seed, on the axes of the whole set. The fit holds two copies of the stack, and its time
    grows with the cube of the rows.

    Examples
    --------
    >>> import karhunen as kh
    >>> road = [[0, 1, 5], [1, 0, 4], [5, 4, 0]]
    >>> kh.DISTATIS().fit([road]).embedding_.round(6).ravel()
    array([-2., -1.,  3.])
    """

    _method = Method(
        command=Command(
            "distatis",
            question="What do several matrices of distances agree on?",
            flags=["n_components", "scale", "squared"],
            defaults={"n_components": "auto"},
            prints={
                "group_summary": "Weights of the tables",
                "rv": "RV coefficients",
                "row_coordinates": "The compromise",
            },
            reads="distances",
        ),
        axis_names=DIMENSIONS,
        is_nested=True,
        captions=likeness.GROUP_CAPTIONS,
        figures=(
            Figure(
                "bootstrap_ellipses",
                "Compromise, with bootstrap ellipses",
                ["row_standard_errors"],
                2,
            ),
            ROW_MAP,
            *likeness.GROUP_MAPS,
            SCREE,
        ),
    )
    embedding_: Array
    eigenvalues_: Array
    rv_: pd.DataFrame
    weights_: pd.Series
    explained_variance_ratio_: Array
    _labels: pd.Index
    _spectrum: Array
    _negative: float
    """The summed size of the negative eigenvalues."""
    _units: Array
    _means: Array
    """Each table's mean squared distance to each row."""
    _projection: Array
    _power: int
    _dtype: DType

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        scale: bool = True,
        squared: bool = False,
    ) -> None:
        self.n_components = n_components
        self.scale = scale
        self.squared = squared

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the compromise."""
        scale = check.flag("scale", self.scale)
        power = 1 if check.flag("squared", self.squared) else 2
        stack = _stack_of(X)
        check_rows(n := len(stack.index))
        names, dtype = pd.Index(stack.names, tupleize_cols=False), result_type(stack.values.dtype)
        with np.errstate(over="ignore", under="ignore"):
            peaks = stack.values.max(axis=(1, 2)).astype(float) ** power
        if len(flat := names[~((peaks > 1e-140) & (peaks < 1e140))]):
            raise DataError(
                f"The distances in {listing(flat)} are all zero, or too large or too small to "
                "square. Leave the table out, or rescale it."
            )
        crosses = np.power(stack.values, power, dtype=float)
        means = crosses.mean(axis=1)
        _to_cross_products(crosses, means)
        flattened = crosses.reshape(len(names), -1)
        products = flattened @ flattened.T
        units = np.ones(len(names))
        if scale and len(names) > 1:
            units = np.diag(products) ** -0.5
        weights = likeness.compromise_weights(products * units * units[:, None])
        if len(contrary := names[weights < -1e-10]):
            message = f"Left out, as contrary to the other tables: {listing(contrary)}."
            warn(message, KarhunenWarning)
        weights = np.maximum(weights, 0) / np.linalg.norm(np.maximum(weights, 0))
        values, vectors = np.linalg.eigh(((weights * units) @ flattened).reshape(n, n))
        floor = 100 * epsilon(dtype) * np.abs(values).max()
        spectrum = values[values > floor][::-1]
        k = kept_count(self.n_components, spectrum)
        axes = vectors[:, ::-1][:, :k]
        axes = axes * paired_tables.signs_of(axes.T, dtype)
        state = {
            "embedding_": (axes * np.sqrt(n * spectrum[:k])).astype(dtype),
            "eigenvalues_": spectrum[:k].astype(dtype),
            "explained_variance_ratio_": (spectrum[:k] / spectrum.sum()).astype(dtype),
            "rv_": pd.DataFrame(likeness.rv_coefficients(products), names, names),
            "weights_": pd.Series(weights, names),
            "n_components_": k,
            "n_features_in_": n,
            "_labels": stack.columns,
            "_spectrum": spectrum,
            "_negative": abs(float(values[values < -floor].sum())),
            "_units": units,
            "_means": means,
            "_projection": axes * np.sqrt(n / spectrum[:k]),
            "_power": power,
            "_dtype": dtype,
        }
        self._adopt(None, state)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Learn the compromise, and return the rows' places in it."""
        return self.fit(X).embedding_.copy()

    def transform(self, X: Any) -> Any:
        """Place new rows, given their distances to the training rows in every table."""
        return self._apply(X).to_numpy(copy=True)

    def _apply(self, X: Any) -> pd.DataFrame:
        self._check_fitted()
        # A model file keeps the labels 0, 1, 2, ... but not that they were only positions.
        numbers = pd.RangeIndex(len(self._labels))
        columns = numbers if self._labels.equals(numbers) else self._labels
        stack = _stack_of(X, columns, list(self.rv_.index), self._schema.label_column)
        dtype = np.promote_types(self._dtype, result_type(stack.values.dtype))
        return by_component(self._project(stack)[0].astype(dtype), stack.index)

    def _project(self, stack: _Stack) -> tuple[Array, Array, Array | None]:
        """Return the scores, the partial points and the squared distances from the centre."""
        crosses = np.power(stack.values, self._power, dtype=float)
        weights = self.weights_.to_numpy()
        reach = crosses.mean(axis=2) - self._means.mean(axis=1, keepdims=True) / 2
        _to_cross_products(crosses, self._means)
        gains = weights * self._units
        partial = crosses @ self._projection[:, : agreement.PARTIAL_AXES]
        partial *= (self._units * weights.sum())[:, None, None]
        scores = np.tensordot(gains, crosses, 1) @ self._projection
        # With negative eigenvalues, a row can lie further out on the map than in the whole.
        return scores, partial.transpose(1, 0, 2), None if self._negative else gains @ reach

    def _study(self, data: Any, roles: Roles) -> Study:
        if roles.y is not None or roles.columns or roles.supplementary:
            raise ParameterError("DISTATIS takes only distances: no y, and no choice of columns.")
        stack = _stack_of(data, labels=roles.labels)
        is_left, is_extra = (
            np.isin(np.arange(len(stack.index)), positions(names, list(stack.index), "row"))
            for names in (roles.exclude, roles.supplementary_rows)
        )
        is_active = ~(is_left | is_extra)
        active = stack if is_active.all() else stack.part(is_active, is_active)
        study = Study.of_data(active, active.index, active.columns, Roles(weights=roles.weights))
        study = replace(study, label_column=roles.labels)
        if not is_extra.any():
            return study
        extra = stack.part(is_extra, is_active)
        note = f"Supplementary rows, which do not shape the axes: {listing(extra.index)}."
        rows = labels_only(extra.index, active.columns)
        return replace(study, extra_rows=rows, extra_data=extra, notes=(note,))

    def _describe(self, study: Study) -> Description:
        k, names, weights = self.n_components_, self.rv_.index, self.weights_.to_numpy()
        spectrum, total, masses = self._spectrum, self._spectrum.sum(), study.masses
        scores, partial, reach = self._project(study.data)
        tables = {
            "eigenvalues": variance_table(spectrum, spectrum / total),
            "components": variance_table(spectrum[:k], spectrum[:k] / total),
        }
        if len(names) > 1:
            links = np.einsum("i,igk,ik->gk", masses, partial, scores[:, : partial.shape[2]])
            links /= spectrum[: partial.shape[2]] * weights.sum()
            tables["rv"] = self.rv_.copy()
            tables["group_summary"] = pd.DataFrame(index=names)
            tables["group_coordinates"] = by_component(links * spectrum[: partial.shape[2]], names)
            tables["group_contributions"] = by_component(links * weights[:, None], names)
        tables |= point_tables("row", study.index, scores, reach, masses)
        count = plural(len(names), "matrix", "matrices")
        methods = f"The {count} of squared distances {'was' if len(names) == 1 else 'were'} "
        description = Description("DISTATIS", f"{methods}double-centred", tables)
        if len(names) == 1:
            description.methods += ", which is classical scaling (Gower 1966)."
        else:
            description.methods += ", scaled to unit norm" * bool(self.scale)
            description.methods += " and weighted by their agreement (Abdi and others 2005)."
            tables |= agreement.partial_tables(partial, study.index, names, weights, masses)
            description.findings += agreement.agreement_findings(tables, "tables")
            agreement.add_interstructure(description, weights, "tables")
            agreement.add_bootstrap(description, partial, weights)
        if (extra := study.extra_data) is not None:
            scores, _, reach = self._project(extra)
            tables |= point_tables("supplementary_row", extra.index, scores, reach)
        if self._negative:
            description.statistics["negative_share"] = self._negative / total
            description.notes.append(
                "No set of points has exactly these distances: negative eigenvalues, which the "
                f"shares leave out, amount to {percent(self._negative / total)} of the positive."
            )
        return description


def _to_cross_products(squares: Array, means: Array) -> None:
    """Turn squared distances to the n training rows into inner products over n (Gower 1968)."""
    squares -= means[:, None, :]
    squares -= squares.mean(axis=2, keepdims=True)
    squares *= -0.5 / squares.shape[2]


def _stack_of(
    data: Any,
    columns: pd.Index | None = None,
    names: Sequence[Hashable] | None = None,
    labels: Hashable | None = None,
) -> _Stack:
    """Return distances among some rows or, given a model's `columns`, from new rows to those."""
    if isinstance(data, _Stack):
        return data
    tables = _tables_by_name(data, columns, names)
    frames = {name: _with_row_labels(each, labels) for name, each in tables.items()}
    index = leading_index(frames)
    is_square = columns is None
    columns = index if columns is None else columns
    size = 8 * (2 * len(frames) + 4) * len(index) * len(columns)
    reserve(size, "The distance matrices", "Use fewer rows.")
    matrices = []
    for name, frame in frames.items():
        what = f"table {quoted(name)}"
        frame = align_rows(_with_columns(frame, columns, what, is_square), index, what)
        frame = _mirror_triangle(frame) if is_square else frame
        matrices.append(checked_cells(as_table(frame), f"Table {quoted(name)}", copies=3))
        _check_distances(matrices[-1], index, columns, name, is_square)
    return _Stack(np.stack(matrices), list(frames), index, columns)


def _tables_by_name(
    data: Any, columns: pd.Index | None, names: Sequence[Hashable] | None
) -> dict[Hashable, Any]:
    data = on_host(data) if is_foreign(data) else data
    if isinstance(data, list | tuple) and data and np.ndim(data[0]) == 2:
        data = [as_frame(each) for each in data]
    if isinstance(data, np.ndarray) and data.ndim == 3 and _tables_come_last(data, columns, names):
        data = np.moveaxis(data, 2, 0)
    tables = named_tables(data) or {"table 1": data}
    if names is None:
        return tables
    if len(tables) == len(names) and not (isinstance(data, dict) and set(names) & set(tables)):
        return dict(zip(names, tables.values(), strict=True))
    if lacking := [name for name in names if name not in tables]:
        raise DataError(
            f"The model was fitted on {len(names):,} tables, and these lack {listing(lacking)}. "
            "Pass the new rows' distances in every table."
        )
    return {name: tables[name] for name in names}


def _tables_come_last(data: Array, columns: pd.Index | None, names: Any) -> bool:
    """Return whether a stack is rows by columns by tables, as in R. A cube's diagonals tell."""
    first, middle, last = data.shape
    if first == middle == last:
        return bool(np.einsum("kii->ki", data).any() and not np.einsum("iik->ki", data).any())
    if columns is None:
        return bool(first == middle)
    expected = len(names), len(columns)
    return (first, last) != expected and (last, middle) == expected


def _with_row_labels(table: Any, labels: Hashable | None) -> pd.DataFrame:
    frame = as_frame(table) if (frame := as_pandas(table)) is None else frame
    column, first = label_column(frame, labels), frame.columns[0]
    # A header of numbers is text, so row labels that are numbers show by matching it.
    if column is None and frame[first].map(level_text).isin(frame.columns[1:]).all():
        column = first
    if column is not None:
        frame = frame.set_axis(labels_in(frame, column)).drop(columns=column)
        # Remarks and empty columns beside a matrix are no part of it.
        others = frame.loc[:, ~frame.columns.map(level_text).isin(frame.index)]
        spare = [
            name for name, x in others.items() if pd.to_numeric(x, errors="coerce").isna().all()
        ]
        return frame.drop(columns=spare)
    if isinstance(frame.index, pd.RangeIndex) and frame.shape[0] == frame.shape[1]:
        return frame.set_axis(frame.columns)
    return frame


def _loose_label(label: str) -> str:
    """Return a label without its case, or what R adds to names such as "beer.A" and "X12"."""
    return re.sub(r"^x(?=\d)|[\W_]", "", label.casefold())


def _with_columns(
    frame: pd.DataFrame, wanted: pd.Index, what: str, is_square: bool
) -> pd.DataFrame:
    if is_square and frame.shape[0] != frame.shape[1]:
        raise DataError(
            f"T{what[1:]} has {frame.shape[0]:,} rows and {frame.shape[1]:,} "
            "columns of numbers, and a matrix of distances is square. For tables of measurements, "
            "use STATIS."
        )
    if isinstance(frame.columns, pd.RangeIndex) and is_square:
        frame = frame.set_axis(frame.index, axis=1)
    if not (isinstance(frame.columns, pd.RangeIndex) or isinstance(wanted, pd.RangeIndex)):
        have, texts = frame.columns.map(level_text), wanted.map(level_text)
        if not (have.is_unique and texts.is_unique):
            raise DataError(f"Labels repeat in {what}. Give each row and column its own.")
        loose = have.map(_loose_label), texts.map(_loose_label)
        match_loosely = all(x.is_unique for x in loose) and loose[1].isin(loose[0]).all()
        if len(texts.difference(have)) and match_loosely:
            have, texts = loose
        if len(lacking := texts.difference(have)):
            raise DataError(
                f"The labels do not match: {what} has no column for {listing(lacking)}. Give the "
                "rows and columns of every table the same labels."
            )
        frame = frame.iloc[:, have.get_indexer(texts)]
    if frame.shape[1] != len(wanted):
        raise DataError(
            f"There are {frame.shape[1]:,} columns in {what}, and distances to {len(wanted):,} "
            "rows are needed. Give every table the same rows."
        )
    return frame.set_axis(wanted, axis=1)


def _mirror_triangle(frame: pd.DataFrame) -> pd.DataFrame:
    """Complete a matrix of which only one triangle was filled in."""
    if not frame.isna().to_numpy().any():
        return frame
    return pd.DataFrame(mirror_distances(as_table(frame).dense()), frame.index, frame.columns)


def _check_distances(
    matrix: Array, index: pd.Index, columns: pd.Index, name: Hashable, is_square: bool
) -> None:
    def cell(row: int, column: int) -> str:
        return f"from {quoted(index[row])} to {quoted(columns[column])} is {matrix[row, column]:g}"

    # Distances worked out through squares are known only to the root of the precision.
    slack = 4 * np.sqrt(epsilon(result_type(matrix.dtype))) * float(matrix.max(initial=0))
    start = f"In table {quoted(name)}, the distance"
    if matrix.min(initial=0) < -slack:
        where = cell(*np.argwhere(matrix < -slack)[0])
        raise DataError(f"{start} {where}, and none can be negative. Correct it.")
    if not is_square:
        return
    if len(bad := np.flatnonzero(matrix.diagonal() > slack)):
        raise DataError(
            f"{start} {cell(bad[0], bad[0])}, and should be 0. If the table holds similarities, "
            "turn them into distances first."
        )
    if len(odd := np.argwhere(np.abs(np.subtract(matrix, matrix.T, dtype=float)) > slack)):
        raise DataError(
            f"{start} {cell(*odd[0])}, but {cell(*odd[0][::-1])}: the matrix is not symmetric. "
            "Correct the cell, or average the matrix with its transpose."
        )
