"""Principal component pursuit, for grossly corrupted cells."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from karhunen._linalg.basics.axes import orthonormalise, random_vectors
from karhunen._linalg.solvers.eigen import eigenpairs
from karhunen._messages import Caution, parameter, plural, quoted, warn
from karhunen._models.base import parameters as check
from karhunen._models.base.checked_rows import checked_cells, output_type
from karhunen._models.base.estimator import Transformer
from karhunen._models.base.method import GENERAL, Command, Figure, Method
from karhunen._models.pca.fitting import options_of
from karhunen._models.pca.pca import PCA, Held
from karhunen._models.robust.reweighted import cells_to_fit
from karhunen._models.robust.reweighting import in_robust_units, typical_size
from karhunen._results.captions import Caption
from karhunen._results.description import Cells, Description
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array, epsilon, result_type
from karhunen._sources.threads import blas_for
from karhunen._stored import stored
from karhunen._tables.table import Table, as_table

_KEPT_TABLES = ("eigenvalues", "components", "axes", "row_", "supplementary_row_", "column_co")
_LISTED, _NAMED = 1000, 5
_DENSE_SHARE = 0.3
"""Beyond this share of the cells, the sparse part holds more than gross errors."""
_COPIES = 9
_SPARE = 10
_STEP = 1.5
_SLACK = 1e3
"""How much looser the multipliers may end than the cells."""
_FREE_STEPS, _PATIENCE = 60, 10
"""After so many iterations the step changes only now and then, or it could cycle."""
_GRAM_RANGE = 1e-5
_MISSED = 1e-4
"""By what share of the step a singular value that was left out may exceed it."""


@stored("PrincipalComponentPursuit")
class PrincipalComponentPursuit(Transformer):
    """Split a table into a part of low rank and a few gross errors, which may be in every row.

    It minimises ‖L‖* + λ‖S‖₁, where L + S equals each cell that is not blank (Candès, Li, Ma and
    Wright 2011). The rank and the corrupted cells are found, not given.

    Parameters
    ----------
    sparsity : float or None
        λ, the cost of calling a cell corrupted. By default 1 / √(the longer side).
        That is divided by the root of the share of cells that are not blank. More of it leaves
        fewer cells in S, and a higher rank.
    scale : bool or "pareto"
        Work on columns less their medians and divided by their median absolute deviations.
    tol : float
        The relative misfit of L + S at which to stop.
    max_iter : int
        The most iterations.
    random_state : int, generator or None
        Seeds the partial SVD.
    preprocess : list of str or None
        As in `PCA`.

    Attributes
    ----------
    low_rank_, sparse_ : arrays of shape (n, p)
        L and S, in the data's units. At a blank, L holds an estimate and S zero.
        They add up to the data, so a model file holds neither.
    rank_ : int
        Of L, after any scaling.
    sparsity_ : float
        The λ used.
    components_, explained_variance_, explained_variance_ratio_, n_components_
        The PCA of L, after any scaling.
    n_iter_ : int

    Notes
    -----
    The fit stops when L + S fits to `tol` and the optimality conditions hold to 1,000 times that.
    Nothing is centred unless `scale` is given, and centring can add one to `rank_`.
    `inverse_transform(transform(X))` cleans new rows. An analysis has L and S as the tables
    `low_rank` and `sparse`.

    Examples
    --------
    >>> import numpy as np, karhunen as kh
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(60, 2)) @ rng.normal(size=(2, 60))
    >>> X[3, 7] += 100
    >>> model = kh.PrincipalComponentPursuit().fit(X)
    >>> model.rank_, np.argwhere(model.sparse_).tolist()
    (2, [[3, 7]])
    """

    _method = Method(
        command=Command(
            "pursuit",
            question="Which single cells are gross errors?",
            flags=["sparsity", "scale", "tol", "max_iter"],
            defaults={"scale": True},
            prints={"corrupted_cells": "Cells furthest from the low-rank part"},
        ),
        tags=("allow_nan", "sparse", "float32"),
        captions={
            "corrupted_cells": Caption(
                "Cells furthest from the low-rank part",
                "Worst first, with the low-rank part's value as the prediction.",
                is_main=True,
                holds="worst cells",
            ),
            "low_rank": Caption(
                "Low-rank part",
                "The table without its corruptions.",
                has_users_columns=True,
                holds="cells",
            ),
            "sparse": Caption(
                "Sparse part",
                "The data less the low-rank part.",
                has_users_columns=True,
                holds="cells",
            ),
            "sparse_scaled": Caption(
                "Sparse part, scaled",
                "The same, in each column's median absolute deviations.",
                has_users_columns=True,
                holds="cells",
            ),
        },
        figures=(Figure("corrupted_cells", "Corrupted cells", ["sparse"]), *GENERAL),
    )
    low_rank_: Array
    sparse_: Array
    rank_: int
    sparsity_: float
    components_: Array
    explained_variance_: Array
    explained_variance_ratio_: Array
    n_iter_: int
    _pca: PCA
    _centre: Array
    _units: Array
    _size: float
    """The typical cell, after any scaling. The solver works in this unit."""
    _values: Array
    _axes: Array
    _stop: tuple[float, int]

    def __init__(
        self,
        *,
        sparsity: float | None = None,
        scale: bool | str = False,
        tol: float = 1e-7,
        max_iter: int = 10_000,
        random_state: Any = 0,
        preprocess: Sequence[str] | None = None,
    ) -> None:
        self.sparsity = sparsity
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.preprocess = preprocess

    def fit(self, X: Any, y: Any = None) -> Self:
        """Split the table. NaN cells are blanks."""
        if self.sparsity is not None and not check.number("sparsity", self.sparsity):
            raise check.invalid("sparsity", self.sparsity, "a number above 0, or None")
        table, seed = self._training(X)[0], check.seed(self.random_state)
        pca, dtype = PCA(random_state=seed), result_type(table.source.dtype)
        # The rounding of the data is noise, which a closer fit would count as rank.
        tolerance = max(check.fraction("tol", self.tol), 4 * epsilon(dtype))
        stop = tolerance, check.whole("max_iter", self.max_iter)
        values = cells_to_fit(table, options_of(pca, table).settings, True, _COPIES)
        cells, centre, units = values, np.zeros(values.shape[1]), np.ones(values.shape[1])
        if scale := check.scale(self.scale):
            cells, centre, units = in_robust_units(values, scale)
        penalty = float(self.sparsity or (max(cells.shape) * np.mean(~np.isnan(cells))) ** -0.5)
        size = typical_size(cells) or 1.0
        with blas_for(cells.size):
            split = _pursue(cells / size, penalty, *stop, seed)
        _warn_if_short(split.error, stop)
        low_rank = split.low_rank * (size * units) + centre
        pca.n_components = max(min(len(split.values), len(cells) - 1), 1)
        pca.fit(split.low_rank * size)
        shared = ("components_", "explained_variance_", "explained_variance_ratio_")
        state = {name: getattr(pca, name).astype(dtype) for name in shared} | {
            "low_rank_": low_rank.astype(dtype, copy=False),
            "sparse_": np.where(split.is_corrupt, values - low_rank, 0).astype(dtype, copy=False),
            "rank_": len(split.values),
            "sparsity_": penalty,
            "n_components_": pca.n_components_,
            "n_iter_": split.iterations,
            "_pca": pca,
            "_centre": centre,
            "_units": units,
            "_size": size,
            "_values": split.values,
            "_axes": split.axes,
            "_stop": stop,
        }
        self._adopt(table, state)
        return self

    def transform(self, X: Any) -> Any:
        """Return the scores of the low-rank part of each row, which may be corrupted or blank."""
        table = self._table(X)
        return self._as_given(Held(self._pca).scores(self._cleaned(table)), table)

    def inverse_transform(self, X: Any) -> Any:
        """Return the clean rows, in the data's units, that have these scores."""
        scores = self._score_table(X)
        rows = as_table(self._pca.inverse_transform(scores)).dense()
        return self._restored(self._as_given(rows * self._units + self._centre, scores))

    def _as_given(self, values: Array, table: Table) -> Any:
        dtype = output_type(table, self.components_.dtype)
        return table.in_kind(values.astype(dtype, copy=False))

    def _saved_state(self) -> dict[str, Any]:
        """Leave out the two parts: they add up to the table, and new rows need neither."""
        state = super()._saved_state()
        return {name: x for name, x in state.items() if name not in ("low_rank_", "sparse_")}

    def _cleaned(self, table: Table) -> Array:
        """Return the low-rank part of new rows, after any scaling."""
        cells = checked_cells(table, copies=_COPIES, dtype=float, has_blanks=True)
        rows = (cells - self._centre) / (self._units * self._size)
        with blas_for(rows.size):
            rows, error = _pursue_rows(rows, self._values, self._axes, self.sparsity_, *self._stop)
        _warn_if_short(error, self._stop)
        return rows * self._size

    def _describe(self, study: Study) -> Description:
        table, extra = study.table, study.extra_rows
        clean = table.with_values((self.low_rank_ - self._centre) / self._units)
        clean_extra = extra and extra.with_values(self._cleaned(extra))
        clean_study = replace(study, table=clean, extra_rows=clean_extra, blank=None)
        plain = Held(self._pca).describe(clean_study)
        tables = {name: x for name, x in plain.tables.items() if name.startswith(_KEPT_TABLES)}
        tables["eigenvalues"] = tables["components"]
        low_rank = pd.DataFrame(self.low_rank_, study.index, table.column_labels)
        sparse = pd.DataFrame(self.sparse_, study.index, table.column_labels)
        sizes = sparse / self._units
        worst = _worst_cells(table.dense(), low_rank, sizes.to_numpy())
        tables |= {"corrupted_cells": worst, "low_rank": low_rank, "sparse": sparse}
        notes = ["Variances, scores and loadings are those of the low-rank part."]
        methods = (
            "The table was split into a low-rank and a sparse part (Candès, Li, Ma and Wright "
            f"2011), with λ = {self.sparsity_:.4g}, and the first was analysed by PCA."
        )
        if self.scale:
            tables["sparse_scaled"] = sizes
            by = "the root of " * (is_pareto := self.scale == "pareto")
            scaling = f"Each column was centred on its median and scaled by {by}its MAD"
            notes.append(f"{scaling}{'' if is_pareto else ', so that its unit does not matter'}.")
            methods = f"{scaling} (median absolute deviation). {methods}"
        count, seen = int(np.count_nonzero(sparse)), sparse.size
        if study.blank is not None:
            rows, columns = np.nonzero(study.blank)
            cells = {"column": sparse.columns[columns], "estimate": self.low_rank_[study.blank]}
            tables["estimated_cells"] = pd.DataFrame(cells, study.index[rows])
            seen -= len(rows)
            missing = plural(len(rows), "missing cell was", "missing cells were")
            notes.append(f"{missing} estimated by the low-rank part.")
            methods += f" {missing} left free."
        findings = [
            f"The low-rank part has rank {self.rank_:,}, and differs from the data in "
            f"{plural(count, 'cell')} ({count / seen:.1%})."
        ]
        if count > _DENSE_SHARE * seen:
            findings[0] = Caution(findings[0])
            findings.append(
                Caution(
                    "With so many, the table is not a low-rank one with a few errors: ordinary "
                    "noise is in both parts. Only the largest differences point to corrupted cells."
                )
            )
        findings += [
            f"In row {quoted(label)}, {quoted(cell['column'])} reads {cell['value']:.6g} where the "
            f"low-rank part has {cell['predicted']:.4g}."
            for label, cell in worst.head(_NAMED).iterrows()
        ]
        return Description(
            title="Principal component pursuit",
            methods=methods,
            tables=tables,
            statistics={"rank": self.rank_, "sparse_cells": count, "sparsity": self.sparsity_},
            notes=notes,
            findings=findings,
            ddof=plain.ddof,
            centre_distances=plain.centre_distances,
            cells=Cells(table.with_values(self.low_rank_), extra, 1 / self._units, uncleaned=table),
        )


def _warn_if_short(error: float, stop: tuple[float, int]) -> None:
    if not error <= stop[0]:
        warn(
            f"The pursuit reached a relative error of {error:.1e} in {plural(stop[1], 'iteration')}"
            f", where {stop[0]:g} was wanted. Raise {parameter('max_iter')} or tol, or use "
            f"{parameter('scale', True)} if the columns differ in size."
        )


def _worst_cells(values: Array, low_rank: pd.DataFrame, sizes: Array) -> pd.DataFrame:
    places = np.flatnonzero(sizes)
    places = places[np.argsort(-np.abs(sizes.flat[places]), kind="stable")[:_LISTED]]
    rows, columns = np.unravel_index(places, sizes.shape)
    cells = {"column": low_rank.columns[columns], "value": values[rows, columns]}
    cells["predicted"] = low_rank.to_numpy()[rows, columns]
    return pd.DataFrame(cells, low_rank.index[rows])


@dataclass(frozen=True)
class _Split:
    low_rank: Array
    is_corrupt: Array
    values: Array
    axes: Array
    """The singular values and right singular vectors of the low-rank part."""
    iterations: int
    error: float


class _Shrinker:
    """Lowers singular values, searching from the subspace that the last matrix had."""

    def __init__(self, width: int, rng: np.random.Generator) -> None:
        self.rng = rng
        self.block = random_vectors(rng, _SPARE, width, np.dtype(float))
        self.rank = 0

    def __call__(self, matrix: Array, step: float) -> tuple[Array, Array, Array]:
        """Return the shrunken matrix, and its singular values and axes."""
        while 4 * len(self.block) <= min(matrix.shape):
            left = orthonormalise(orthonormalise(self.block @ matrix.T)[0])[0]
            values, axes = _singular(left @ matrix, step)
            if values[-_SPARE // 2] <= step:
                break
            self.block = self._widened(axes, 2 * len(axes))
        else:
            values, axes = _singular(matrix, step)
        self.rank = rank = int(np.sum(values > step))
        self.block = self._widened(axes, min(rank + _SPARE + rank // 10, min(matrix.shape)))
        values, axes = values[:rank], axes[:rank]
        return (matrix @ axes.T * (1 - step / values)) @ axes, values - step, axes

    def has_missed(self, rest: Array, step: float) -> bool:
        """Whether what was not kept has a singular value above the step. If so, it is taken in."""
        if 4 * len(self.block) > min(rest.shape):
            return False  # The whole spectrum was computed.
        kept = self.block[: self.rank]
        rest = rest - rest @ kept.T @ kept
        is_tall = len(rest) >= rest.shape[1]
        top = eigenpairs(rest.T @ rest if is_tall else rest @ rest.T, 1)
        if top.values[0] <= (step * (1 + _MISSED)) ** 2:
            return False
        self.block = np.concatenate([self.block, top.vectors if is_tall else top.vectors @ rest])
        return True

    def _widened(self, axes: Array, count: int) -> Array:
        extra = random_vectors(self.rng, max(count - len(axes), 0), axes.shape[1], axes.dtype)
        return np.concatenate([axes[:count], extra])


def _singular(matrix: Array, smallest: float) -> tuple[Array, Array]:
    """Return singular values and right vectors, those above `smallest` to full use."""
    if smallest < _GRAM_RANGE * np.linalg.norm(matrix):
        _, values, axes = np.linalg.svd(matrix, full_matrices=False)
        return values, axes
    is_tall = len(matrix) >= matrix.shape[1]
    spectrum = eigenpairs(matrix.T @ matrix if is_tall else matrix @ matrix.T, min(matrix.shape))
    values = np.sqrt(spectrum.values)
    if is_tall:
        return values, spectrum.vectors
    return values, spectrum.vectors @ matrix / np.maximum(values, 1e-3 * smallest)[:, None]


def _next_step(step: Array, primal: Array, dual: Array, iteration: int, goal: float) -> Array:
    """Balance the two residuals (Boyd and others 2011, section 3.4.1).

    They fall fastest when kept close. A slow run that is nearly there spends all its slack.
    """
    if iteration > _FREE_STEPS and iteration % (_PATIENCE * (1 + iteration // 500)):
        return step
    dual = np.where((iteration > 5 * _FREE_STEPS) & (primal < 100 * goal), dual, 100 * dual)
    return step * np.where(primal > dual, 1 / _STEP, np.where(dual > 10 * primal, _STEP, 1))


def _pursue(
    matrix: Array, penalty: float, tolerance: float, max_iterations: int, seed: int
) -> _Split:
    """Split a matrix M whose typical cell is about one. NaN cells are left free.

    By the alternating directions of Candès, Li, Ma and Wright (2011), at step τ and with U = τY:

        Z = L + clip(M - L + U, ±λτ);   L = Z with τ taken off its singular values;   U = Z - L

    S is what the clip cuts off. It never enters a sum, so a corruption's size costs no accuracy.
    """
    blank = np.isnan(matrix)
    seen = ~blank if blank.any() else None
    matrix = matrix if seen is None else np.where(blank, 0, matrix)
    shrink = _Shrinker(matrix.shape[1], np.random.default_rng(seed))
    low_rank, multipliers, work = np.zeros((3, *matrix.shape))
    step = 2 / penalty
    for iteration in itertools.count(1):
        np.subtract(matrix, low_rank, out=work)
        work += multipliers
        np.clip(work, -penalty * step, penalty * step, out=work)
        if seen is not None:
            work *= seen
        work += low_rank
        shrunk, values, axes = shrink(work, step)
        work -= shrunk
        size = max(float(np.linalg.norm(values)), matrix.size**0.5)
        primal = np.linalg.norm(np.subtract(multipliers, work, out=multipliers)) / size
        moved = np.linalg.norm(np.subtract(low_rank, shrunk, out=low_rank))
        dual = moved / (np.linalg.norm(work) or 1) / _SLACK
        low_rank, multipliers, work = shrunk, work, multipliers
        error = float(max(primal, dual))
        if iteration >= max_iterations:
            break
        if error <= tolerance and not shrink.has_missed(multipliers, step):
            break
        earlier, step = step, float(_next_step(np.array(step), primal, dual, iteration, tolerance))
        multipliers *= step / earlier
    noise = 100 * tolerance * size / matrix.size**0.5
    is_corrupt = (np.abs(matrix - low_rank + multipliers) > penalty * step + noise) & ~blank
    kept = values > 10 * tolerance * size
    return _Split(low_rank, is_corrupt, values[kept], axes[kept], iteration, error)


def _pursue_rows(
    rows: Array, values: Array, axes: Array, penalty: float, tolerance: float, max_iterations: int
) -> tuple[Array, float]:
    """Return the low-rank part of each row on its own, and the greatest error left.

    The scores t minimise ½ Σ tⱼ²/σⱼ + λ‖x - tV‖₁ (Feng, Xu and Yan 2013), which for a row of the
    fitted matrix is the condition that its own low-rank part meets.
    """
    places, seen = np.arange(len(rows)), ~np.isnan(rows)
    rows = np.where(seen, rows, 0)
    result = np.zeros(rows.shape)
    low_rank, multipliers = np.zeros((2, *rows.shape))
    step, error = np.full((len(rows), 1), 2 / penalty), np.zeros(0)
    for iteration in range(1, max_iterations + 1):
        if not len(places):
            break
        clipped = np.clip(rows - low_rank + multipliers, -penalty * step, penalty * step)
        work = low_rank + seen * clipped
        shrunk = (work @ axes.T * (values / (values + step))) @ axes
        work -= shrunk
        primal = _lengths(work - multipliers) / np.maximum(_lengths(shrunk), rows.shape[1] ** 0.5)
        dual = _lengths(shrunk - low_rank) / np.maximum(_lengths(work), penalty * step) / _SLACK
        earlier, step = step, _next_step(step, primal, dual, iteration, tolerance)
        low_rank, multipliers = shrunk, work * (step / earlier)
        error = np.maximum(primal, dual)[:, 0]
        if not (going := error > tolerance).all():
            result[places[~going]] = low_rank[~going]
            places, rows, seen, step, low_rank, multipliers = (
                each[going] for each in (places, rows, seen, step, low_rank, multipliers)
            )
    result[places] = low_rank
    return result, float(error.max(initial=0))


def _lengths(rows: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None])
