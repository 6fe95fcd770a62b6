"""Linear discriminant analysis (Fisher 1936; Rao 1948)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse, special

from karhunen._linalg.basics.axes import leading_phases
from karhunen._linalg.summaries.constancy import level_constants
from karhunen._messages import Option, listing, parameter, percent, plural, quoted, warn
from karhunen._models.base import parameters as check
from karhunen._models.base.checked_rows import check_real, check_rows, checked_cells
from karhunen._models.base.estimator import LinearMap, Transformer, centred_map
from karhunen._models.base.method import GENERAL, ROW_MAP, Command, Flag, Method
from karhunen._models.base.protocol import ClassifierMixin
from karhunen._models.base.response import accuracy, class_labels, group_codes
from karhunen._models.latent import supervised
from karhunen._models.latent.supervised import Whitening
from karhunen._results.captions import PER_UNIT, AxisNames, Caption
from karhunen._results.description import Description, point_tables, variance_table
from karhunen._results.supplementary_columns import class_places, correlations_with
from karhunen._roles.preparation import answered_study
from karhunen._roles.study import Needs, Roles, Study
from karhunen._sources.arrays import Array, Centre, DType, epsilon, reciprocal, result_type
from karhunen._sources.device import on_host
from karhunen._sources.source import checked_weights
from karhunen._sources.threads import blas_for
from karhunen._statistics.wilks import wilks_finding, wilks_tests
from karhunen._stored import stored
from karhunen._tables.names import by_component
from karhunen._tables.preprocessing.recipe import learns_from, refit_for_fold
from karhunen._tables.table import Table, as_table
from karhunen.errors import DataError, ParameterError

_FOLDS = 10


@stored("LDA")
class LDA(ClassifierMixin, Transformer):
    """Find the axes that best separate known classes, and classify new rows.

    Parameters
    ----------
    n_components : int or None
        The number of axes. By default all: one fewer than the classes, at most.
        Prediction always uses all.
    priors : None, "equal", array or mapping
        How common each class is among the rows to predict. By default, as in the fit.
    regularization : float
        A ridge on the correlations within the classes, such as 0.1, for many columns and few rows.
        It is added to the diagonal, and is needed when the columns are nearly as many as the rows.
    preprocess : list of str or None
        As in `PCA`.

    Attributes
    ----------
    scalings_ : array of shape (p, k)
        They turn centred rows into scores of variance one within the classes (divisor n - g).
    components_ : array of shape (k, p)
        The same directions, as unit rows.
    explained_variance_ratio_ : array of shape (k,)
        Each axis's share of the variance between the classes.
    classes_, priors_ : arrays of shape (g,)
    means_ : array of shape (g, p)
    n_components_ : int

    Notes
    -----
    An eigenvalue is the scatter between the classes over that within them. `priors` changes the
    predictions and not the axes. A class needs two rows, and the fit holds a copy of the rows in
    memory.

    With weights, the accuracy and `confusion` of an analysis do not leave out each row in turn.
    Replicates are left out together, in ten folds, and there are then no Wilks' tests. The arrows
    of the biplot are the columns' correlations with the axes.

    Examples
    --------
    >>> import karhunen as kh
    >>> from sklearn.datasets import load_iris
    >>> X, species = load_iris(return_X_y=True)
    >>> lda = kh.LDA().fit(X, species)
    >>> lda.explained_variance_ratio_.round(4), lda.predict(X[[0, 75, 149]])
    (array([0.9912, 0.0088]), array([0, 1, 2]))
    """

    _method = Method(
        command=Command(
            "lda",
            question="What separates the known classes?",
            is_common=True,
            flags=[
                "n_components",
                "priors",
                "regularization",
                Flag("y", help="The column of classes. Rows without one are classified."),
            ],
            prints={
                "eigenvalues": "Scatter between the classes over that within them",
                "wilks_tests": "Tests that an axis, and all after it, separate nothing",
                "column_standardized": "Standardised coefficients",
                "column_structure": "Structure matrix (correlations within the classes)",
                "category_coordinates": "Centres of the groups",
                "confusion": "Classes (down) and predictions (across)",
                "new_row_classes": "Classes of the other rows",
            },
            reads="classes",
        ),
        needs=Needs(response="labels"),
        tags=("sparse", "float32"),
        axis_names=AxisNames("LD", "discriminant"),
        figures=(ROW_MAP, *GENERAL),
        is_nested=True,
        captions={
            "column_standardized": Caption(
                "Standardised coefficients", "For one standard deviation more, within the classes."
            ),
            "column_coefficients": Caption("Discriminant coefficients", PER_UNIT, "significant"),
            "column_structure": Caption(
                "Structure matrix", "Each column's correlation with each axis, within the classes."
            ),
            "column_class_means": Caption("Means of the classes", has_users_columns=True),
            "row_probabilities": Caption(
                "Probabilities of the classes",
                format="aligned",
                keep="first",
                has_users_columns=True,
            ),
        },
    )
    classes_: Array
    means_: Array
    scalings_: Array
    components_: Array
    explained_variance_ratio_: Array
    priors_: Array
    _centre: Centre
    _spread: Array
    # These three have every axis, kept or not.
    _scalings: Array
    _centroids: Array
    _eigenvalues: Array
    _priors: Array
    _dtype: DType

    def __init__(
        self,
        n_components: int | None = None,
        *,
        priors: Any = None,
        regularization: float = 0.0,
        preprocess: Sequence[str] | None = None,
    ) -> None:
        self.n_components = n_components
        self.priors = priors
        self.regularization = regularization
        self.preprocess = preprocess

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the axes from the rows and their classes. A weight counts repeats of its row."""
        table, sample_weight = self._training(X, sample_weight)
        table = check_real(table)
        ridge = check.number("regularization", self.regularization)
        with blas_for((table.source.n_rows or 0) * table.source.n_columns):
            classes = _summarise_classes(table, y, sample_weight, ridge)
            _check_within(classes, table.column_labels)
            between = classes.whitened(classes.offsets) * np.sqrt(classes.sizes)[:, None]
            _, sizes, axes = np.linalg.svd(between, full_matrices=False)
        spread, dtype = classes.within.spread, result_type(table.source.dtype)
        rank = int(np.count_nonzero(spread)) if ridge else classes.within.rank
        most = min(len(classes.names) - 1, rank)
        k = most if self.n_components is None else check.whole("n_components", self.n_components)
        if k > most:
            raise ParameterError(
                f"{parameter('n_components', k)} is too many: {len(classes.names):,} classes in "
                f"{plural(len(spread), 'column')} have {plural(most, 'axis', 'axes')}. "
                "Ask for fewer."
            )
        scalings = classes.within.whiten(axes[:most]) * reciprocal(spread)
        scalings = scalings.T * leading_phases(scalings, 1e-5)
        eigenvalues = sizes[:most] ** 2 / classes.freedom
        priors = _priors(self.priors, classes)
        numbers = {
            "scalings_": scalings[:, :k],
            "components_": (scalings * reciprocal(np.hypot.reduce(scalings, axis=0))).T[:k],
            "explained_variance_ratio_": eigenvalues[:k] / (eigenvalues.sum() or 1),
            "means_": classes.centre.origin + (classes.centre.offset + classes.offsets),
            "priors_": priors,
        }
        state = {
            "classes_": classes.names,
            "n_components_": int(k),
            "_centre": classes.centre.normalised(),
            "_spread": spread,
            "_scalings": scalings,
            "_centroids": classes.offsets @ scalings,
            "_eigenvalues": eigenvalues,
            "_priors": priors,
            "_dtype": dtype,
        }
        self._adopt(table, state | {n: x.astype(dtype) for n, x in numbers.items()})
        return self

    def transform(self, X: Any) -> Any:
        """Return the scores of rows."""
        table = self._table(X)
        return table.in_kind(self._scores(table, self.n_components_))

    def _scores(self, table: Table, count: int | None) -> Any:
        scalings = self._scalings[:, :count]
        return supervised.linear_scores(table, self._centre, self._spread, scalings, self._dtype)

    def _linear_map(self) -> LinearMap:
        return centred_map(self._centre.value, 1, self._scalings[:, : self.n_components_])

    def predict_proba(self, X: Any) -> Array:
        """Return each row's probability of being in each of `classes_`."""
        scores = on_host(self._scores(self._table(X), None))
        levels = np.log(self._priors) - np.sum(self._centroids**2, axis=1) / 2
        chances = special.softmax(scores @ self._centroids.T + levels, axis=1)
        return np.asarray(chances, scores.dtype)

    def predict(self, X: Any) -> Array:
        """Return each row's most probable class."""
        codes = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[codes])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of the rows that are put in the right class."""
        return accuracy(self.predict, self._table(X), y, sample_weight)

    def _apply(self, X: Any) -> pd.DataFrame:
        table = self._table(X)
        chances, scores = self.predict_proba(table), self._scores(table, self.n_components_)
        frame = by_component(on_host(scores), table.row_labels(len(chances)))
        frame.insert(0, "predicted", self.classes_[chances.argmax(axis=1)])
        frame.insert(1, "probability", chances.max(axis=1))
        return frame

    def _study(self, data: Any, roles: Roles) -> Study:
        return answered_study(data, roles, self._method.needs)

    def _fit_study(self, study: Study) -> None:
        super()._fit_study(replace(study, fold_groups=None))

    def _describe(self, study: Study) -> Description:
        table, names = study.table, study.table.column_labels
        k, ridge = self.n_components_, self.regularization
        labels = class_labels(study.y, table, study.n_rows)
        labels = labels.rename(labels.name if isinstance(labels.name, str) else "class")
        classes = _summarise_classes(table, labels, study.weights, ridge)
        scores, raw = on_host(self._scores(table, k)), self._scalings[:, :k]
        correlations = by_component(correlations_with(scores, table.dense(), study.masses), names)
        shares = study.masses[study.masses > 0]
        within = correlations_with(classes.residuals @ raw, classes.residuals, shares)
        values, g = self._eigenvalues, len(classes.names)
        eigenvalues = variance_table(values, values / (values.sum() or 1))
        tables = {
            "eigenvalues": eigenvalues,
            "components": eigenvalues[:k],
            "column_coordinates": correlations,
            "column_correlations": correlations,
            "column_coefficients": by_component(raw, names),
            "column_standardized": by_component(raw * self._spread[:, None], names),
            "column_structure": by_component(within, names),
            "column_class_means": pd.DataFrame(self.means_.T, names, classes.names),
            **point_tables("row", study.index, scores, None, study.masses),
            **class_places(scores, labels, study),
        }
        subject = f"the {g:,} classes of {quoted(labels.name)}"
        priors = "the shares of the classes" if self.priors is None else "given"
        methods = (
            f"The axes separate {subject}, and the covariance within the classes divides by the "
            f"rows less the classes. Prior probabilities were {priors}."
        )
        notes = ["Each eigenvalue is an axis's scatter between the classes over that within them."]
        findings = []
        untested = "there are no tests, and the maps overstate the gaps."
        if ridge:
            methods += f" A ridge of {ridge:g} was added to the correlations within the classes."
            notes.append(f"With a ridge {untested}")
        elif study.follows_response:
            notes.append(f"The columns were chosen by the classes, so {untested}")
        elif study.replicates is not None:
            notes.append("Replicates are not independent rows, so there are no Wilks' tests.")
        else:
            tests = wilks_tests(values, classes.within.rank, g - 1, study.sample_size)
            tables["wilks_tests"] = tests
            methods += " The axes were tested in turn by Wilks' lambda, with Rao's F."
            findings.append(wilks_finding(tests, "axis", "axes"))
        share = percent(eigenvalues["proportion"][:k].sum())
        held = f"{plural(k, 'axis holds', 'axes hold')} {share} of the variance between {subject}."
        title = "Linear discriminant analysis"
        description = Description(title, methods, tables, notes=notes, findings=findings, held=held)
        self._add_classification(description, classes, labels, study)
        if (extra := study.extra_rows) is not None:
            tables |= point_tables("supplementary_row", extra.index, self._scores(extra, k))
            tables["new_row_classes"] = self._apply(extra)[["predicted", "probability"]]
        return description

    def _add_classification(
        self, description: Description, classes: "_Classes", labels: pd.Series, study: Study
    ) -> None:
        """Add how well the rows are classified: without themselves, where that can be had."""
        names, g = classes.names, len(classes.names)
        chances = self.predict_proba(study.table)
        best = chances.argmax(axis=1)
        rows = {"class": labels, "predicted": names[best], "probability": chances.max(axis=1)}
        used, replicates = study.masses > 0, study.replicates
        weights = None if study.weights is None else study.weights[used]
        codes = best[used]
        share = float(study.masses[used] @ (codes == classes.codes))
        description.statistics["training_accuracy"] = share
        how = "by the model that was fitted on them"
        if study.weights is None or replicates is not None:
            if replicates is None and not learns_from(study.table):
                codes = _held_out_codes(classes, self._priors)
                part = "one row at a time"
            else:
                folds = _class_folds(labels, replicates)
                codes = _refitted_codes(study, labels, classes, self._priors, folds)[used]
                part = f"each of {plural(folds.max() + 1, 'fold')} in turn"
            how = "when each is left out of the fit"
            if replicates is not None:
                whose = "group" if replicates.name is None else quoted(replicates.name)
                how += f" with all others of its {whose}"
                part += ", with replicates together"
            rows["held_out"] = pd.Series(names[codes], study.index[used])
            share = float(np.average(codes == classes.codes, weights=weights))
            description.statistics["held_out_accuracy"] = share
            description.methods += f" Accuracy was estimated by leaving out {part}."
        counts = np.bincount(classes.codes * g + codes, weights, g * g).reshape(g, g)
        description.tables |= {
            "confusion": pd.DataFrame(counts, names, names),
            "row_classes": pd.DataFrame(rows, study.index),
            "row_probabilities": pd.DataFrame(chances, study.index, names),
        }
        description.findings.append(
            f"{percent(share)} of the rows are put in the right class {how}; always guessing "
            f"the largest class gives {percent(classes.sizes.max() / classes.sizes.sum())}."
        )


@dataclass(frozen=True)
class _Classes:
    """Rows in classes: their labels, their means, and the scatter about those means."""

    names: Array
    codes: Array
    """Each row's place in `names`."""
    sizes: Array
    centre: Centre
    offsets: Array
    """The class means, measured from `centre`."""
    residuals: Array
    """The rows, measured from their class means."""
    within: Whitening
    """The whitening of the pooled covariance."""

    @property
    def freedom(self) -> float:
        return float(self.sizes.sum() - len(self.sizes))

    def whitened(self, rows: Array) -> Array:
        return self.within.whiten(rows * reciprocal(self.within.spread))


def _check_within(classes: _Classes, names: pd.Index) -> None:
    within = classes.within
    if (telling := (within.spread == 0) & classes.offsets.any(axis=0)).any():
        raise DataError(
            f"The covariance within the classes is singular: {listing(names[telling])} never "
            "varies within a class, and so only restates the classes. Leave it out."
        )
    if not within.rank:
        raise DataError("No column varies from row to row, so there is nothing to analyse.")
    if within.ridge or within.rank == len(names):
        return
    standard, culprits = classes.offsets * reciprocal(within.spread), within.dependent_columns()
    if np.abs(within.outside(standard)).max() <= 1e-4 * np.abs(standard).max():
        warn(
            "The covariance within the classes is singular, through columns that are constant or "
            f"follow from others: {listing(names[culprits])}. The scores and predictions hold, "
            "but these coefficients are not unique. Leave such a column out."
        )
        return
    cause = f"a combination of {listing(names[culprits])} is constant in each class"
    if classes.freedom < len(names):
        cause = f"{classes.sizes.sum():g} rows are too few for {len(names):,} columns"
    raise DataError(
        f"The covariance within the classes is singular, as {cause}. Choose fewer columns, or "
        f"give a ridge, such as {Option('regularization', 0.1)}."
    )


def _priors(asked: Any, classes: _Classes) -> Array:
    names = classes.names.tolist()
    if asked is None or (isinstance(asked, str) and asked == "equal"):
        priors = classes.sizes if asked is None else np.ones(len(names))
        return np.asarray(priors / priors.sum())
    try:
        is_named = isinstance(asked, Mapping | pd.Series)
        priors = np.array([asked[name] for name in names] if is_named else asked, float)
    except (KeyError, TypeError, ValueError):
        priors = np.zeros(0)
    if priors.shape != (len(names),) or not (np.isfinite(priors) & (priors > 0)).all():
        raise check.invalid("priors", asked, f'"equal", or a positive number for {listing(names)}')
    return np.asarray(priors / priors.sum())


def _summarise_classes(
    table: Table, y: Any, sample_weight: Any, ridge: float, is_fold: bool = False
) -> _Classes:
    """Sort rows into classes. Only a fold may have a single class, or a single row of one."""
    values = level_constants(checked_cells(table, copies=supervised.working_copies(table)))
    n = len(values)
    labels = class_labels(y, table, n)
    weights = np.ones(n) if sample_weight is None else checked_weights(sample_weight, n)
    check_rows(weights.sum())
    if not (used := weights > 0).all():
        values, labels, weights = values[used], labels[used], weights[used]
    codes, uniques = pd.factorize(labels.to_numpy(), sort=True)
    names = np.asarray(uniques)
    sizes = np.bincount(codes, weights)
    if len(names) < 2 and not is_fold:
        raise DataError(f"Every row is in one class, {quoted(labels.iloc[0])}. Give two or more.")
    if (lone := (sizes <= 1) & (np.bincount(codes) == 1)).any() and not is_fold:
        raise DataError(
            "A class of one row has no spread, and cannot be checked: "
            f"{listing(names[lone].tolist())}, in row {listing(labels.index[lone[codes]])}. "
            "Correct the label, or leave the row out."
        )
    # Measured from one of its own rows, a class keeps its precision however far out it lies.
    firsts = values[np.unique(codes, return_index=True)[1]].astype(float)
    residuals = values - firsts[codes]
    shifts = sparse.csr_array((weights / sizes[codes], (codes, np.arange(len(codes))))) @ residuals
    residuals -= shifts[codes]
    means = (firsts - firsts[0]) + shifts
    centre = Centre(firsts[0], sizes @ means / sizes.sum())
    source = as_table(residuals).weighted(None if sample_weight is None else weights).source
    root = supervised.scatter_root(source) / np.sqrt(sizes.sum() - len(sizes))
    rounding = epsilon(result_type(values.dtype)) * np.abs(firsts + shifts).max(axis=0)
    within = Whitening.of(root, rounding, ridge)
    return _Classes(names, codes, sizes, centre, means - centre.offset, residuals, within)


def _held_out_codes(classes: _Classes, priors: Array) -> Array:
    """Classify each row by a fit without it, through a rank-one downdate (Lachenbruch 1967)."""
    codes, freedom = classes.codes, classes.freedom
    means, residuals = classes.whitened(classes.offsets), classes.whitened(classes.residuals)
    rows, stretch = np.arange(len(codes)), (classes.sizes / (classes.sizes - 1))[codes]
    lengths, towards = np.sum(residuals**2, axis=1), residuals @ means.T
    gaps = np.sum(means**2, axis=1) + np.sum(means**2, axis=1)[:, None] - 2 * means @ means.T
    along = towards[rows, codes][:, None] - towards
    # Each row's squared distance from each mean, and that offset's product with its residual.
    squares = lengths[:, None] + 2 * along + gaps[codes]
    products = lengths[:, None] + along
    squares[rows, codes], products[rows, codes] = stretch**2 * lengths, stretch * lengths
    left = np.maximum(freedom / stretch - lengths, 1e-12)[:, None]
    distances = (squares + products**2 / left) * (freedom - 1) / freedom
    return np.asarray(np.argmin(distances - 2 * np.log(priors), axis=1))


def _class_folds(labels: pd.Series, groups: pd.Series | None) -> Array:
    """Return each row's fold. The rows of a group share one, and each class is spread over all."""
    units = np.arange(len(labels)) if groups is None else group_codes(groups, labels.index)
    firsts = np.unique(units, return_index=True)[1]
    folds = np.empty(len(firsts), int)
    order = np.argsort(pd.factorize(labels, sort=True)[0][firsts], kind="stable")
    folds[order] = np.arange(len(firsts)) % _FOLDS
    return folds[units]


def _refitted_codes(
    study: Study, labels: pd.Series, classes: _Classes, priors: Array, folds: Array
) -> Array:
    """Classify each row by a fit, steps and all, without its fold."""
    codes, repeats = np.empty_like(folds), study.masses * study.sample_size
    for fold in range(folds.max() + 1):
        weights = (folds != fold) * (1.0 if study.weights is None else repeats)
        rows = refit_for_fold(study.table, weights)
        others = _summarise_classes(rows, labels, weights, classes.within.ridge, is_fold=True)
        places = pd.Index(classes.names).get_indexer(others.names)
        held = others.whitened(rows.dense()[folds == fold] - others.centre.value)
        distances = np.sum((held[:, None] - others.whitened(others.offsets)) ** 2, axis=2)
        codes[folds == fold] = places[np.argmin(distances - 2 * np.log(priors[places]), axis=1)]
    return codes
