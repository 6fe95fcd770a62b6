"""Kernel principal component analysis, and the way back from its scores to rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.metrics.pairwise import euclidean_distances

from karhunen._linalg.basics.eigenproblem import Scale
from karhunen._messages import parameter, percent, plural, quoted, warn
from karhunen._models.base import parameters as check
from karhunen._models.base.checked_rows import checked_cells, in_tiles, mapped_rows, output_type
from karhunen._models.base.estimator import LinearMap, Transformer, centred_map
from karhunen._models.base.method import CIRCLE, ROW_MAP, SCREE, Command, Figure, Flag, Method
from karhunen._models.base.parameters import Wanted, wanted_components
from karhunen._models.nonlinear import scaled_rows
from karhunen._models.nonlinear.kernel import feature_axes, kernel_functions
from karhunen._models.nonlinear.kernel.feature_axes import KernelAxes, exact_axes, landmark_axes
from karhunen._results.captions import AxisNames, Caption
from karhunen._results.description import (
    Description,
    point_tables,
    scaling_note,
    scaling_word,
    variance_table,
)
from karhunen._results.supplementary_columns import correlations_with
from karhunen._roles.preparation import prepare_study
from karhunen._roles.study import Needs, Roles, Study
from karhunen._sources.arrays import Array, reciprocal, result_type
from karhunen._sources.device import on_host
from karhunen._sources.memory import reserve
from karhunen._stored import stored
from karhunen._tables.names import by_component
from karhunen._tables.table import Table, as_table
from karhunen.errors import DataError, ParameterError

_TOLERANCE = 1e-5
"""Of the kernel's width, 1 / √γ."""
_MAX_STEPS = 500
_NEIGHBOURS = 15
_RIDGE = 1e-2
_GRID = 30
_CONTOURED = 10
_DESCRIBED = 3
_STRONG = 0.5
_FORMULAS = {
    "rbf": "the Gaussian kernel exp(-{gamma:.4g} |x - y|²)",
    "laplacian": "the Laplacian kernel exp(-{gamma:.4g} |x - y|₁)",
    "poly": "the polynomial kernel ({gamma:.4g} x·y {coef0:+g})^{degree}",
    "sigmoid": "the sigmoid kernel tanh({gamma:.4g} x·y {coef0:+g})",
    "cosine": "the cosine kernel",
    "linear": "the linear kernel",
    "precomputed": "a precomputed kernel",
}


@stored("KernelPCA")
class KernelPCA(Transformer):
    """PCA in the feature space of a kernel, whose components can follow curved structure.

    Parameters
    ----------
    n_components : int, float or None
        A number of components, or a share of the variance in feature space to exceed.
        At most the number of rows is kept. None keeps all that have variance.
    kernel : "rbf", "laplacian", "poly", "sigmoid", "cosine", "linear", "precomputed" or callable
        The Gaussian is rbf. With precomputed, the table holds kernel values with the fitted rows.
        The names are as scikit-learn defines them, and a function takes two rows.
    gamma : float or None
        Larger values bring out finer structure. By default, set from the rows' spread.
        That is one over the median squared distance between rows ("rbf"), the median city-block
        distance ("laplacian"), or the rows' mean squared length ("poly", "sigmoid").
    degree, coef0 : int, float
        As in (gamma x·y + coef0) ** degree and tanh(gamma x·y + coef0).
    scale : bool or "pareto"
        Standardise the columns first.
    n_landmarks : int or None
        Approximate from so many random rows (Nyström), in time linear in the number of rows.
    random_state : int, generator or None
        Seeds the choice of landmarks, and of the 1,000 rows that set the default gamma.
    preprocess : list of str or None
        As in `PCA`.

    Attributes
    ----------
    eigenvalues_ : array of shape (k,)
        Of the centred kernel matrix, as in scikit-learn: each score's sum of squares.
    explained_variance_, explained_variance_ratio_ : arrays of shape (k,)
        In feature space.
    gamma_ : float or None
    landmark_coverage_ : float
        The share of the variance that the landmarks span; one without landmarks.
    n_components_, n_features_in_, feature_names_in_

    Notes
    -----
    `inverse_transform` is exact for "linear", and impossible for "precomputed". For "rbf" it finds
    the row nearest in feature space (Mika and others 1999). For the other kernels it mixes the 15
    fitted rows of nearest scores, in the proportions that best give the scores asked for.

    `explained_variance_` is `eigenvalues_ / (n - 1)`, so a linear kernel gives PCA's. Each
    component's largest score is positive; with landmarks, the largest among them. A kernel that is
    not positive semi-definite gives a warning, and shares are then of the positive eigenvalues.
    Past 500 rows only the 16 most negative are looked for, so those shares can be a little high.

    Keeping every component takes time in n³; the command keeps 5. For float32 rows, the "rbf"
    matrix is first tried in float32, and built again in float64 if that could move an eigenvalue by
    1e-4 of itself. With m landmarks, time goes as nm² and memory as m², and the rows may be sparse,
    a Dask array or a scan. The shares together then fall short of the exact ones by at most
    1 - `landmark_coverage_`.

    A model, and so its file, holds its rows or landmarks. One whose kernel is a function cannot be
    saved. `fit` refuses blanks, which an analysis estimates first, as `apply` then does for new
    rows.

    Examples
    --------
    >>> import karhunen as kh
    >>> from sklearn.datasets import make_circles
    >>> X, ring = make_circles(200, factor=0.3, noise=0.03, random_state=0)
    >>> first = kh.KernelPCA(2, gamma=4).fit_transform(X)[:, 0]
    >>> len({(each > 0, own) for each, own in zip(first, ring)})  # Its sign tells the rings apart.
    2
    """

    _method = Method(
        command=Command(
            "kernel-pca",
            question="Are there curved patterns?",
            main=["kernel"],
            flags=[
                "n_components",
                "kernel",
                "gamma",
                "degree",
                "coef0",
                "scale",
                Flag("n_landmarks", names=["--landmarks"]),
            ],
            defaults={"n_components": 5, "scale": True},
            prints={"column_correlations": "Correlations of the columns with the components"},
            reads="kernel",
        ),
        tags=("sparse", "float32"),
        axis_names=AxisNames("KPC"),
        is_nested=True,
        captions={
            "kernel_contours": Caption(
                "Contours of the components",
                "The scores of a grid of points in the flat view.",
                keep="first",
            )
        },
        figures=(
            ROW_MAP,
            Figure("kernel_contours", "Contours of KPC1", ["kernel_contours", "row_plane"]),
            CIRCLE,
            SCREE,
        ),
    )
    eigenvalues_: Array
    explained_variance_: Array
    explained_variance_ratio_: Array
    gamma_: float
    landmark_coverage_: float
    _axes: KernelAxes
    _origin: Array
    _scale: Array
    _is_scaled: Scale

    def __init__(
        self,
        n_components: int | float | None = None,
        *,
        kernel: Any = "rbf",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        scale: bool | str = False,
        n_landmarks: int | None = None,
        random_state: Any = 0,
        preprocess: Sequence[str] | None = None,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.scale = scale
        self.n_landmarks = n_landmarks
        self.random_state = random_state
        self.preprocess = preprocess

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the components. With landmarks, the rows need not fit in memory."""
        table, sample_weight = self._training(X, sample_weight, judged=self._takes_cells)
        scale = check.scale(self.scale)
        n, p = table.source.count_rows(), table.source.n_columns
        kernel, seed = self._kernel(), check.seed(self.random_state)
        wanted = wanted_components(self.n_components)
        wanted = min(wanted, n) if isinstance(wanted, int) else wanted
        weights, rng = scaled_rows.row_weights(sample_weight, n), np.random.default_rng(seed)
        m = self._landmark_count(table, weights, wanted)
        dtype = result_type(table.source.dtype)
        origin, divisors = np.zeros(p), np.ones(p)
        if kernel.name != "precomputed":
            mean, divisors = scaled_rows.mean_and_scale(table, weights, scale)
            origin = mean if scale or kernel.ignores_origin else origin
        standard = partial(_scale_rows, origin, divisors)
        if kernel_functions.takes_gamma(kernel.name) and kernel.gamma is None:
            size = kernel_functions.BANDWIDTH_ROWS
            sample, repeats = scaled_rows.random_rows(table, weights, size, rng)
            gamma = kernel_functions.default_gamma(kernel.name, standard(sample), repeats)
            kernel = replace(kernel, gamma=gamma)
        if m is None:
            rows = checked_cells(table, dtype=float)
            rows = rows if kernel.name == "precomputed" else standard(rows)
            axes = exact_axes(kernel, rows, weights, wanted, dtype, seed)
        else:
            landmarks = standard(scaled_rows.random_rows(table, weights, m, rng)[0])
            source = table.weighted(sample_weight).source
            axes = landmark_axes(kernel, landmarks, source, standard, wanted)
            if isinstance(wanted, float) and axes.coverage <= wanted:
                warn(
                    f"The landmarks span only {axes.coverage:.1%} of the variance, not the "
                    f"{wanted:.1%} asked for. Raise {parameter('n_landmarks')}."
                )
        state = {
            "eigenvalues_": axes.eigenvalues.astype(dtype),
            "explained_variance_": (axes.eigenvalues / (weights.sum() - 1)).astype(dtype),
            "explained_variance_ratio_": (axes.eigenvalues / (axes.total or 1)).astype(dtype),
            "gamma_": kernel.gamma,
            "landmark_coverage_": axes.coverage,
            "n_components_": len(axes.eigenvalues),
        }
        self._adopt(table, state)
        self._axes, self._origin, self._scale, self._is_scaled = axes, origin, divisors, scale
        return self

    def _kernel(self) -> kernel_functions.Kernel:
        name = "poly" if self.kernel == "polynomial" else self.kernel
        if not callable(name):
            check.choice("kernel", name, kernel_functions.NAMES)
        gamma = None if self.gamma is None else check.number("gamma", self.gamma)
        if gamma == 0:
            raise check.invalid("gamma", self.gamma, "a number above 0, or None")
        degree = check.whole("degree", self.degree)
        coef0 = check.number("coef0", self.coef0, -np.inf)
        gamma = gamma if kernel_functions.takes_gamma(name) else None
        return kernel_functions.Kernel(name, gamma, degree, coef0)

    def _landmark_count(self, table: Table, weights: Array, wanted: Wanted) -> int | None:
        """Return None for an exact fit. Refuse what cannot be done, before any work."""
        n, p, m = len(weights), table.source.n_columns, self.n_landmarks
        landmarks = parameter("n_landmarks")
        if self.kernel == "precomputed":
            if self.scale or m is not None:
                raise ParameterError(f"A precomputed kernel takes neither scale nor {landmarks}.")
            if self._asked_steps():
                raise ParameterError("A precomputed kernel has no rows to preprocess.")
            if n != p:
                raise DataError(
                    f"A precomputed kernel must be square, and this is {n:,} x {p:,}. Give the "
                    "kernel of every row with every other."
                )
        if m is not None and check.whole("n_landmarks", m, 2) < n:
            if isinstance(wanted, int) and wanted >= m:
                problem = f"{plural(wanted, 'component')} need more than {m} landmarks"
                raise ParameterError(f"{problem}. Raise {landmarks}.")
            reserve(80 * m * m + 24 * m * p, f"Using {m:,} landmarks", f"Lower {landmarks}.")
            return int(m)
        fewer = f"Give {parameter('n_components')} as a small number, or set"
        opening = fewer if wanted is None else "Set"
        remedy = f"{opening} {landmarks} to 1000, say, for an approximation."
        is_ready = table.source.storage == "memory" and table.source.dtype == scaled_rows.DOUBLE
        copies = 8 * n * p * (3 if self.kernel != "precomputed" else not is_ready)
        needed = feature_axes.bytes_needed(n, wanted) + copies
        reserve(needed, f"Exact kernel PCA of {n:,} rows", remedy)
        return None

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Learn the components and return the scores of the same rows."""
        table = self._training(X, sample_weight, judged=self._takes_cells)[0]
        self._fit_for(X, y, sample_weight, table)
        return self._training_scores(table)

    def _held_rows(self) -> int:
        return len(self._axes.reference) * bool(self._axes.reference.size)

    def _training_scores(self, table: Table) -> Any:
        if len(self._axes.reference) < table.source.count_rows():
            return self._scores(table)
        return table.in_kind(self._axes.reference_scores.astype(self.eigenvalues_.dtype))

    def transform(self, X: Any) -> Any:
        """Return the scores of rows. A component without variance gives zeros."""
        return self._scores(self._table(X))

    def _scores(self, table: Table) -> Any:
        return self._map_rows(table, self._axes.scorer(), self.n_components_)

    def _linear_map(self) -> LinearMap | None:
        axes, kernel = self._axes, self._axes.kernel
        if kernel.name == "precomputed":
            return centred_map(axes.levels, 1, axes.mixtures)
        if not (kernel.name == "linear" or (kernel.name == "poly" and kernel.degree == 1)):
            return None
        # Any constant in the kernel cancels, as each mixture sums to zero.
        matrix = axes.reference.T @ axes.mixtures * (kernel.gamma if kernel.name == "poly" else 1)
        return centred_map(self._origin, 1 / self._scale, matrix, -axes.levels @ axes.mixtures)

    @property
    def _takes_cells(self) -> bool:
        return bool(self.kernel != "precomputed")

    def _map_rows(self, table: Table, function: Any, width: int) -> Any:
        standard, cost = partial(_scale_rows, self._origin, self._scale), len(self._axes.reference)
        dtype = output_type(table, self.eigenvalues_.dtype)
        return mapped_rows(table, lambda rows: function(standard(rows)), width, dtype, cost)

    def inverse_transform(self, X: Any) -> Any:
        """Return pre-images: rows, in the data's units, that come closest to these scores.

        `inverse_transform(transform(X))` removes from X what the components leave out.
        """
        table, axes = self._score_table(X), self._axes
        if axes.kernel.name == "precomputed":
            raise ParameterError(
                "A precomputed kernel has no rows to go back to. Fit on the rows, with the "
                "kernel's name or function."
            )
        scores = checked_cells(table, dtype=float)
        shape = len(scores), len(self._origin) + 1
        reserve(16 * shape[0] * shape[1], "The pre-images", "Pass fewer rows at a time.")
        out = in_tiles(partial(_preimages, axes), scores, np.empty(shape), len(axes.reference))
        if moving := int(np.sum(out[:, -1] > _TOLERANCE)):
            warn(
                f"{plural(moving, 'pre-image')} did not converge in {_MAX_STEPS} steps; "
                f"the last was up to {out[:, -1].max():.0e} of the kernel's width. Use more "
                "components, or a smaller gamma."
            )
        rows = out[:, :-1] * self._scale + self._origin
        dtype = output_type(table, self.eigenvalues_.dtype)
        return self._restored(table.in_kind(rows.astype(dtype, copy=False)))

    def _study(self, data: Any, roles: Roles) -> Study:
        study = prepare_study(data, roles, Needs(takes_matrix=self.kernel == "precomputed"))
        if self.kernel == "precomputed" and study.blank is not None:
            raise DataError(
                f"The kernel matrix has {plural(int(study.blank.sum()), 'blank')}, which cannot be "
                "estimated as measurements are. Give every value, on both sides of the diagonal."
            )
        return study

    def _describe(self, study: Study) -> Description:
        axes, kernel = self._axes, self._axes.kernel
        has_rows = kernel.name != "precomputed"

        def distances(table: Table) -> Array | None:
            if not (has_rows and axes.is_definite):
                return None
            return on_host(self._map_rows(table, axes.squared_distances, 1))[:, 0]

        scores = on_host(self._training_scores(study.table))
        variances = variance_table(self.explained_variance_, self.explained_variance_ratio_)
        tables = {"eigenvalues": variances, "components": variances}
        tables |= point_tables("row", study.index, scores, distances(study.table), study.masses)
        if (extra := study.extra_rows) is not None:
            placed = on_host(self._scores(extra))
            tables |= point_tables("supplementary_row", extra.index, placed, distances(extra))
        formula = "the given kernel function" if callable(kernel.name) else _FORMULAS[kernel.name]
        formula = formula.format_map(vars(kernel))
        columns = f" on {scaling_word(self._is_scaled)} columns" if self._is_scaled else ""
        meaning = f"Variances are those in the feature space of {formula}, not of the columns."
        description = Description(
            title="Kernel principal component analysis",
            methods=f"It used {formula}{columns}, centred in "
            "feature space (Schölkopf, Smola and Müller 1998). Variances divide by n - 1.",
            tables=tables,
            statistics={} if kernel.gamma is None else {"gamma": kernel.gamma},
            notes=[scaling_note(self._is_scaled)] if has_rows else [],
            findings=[meaning],
        )
        if kernel.gamma is not None and self.gamma is None:
            description.notes.append(
                f"gamma was set to {kernel.gamma:.4g} from the spread of the rows. A larger one "
                "brings out finer structure."
            )
        if (m := len(axes.reference)) < study.n_rows:
            description.statistics["landmark_coverage"] = axes.coverage
            source = f"{m:,} random landmarks (Nyström's method)"
            description.methods += f" It was approximated from {source}."
            description.findings.append(
                f"The {m:,} landmarks span {percent(axes.coverage)} of that variance. The shares "
                "together fall short by at most the rest."
            )
        if has_rows and study.table.source.storage == "memory":
            _add_columns(description, self, study, scores)
        description.n_axes = len(self._axes.reference) - 1
        return description


def _scale_rows(origin: Array, divisors: Array, rows: Array) -> Array:
    return np.asarray((rows - origin) / divisors)


def _add_columns(description: Description, model: KernelPCA, study: Study, scores: Array) -> None:
    """Tie the components to the columns by correlations and contours, as there are no loadings."""
    values = correlations_with(scores, study.table.dense(), study.masses)
    correlations = by_component(values, study.table.column_labels)
    description.tables["column_correlations"] = correlations
    described = correlations.iloc[:, :_DESCRIBED].rename(columns=model._method.axis_names)
    for axis, column in described.items():
        name = column.abs().idxmax()
        if abs(r := column[name]) >= _STRONG:
            verb = "rises" if r > 0 else "falls"
            sentence = f"{axis} {verb} most with {quoted(name)} (correlation {r:.2f})."
            description.findings.append(sentence)
        elif r:
            description.findings.append(f"{axis} follows no single column in a straight line.")
    if (view := scaled_rows.flat_view(study, model._is_scaled)) is None:
        return
    plane = view.frame(study.table, study.index)
    low, high = plane.min().to_numpy(), plane.max().to_numpy()
    spare = 0.06 * (high - low)
    sides = np.linspace(low - spare, high + spare, _GRID).T
    grid = np.stack(np.meshgrid(*sides), axis=-1).reshape(-1, 2)
    heights = model._scores(as_table(view.rows_at(grid)))[:, :_CONTOURED]
    places = pd.DataFrame(grid, columns=["x", "y"])
    description.tables["row_plane"] = plane
    description.tables["kernel_contours"] = places.join(by_component(heights, places.index))


def _preimages(axes: KernelAxes, scores: Array) -> Array:
    """Return the scaled rows whose images lie nearest these scores, and last their final steps."""
    if axes.kernel.name == "rbf":
        return _by_ascent(axes, scores)
    if axes.kernel.name == "linear":
        rows = (axes.centre + scores @ axes.mixtures.T) @ axes.reference
    else:
        rows = _from_neighbours(axes, scores)
    return np.asarray(np.c_[rows, np.zeros(len(rows))])


def _by_ascent(axes: KernelAxes, scores: Array) -> Array:
    """Maximise Σ βᵢ k(z, xᵢ), from the best reference row (Mika and others 1999).

    Their fixed-point step sets the direction. Its length is Barzilai and Borwein's, cut whenever
    the sum would fall, as the plain iteration can crawl or diverge.
    """
    mixtures = axes.centre + scores @ axes.mixtures.T
    against, width = axes.kernel.against(axes.reference), (axes.kernel.gamma or 1) ** -0.5

    def climb(points: Array, which: Array) -> tuple[Array, Array]:
        # The mixtures sum to one, and the kernel's values come less one.
        pulls = against(points) * mixtures[which]
        heights = pulls.sum(axis=1)
        pulls += mixtures[which]
        moves = pulls @ axes.reference - (heights + 1)[:, None] * points
        return heights, moves * reciprocal(np.abs(heights + 1))[:, None]

    points = axes.reference[np.argmax(axes.levels + scores @ axes.reference_scores.T, axis=1)]
    heights, moves = climb(points, np.arange(len(points)))
    lengths = np.ones(len(points))
    for _ in range(_MAX_STEPS):
        sizes = np.linalg.norm(moves, axis=1) / width
        if not len(moving := np.flatnonzero(sizes > _TOLERANCE)):
            break
        lengths[moving] = np.minimum(lengths[moving], 1 / sizes[moving])
        steps = moves[moving] * lengths[moving, None]
        reached, onward = climb(points[moving] + steps, moving)
        rose = reached >= heights[moving]
        bend = np.sum(steps * (moves[moving] - onward), axis=1)
        squares = np.sum(steps**2, axis=1)
        secant = np.where(bend > 0, squares * reciprocal(bend), 4 * lengths[moving])
        lengths[moving] = np.where(rose, secant, lengths[moving] / 4)
        points[moving[rose]] += steps[rose]
        heights[moving[rose]], moves[moving[rose]] = reached[rose], onward[rose]
    return np.asarray(np.c_[points, np.linalg.norm(moves, axis=1) / width])


def _from_neighbours(axes: KernelAxes, scores: Array) -> Array:
    """Mix the reference rows of nearest scores, in the proportions that best give these scores."""
    counts = np.flatnonzero(axes.centre)
    size = min(_NEIGHBOURS, len(counts))
    distances = euclidean_distances(scores, axes.reference_scores[counts], squared=True)
    near = counts[np.argpartition(distances, size - 1, axis=1)[:, :size]]
    offsets = axes.reference_scores[near] - scores[:, None]
    gram = offsets @ offsets.mT
    gram *= reciprocal(np.trace(gram, axis1=1, axis2=2))[:, None, None]
    shares = np.linalg.solve(gram + _RIDGE * np.eye(size), np.ones(size))
    shares /= shares.sum(axis=1, keepdims=True)
    return np.asarray(np.einsum("ij,ijk->ik", shares, axes.reference[near]))
