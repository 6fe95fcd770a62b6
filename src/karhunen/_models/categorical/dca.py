"""Detrended correspondence analysis."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from karhunen._linalg.basics.axes import leading_phases
from karhunen._linalg.fitted.projection import project
from karhunen._linalg.solvers.krylov import MIN_WIDTH, Problem, block_lanczos, start_generator
from karhunen._messages import plural, warn
from karhunen._models.base import parameters as check
from karhunen._models.base.checked_rows import output_type
from karhunen._models.base.estimator import Transformer
from karhunen._models.base.method import CONTRIBUTIONS, ROW_MAP, SCREE, Command, Flag, Method
from karhunen._models.base.parameters import axis_count
from karhunen._models.categorical.ca import DISCONNECTED, JOINT_MAP
from karhunen._models.recoding.counts import margins_of, new_profiles, row_profiles
from karhunen._results.captions import AS_POINTS, AxisNames, Caption
from karhunen._results.description import Description, point_tables, variance_table
from karhunen._roles.study import Needs, Roles, Study
from karhunen._sources.arrays import Array, Centre, Matrix, reciprocal, result_type
from karhunen._sources.source import Block
from karhunen._sources.sparse import with_entries
from karhunen._stored import stored
from karhunen._tables.names import by_component, component_names
from karhunen._tables.table import Table, as_table
from karhunen.errors import KarhunenWarning

_USUAL_AXES = 4
_RARE = 1 / 5
_SHORT, _LONG = 3, 4
"""Gradient lengths that suit linear and unimodal methods (Lepš and Šmilauer 2003)."""
_RESIDUAL, _NULL, _MAX_PASSES = 1e-11, 1e-7, 2000
_TIE = 1e-5
_COLLAPSED = 1e-10
"""The variance within rows, for the square of an axis's length."""


@stored("DCA")
class DCA(Transformer):
    """Detrended correspondence analysis of sites (rows) by species (Hill and Gauch 1980).

    Parameters
    ----------
    n_components : int, "auto" or None
        A number of axes. "auto" is up to four.
        None keeps all.
    segments : int
        How many segments of each earlier axis a later one is detrended in.
    rescaling_cycles : int
        How often each axis is rescaled to an even turnover of species. Zero only detrends.
    downweight : bool
        Give less weight to species that are less than a fifth as frequent as the commonest.
    random_state : int, generator or None
        Seeds the iterative solver.

    Attributes
    ----------
    eigenvalues_ : array of shape (k,)
        The weighted variance of the rows' scores over that of the columns'. They do not add up.
    decorana_values_ : array of shape (k,)
        The eigenvalues of the detrending, before rescaling, which Hill's program reports.
    axis_lengths_ : array of shape (k,)
        The range of the rows' scores, in standard deviations of species turnover.
    column_coordinates_ : array of shape (p, k)
        The species' scores. A row's scores are their weighted average.
    column_weights_ : array of shape (p,)
        What down-weighting multiplies each column by.
    total_inertia_, n_components_, n_features_in_, feature_names_in_

    Notes
    -----
    Scores are centred on the weighted mean of the rows. The eigenvalues need not fall from axis to
    axis. Cells are checked as in `CA`, and the table is held in memory as a sparse matrix. If it
    falls into blocks that share no species, a warning says so and that axis is not rescaled.

    Examples
    --------
    >>> import karhunen as kh
    >>> import numpy as np
    >>> sites, optima = np.linspace(0, 6, 30), np.linspace(-3, 9, 40)
    >>> abundances = np.exp(-((sites[:, None] - optima) ** 2) / 2)
    >>> kh.DCA(2).fit(abundances).axis_lengths_[0].round().item()
    6.0
    """

    _method = Method(
        command=Command(
            "dca",
            question="How do species turn over along a long gradient?",
            flags=[
                Flag("n_components", reads="count_or_share"),
                "segments",
                "rescaling_cycles",
                "downweight",
            ],
            prints={
                "eigenvalues": "Detrended eigenvalues",
                "axis_lengths": "Lengths of the axes, in standard deviations of turnover",
                "row_coordinates": "Rows",
                "column_coordinates": "Columns",
            },
        ),
        needs=Needs(cells="counts"),
        tags=("sparse", "positive_only", "float32"),
        axis_names=AxisNames("DCA", "axis"),
        is_nested=True,
        captions={
            **AS_POINTS,
            "axis_lengths": Caption(
                "Lengths of the axes",
                "In standard deviations of turnover, beside the eigenvalues before rescaling.",
                "even",
                is_main=True,
                is_by_axis=True,
            ),
        },
        figures=(JOINT_MAP, ROW_MAP, SCREE, CONTRIBUTIONS),
    )
    eigenvalues_: Array
    decorana_values_: Array
    axis_lengths_: Array
    column_coordinates_: Array
    column_weights_: Array
    total_inertia_: float

    def __init__(
        self,
        n_components: int | str | None = "auto",
        *,
        segments: int = 26,
        rescaling_cycles: int = 4,
        downweight: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.segments = segments
        self.rescaling_cycles = rescaling_cycles
        self.downweight = downweight
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the axes from abundances, which are held in memory as a sparse matrix."""
        segments = check.whole("segments", self.segments, at_least=2)
        cycles = check.whole("rescaling_cycles", self.rescaling_cycles, at_least=0)
        table = self._training(X)[0]
        rng = start_generator(check.seed(self.random_state))
        margins = margins_of(table)
        count = axis_count(self.n_components, margins.rank, _USUAL_AXES)
        counts = sparse.vstack(table.source.reduce(_as_sparse, list.__add__), "csr")
        weights = (margins.columns > 0) * 1.0
        if check.flag("downweight", self.downweight):
            weights = _downweights(counts, margins.columns)
        counts = with_entries(counts, counts.data * weights[counts.indices] / margins.total)
        block = row_profiles(as_table(counts[margins.rows > 0]), weights).source.collect()
        profiles, masses = block.values, _totals(block) / _totals(block).sum()
        axes = _detrended_axes(profiles, masses, count, segments, cycles, rng)
        _warn_of_trouble(axes)
        columns, column_masses = np.transpose([each.scores for each in axes]), masses @ profiles
        rows, dtype = profiles @ columns, result_type(table.source.dtype)
        arrays = {
            "eigenvalues_": masses @ rows**2 * reciprocal(column_masses @ columns**2),
            "decorana_values_": np.array([each.eigenvalue for each in axes]),
            "axis_lengths_": np.ptp(rows, axis=0),
            "column_coordinates_": columns,
        }
        state: dict[str, Any] = {name: value.astype(dtype) for name, value in arrays.items()}
        inertia = float(masses @ profiles.power(2) @ reciprocal(column_masses)) - 1
        state |= {"column_weights_": weights, "total_inertia_": max(inertia, 0.0)}
        self._adopt(table, state | {"n_components_": count})
        return self

    def transform(self, X: Any) -> Any:
        """Return each row's weighted average of the species' scores."""
        table = self._table(X)
        dtype = output_type(table, self.eigenvalues_.dtype)
        return table.in_kind(self._averages(table).astype(dtype))

    def _averages(self, table: Table) -> Any:
        weights, zeros = self.column_weights_, np.zeros(self.n_features_in_)
        source = new_profiles(table, weights, weights).source
        matrix = self.column_coordinates_ * weights[:, None]
        with table.naming_cells():
            return project(source, Centre(zeros, zeros), zeros, matrix, np.dtype(float))

    def _study(self, data: Any, roles: Roles) -> Study:
        return super()._study(data, roles).with_blanks_as_zeros("read as a count of 0")

    def _describe(self, study: Study) -> Description:
        weights, names = self.column_weights_, study.table.column_labels
        totals = margins_of(study.table, warns=False).columns * weights
        profiles = row_profiles(study.table, weights, multiples=weights).source
        masses = profiles.reduce(_totals, np.append)
        spectrum = variance_table(self.eigenvalues_, np.full(self.n_components_, np.nan))
        lengths = {"length": self.axis_lengths_, "decorana_value": self.decorana_values_}
        tables = {
            "eigenvalues": spectrum,
            "components": spectrum,
            "axis_lengths": pd.DataFrame(lengths, component_names(self.n_components_)),
            "row_coordinates": by_component(np.asarray(self._averages(study.table)), study.index),
            **point_tables("column", names, self.column_coordinates_, None, totals),
            "column_masses": pd.DataFrame({"mass": totals / totals.sum()}, names),
        }
        if (extra := study.extra_rows) is not None:
            tables |= point_tables("supplementary_row", extra.index, self._averages(extra))
        cycles = plural(self.rescaling_cycles, "cycle")
        description = Description(
            title="Detrended correspondence analysis",
            methods=f"Axes were detrended in {self.segments} segments, with {cycles} of non-linear "
            "rescaling (Hill and Gauch 1980).",
            tables=tables,
            statistics={"total_inertia": self.total_inertia_},
            notes=["Detrended eigenvalues do not add up to the inertia, so they have no shares."],
            findings=[_gradient_finding(float(self.axis_lengths_[0]))],
            masses=masses / masses.sum(),
        )
        if self.downweight:
            tables["column_masses"]["weight"] = weights
            count = int(np.count_nonzero(weights % 1))
            rare = plural(count, "rare column was", "rare columns were")
            description.notes.append(f"{rare} down-weighted.")
            description.methods += f" {rare} down-weighted."
        description.n_axes = min(study.n_rows, study.table.source.n_columns) - 1
        return description


def _as_sparse(block: Block) -> list[Matrix]:
    values = block.values if sparse.issparse(block.values) else block.dense().astype(float)
    return [sparse.csr_array(values, dtype=float)]


def _totals(profiles: Block) -> Array:
    return np.asarray(profiles.weights)


def _downweights(counts: Matrix, totals: Array) -> Array:
    """Return the columns' weights, by Hill's N2: the effective number of rows that each is in."""
    shares = counts.data * reciprocal(totals)[counts.indices]
    frequencies = reciprocal(np.bincount(counts.indices, shares**2, len(totals)))
    return np.asarray(np.minimum(frequencies / (_RARE * frequencies.max()), 1))


@dataclass(frozen=True)
class _Axis:
    scores: Array
    """Of the columns, with a weighted mean of zero."""
    eigenvalue: float
    residual: float


def _warn_of_trouble(axes: list[_Axis]) -> None:
    for place, axis in enumerate(axes):
        name = DCA._method.axis_names.at(place)
        if not axis.residual <= _RESIDUAL:
            warn(
                f"{name} stopped at a residual of {axis.residual:.0e}, so it may be mixed with the "
                "next axis. Ask for fewer components."
            )
        if axis.eigenvalue > DISCONNECTED:
            warn(
                f"The table falls into blocks of rows that share (next to) no columns. {name} only "
                "tells them apart, and its length means nothing. Analyse each block by itself.",
                KarhunenWarning,
            )


def _gradient_finding(length: float) -> str:
    advice = "either linear methods (PCA, RDA) or unimodal ones (CA, canonical CA) will do"
    if length < _SHORT:
        advice = "a short gradient, which suits linear methods (PCA, RDA)"
    elif length > _LONG:
        advice = "its ends share few species, which calls for unimodal methods (CA, canonical CA)"
    return f"DCA1 is {length:.2f} standard deviations of turnover long: {advice}."


def _detrended_axes(
    profiles: Matrix,
    masses: Array,
    count: int,
    segments: int,
    cycles: int,
    rng: np.random.Generator,
) -> list[_Axis]:
    """Return the axes, by reciprocal averaging with detrending and rescaling (Hill 1979).

    The row profiles are sparse, none of them is empty, and their masses sum to one.
    """
    column_masses = masses @ profiles
    to_scores, axes = reciprocal(np.sqrt(column_masses)), list[_Axis]()
    detrenders: list[Callable[[Array], Array]] = []

    def average_twice(vectors: Array) -> Array:
        rows = profiles @ (vectors * to_scores).T
        # There and back, so that the whole operator is symmetric.
        for detrend in detrenders + detrenders[-2::-1]:
            rows = detrend(rows)
        return np.asarray((profiles.T @ (rows * masses[:, None])).T * to_scores)

    trivial, targets = np.sqrt(column_masses)[None], partial(np.full_like, fill_value=_RESIDUAL)
    for _ in range(count):
        problem = Problem(average_twice, trivial, 1, targets, _MAX_PASSES, rng)
        spectrum = block_lanczos(problem, MIN_WIDTH, 24)
        eigenvalue, scores = float(spectrum.values[0]), spectrum.vectors[0] * to_scores
        if eigenvalue < _NULL:
            return axes + [_Axis(np.zeros(len(scores)), 0.0, 0.0)] * (count - len(axes))
        scores = _signed(scores)  # The rescaling is not quite the same from either end.
        is_collapsed = masses @ _spreads(profiles, scores) <= _COLLAPSED * np.ptp(scores) ** 2
        if eigenvalue > DISCONNECTED or is_collapsed:
            scores /= scores.max()
        elif not cycles:
            scores /= np.sqrt(masses @ _spreads(profiles, scores))
        else:
            scores = _rescale(profiles, scores, cycles)
        detrenders.append(_detrender(_segment_of(profiles @ scores, segments), masses))
        scores = _signed((scores - column_masses @ scores) * (column_masses > 0))
        axes.append(_Axis(scores, eigenvalue, float(spectrum.errors[0])))
    return axes


def _signed(scores: Array) -> Array:
    return np.asarray(scores * leading_phases(scores[None], _TIE))


def _segment_of(rows: Array, count: int) -> Array:
    """Cut the range of the rows' scores into equal segments, and return each row's."""
    places = (rows - rows.min()) * (count / np.ptp(rows))
    # Rounding must not decide the side of a boundary for rows that lie on it.
    return np.asarray(np.minimum((places + 1e-7).astype(int), count - 1))


def _detrender(segment: Array, masses: Array) -> Callable[[Array], Array]:
    """Return what takes off the means of blocks of three segments, averaged over three starts."""
    n = len(segment)
    totals = sparse.csr_array((masses, (segment, np.arange(n))))
    size = totals.shape[0]
    blocks = sparse.diags_array([1.0] * 3, offsets=[0, -1, -2], shape=(size + 2, size)).tocsr()
    inverse = reciprocal(blocks @ totals.sum(axis=1))[:, None] / 3
    return lambda rows: rows - (blocks.T @ (inverse * (blocks @ (totals @ rows))))[segment]


def _spreads(profiles: Matrix, scores: Array) -> Array:
    """Return the variance of the column scores within each row."""
    squares = profiles @ scores**2
    spreads = squares - (profiles @ scores) ** 2
    return np.where(spreads > 1e-12 * squares, spreads, 0)


def _smooth(values: Array) -> Array:
    """Smooth by (1, 2, 1) until there is no gap past the second place, and three times more."""
    clean = 0
    for _ in range(50):
        clean = clean + 1 if values[2:].all() else 0
        values = np.convolve(np.pad(values, 1, "edge"), [0.25, 0.5, 0.25], "valid")
        if clean == 3:
            break
    return values


def _rescale(profiles: Matrix, scores: Array, cycles: int) -> Array:
    """Stretch and squeeze the axis until the variance within rows is one all along it."""
    # A row of few species understates its variance, as a small sample does.
    freedom = 1 - np.minimum(profiles.power(2).sum(axis=1), 0.9999)

    def local_variances(scores: Array, count: int) -> Array:
        segment = _segment_of(profiles @ scores, count)
        sums = (np.bincount(segment, each) for each in (_spreads(profiles, scores), freedom))
        return np.asarray(np.divide(*map(_smooth, sums)))

    def standardised(scores: Array) -> Array:
        scores = scores - np.min(profiles @ scores)
        return np.asarray(scores / np.sqrt(local_variances(scores, 20).mean()))

    for _ in range(cycles):
        scores = standardised(scores)
        length = np.max(profiles @ scores)
        count = int(np.clip(int(5 * length) + 1, 10, 45))
        widths = (0.2 / length + local_variances(scores, count)) ** -0.5
        widths *= length / widths.sum()
        places = scores * (count / length)
        segment = np.clip(places.astype(int), 0, count - 1)
        moved = np.cumsum(widths)[segment] + widths[segment] * (places - segment - 1)
        # In a table of a few counts, the columns that share rows may be squeezed into one point.
        if not local_variances(moved, 20).mean() > _COLLAPSED * np.ptp(moved) ** 2:
            break
        scores = standardised(moved)
    return scores
