"""What PCR and PLS share: cross-validation, predictions, their range, and mistyped responses."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self
from warnings import catch_warnings

import numpy as np
import pandas as pd
from scipy import special
from sklearn.model_selection import GroupKFold, KFold, check_cv

from karhunen._messages import (
    Caution,
    Option,
    collected_warnings,
    listing,
    parameter,
    percent,
    plural,
    quoted,
    warn,
)
from karhunen._models.base import parameters as check
from karhunen._models.base.checked_rows import check_real, mapped_rows
from karhunen._models.base.estimator import Estimator
from karhunen._models.base.method import GENERAL, ROW_MAP, Figure, Method
from karhunen._models.base.protocol import MultiOutputMixin, RegressorMixin, clone
from karhunen._models.base.response import Response, group_codes, numeric_response
from karhunen._results.captions import Caption
from karhunen._results.description import Description
from karhunen._results.findings import wild_findings
from karhunen._roles.study import Needs, Roles, Study, Treatment, response_frame
from karhunen._roles.verdicts import Doubt
from karhunen._roles.wild_cells import wild_cells
from karhunen._sources.arrays import Array, epsilon, reciprocal, result_type
from karhunen._sources.device import on_host
from karhunen._sources.source import checked_weights
from karhunen._sources.threads import runs
from karhunen._statistics import limits
from karhunen._stored import stored
from karhunen._tables.joining import align_weights, check_same_order
from karhunen._tables.table import Table, as_table
from karhunen.errors import DataError, KarhunenError, KarhunenWarning, ParameterError

_FEWEST_COPIED, _HASHED = 20, 200
PRINTED = {
    "coefficients": "Coefficients, in the data's units",
    "fit": "Fit",
    "test": "Test on new rows",
}
_GOOD_FIT = 0.5
"""The share of a response's variance that held-out predictions must explain, to overrule it."""
_FEWEST_ROWS = 12
_FALSE_ALARMS = 0.001
_NAMED = 3
_FAR = 4
"""Twice as far as the furthest row of the fit, squared."""
_LEVEL = 0.001
_TILE_CELLS = 2**16
_SAMPLED_ROWS = 5000
_VIP = Figure("vip", "Importance of the predictors", ["components", "column_importance"])


@dataclass(frozen=True)
class HeldOutErrors:
    squares: Array
    """Mean squares on held-out rows, with 0, 1, 2, ... components."""
    limit: float
    """The least root mean square plus one standard error, as a share of that with no component."""


@dataclass(frozen=True)
class Folds:
    splits: list[tuple[Array, Array]]
    """The positions of the rows to fit, and of those to predict."""
    words: str

    @property
    def most_components(self) -> int:
        return min(len(training) for training, _ in self.splits) - 1

    def labels(self, n: int) -> Array | None:
        """Return each row's fold, if each is held out once from a fit to all the other folds."""
        labels = np.full(n, -1)
        for fold, (training, held) in enumerate(self.splits):
            uses = np.bincount(np.r_[training, held], minlength=n)
            if (uses != 1).any() or (labels[held] >= 0).any():
                return None
            labels[held] = fold
        return labels if labels.min() >= 0 else None

    def choose_count(self, squares: Array, weights: Array) -> tuple[int, HeldOutErrors]:
        """Return the least count within one standard error of the best, and the errors.

        `squares` are sums by fold, count and response, and `weights` are the rows'.
        """
        sizes = np.array([weights[held].sum() for _, held in self.splits])
        squares, sizes = squares[sizes > 0], sizes[sizes > 0]
        errors = squares.sum(axis=0) / sizes.sum()
        # Each response counts by its own spread, so that its unit does not matter.
        by_fold = squares @ reciprocal(errors[0]) / sizes[:, None]
        shares = sizes / sizes.sum()
        means = shares @ by_fold
        best = int(np.argmin(means))
        doubt = np.sqrt(shares @ (by_fold[:, best] - means[best]) ** 2 / max(len(sizes) - 1, 1))
        count = int(np.argmax(means <= means[best] * (1 + 1e-9) + doubt + 1e-15))
        return count, HeldOutErrors(errors, float(np.sqrt((means[best] + doubt) / (means[0] or 1))))


def make_folds(cv: Any, Y: Array, groups: Any, table: Table, random_state: Any) -> Folds:
    """Split the rows as `cv` says, with those of a group together."""
    if (n := len(Y)) < 3:
        raise DataError(
            f"Cross-validation needs 3 rows, and the data has {plural(n, 'sample')}. "
            f"Give {parameter('n_components')} as a number."
        )
    codes = None if groups is None else group_codes(groups, table.row_labels(n))
    if check.is_whole(cv):
        count = min(check.whole("cv", cv, 2), n if codes is None else int(codes.max()) + 1)
        kind = KFold if codes is None else GroupKFold
        cv = kind(count, shuffle=True, random_state=check.seed(random_state))
    try:
        target = Y[:, 0] if Y.shape[1] == 1 else Y
        splits = [tuple(map(np.asarray, each)) for each in check_cv(cv).split(Y, target, codes)]
    except ValueError as error:
        raise ParameterError(
            f"cv could not split the rows: {error} Give a number of folds or a splitter, and "
            "groups to fit if the splitter needs them."
        ) from None
    rows = np.arange(n)
    folds = [(rows[training], rows[held]) for training, held in splits]
    if codes is not None and any(np.isin(codes[held], codes[used]).any() for used, held in folds):
        raise ParameterError(
            "cv parts the rows of a group. Give a number of folds, or a splitter like GroupKFold."
        )
    together = " that kept each group together" * (codes is not None)
    return Folds(folds, f"{plural(len(folds), 'fold')}{together}")


def held_out_squares(
    residuals: Array, scores: Array, slopes: Array, weights: Array, held: Array, count: int
) -> Array:
    """Return the weighted sums of squares that 0 to `count` components leave in `held` rows.

    A fold whose steps have left fewer columns than that gains nothing from further components.
    """
    residuals, weights = residuals[held], weights[held]
    squares = [weights @ residuals**2]
    for score, slope in zip(scores[held].T, slopes, strict=True):
        residuals = residuals - np.outer(score, slope)
        squares.append(weights @ residuals**2)
    return np.array(squares + squares[-1:] * (count + 1 - len(squares)))


@stored("CalibratedRange")
@dataclass(frozen=True)
class CalibratedRange:
    """The region in which a regression has seen rows, and so can be trusted.

    With z = (row - centre) gain, the scores are t = z rotationsᵀ, and z - t loadings is left.
    """

    centre: Array
    gain: Array
    rotations: Array
    loadings: Array
    deviations: Array
    """Of the scores; zero for one that is only rounding."""
    t2_limit: float = np.inf
    spe_limit: float = np.inf

    def around(self, table: Table, weights: Array) -> Self:
        """Return the range of these rows, or of a sample of them."""
        n, k = int(np.count_nonzero(weights)), int(np.count_nonzero(self.deviations))
        t2_limit = limits.t2_for_new_rows(n, k, _LEVEL) if 0 < k < n - 1 else np.inf
        if table.source.storage != "memory":
            return replace(self, t2_limit=_FAR * t2_limit)
        rows = np.flatnonzero(weights)[:: 1 + n // _SAMPLED_ROWS]
        values = table.dense()[rows]
        scores = np.nan_to_num((values - self.centre) * self.gain) @ self.rotations.T
        t2, spe = self._t2(scores), self._spe(values, scores)
        # The fit has bent towards its own rows, so a new one leaves more than they do.
        spe_limit = spe.max() * (n / (n - k - 1)) ** 2 if k < n - 2 else np.inf
        size = np.linalg.norm(self.deviations) + np.linalg.norm(self.centre * self.gain)
        rounding = float(1e3 * epsilon(result_type(table.source.dtype)) * size) ** 2
        t2_limit = _FAR * max(t2.max(), t2_limit)
        return replace(self, t2_limit=t2_limit, spe_limit=_FAR * max(spe_limit, rounding))

    def is_beyond(self, table: Table, scores: Array) -> Array:
        """Return which rows lie outside. Those not in memory are judged by their scores alone."""
        with np.errstate(over="ignore", invalid="ignore"):
            is_far = self._t2(scores) > self.t2_limit
            if table.source.storage == "memory" and len(self.rotations) < len(self.centre):
                is_far |= self._spe(table.dense(), scores) > self.spe_limit
        return np.asarray(is_far)

    def distances(self, table: Table, scores: Array) -> tuple[Array, Array]:
        """Return each row's T², and Q: its squared distance off the components."""
        if table.source.storage == "memory":
            return self._t2(scores), self._spe(table.dense(), scores)

        def off(values: Array) -> Array:
            own = np.nan_to_num((values - self.centre) * self.gain) @ self.rotations.T
            return self._spe(values, own)[:, None]

        spe = mapped_rows(table, off, 1, np.dtype(float), has_blanks=True)
        return self._t2(scores), on_host(spe)[:, 0]

    def _t2(self, scores: Array) -> Array:
        return np.asarray(np.sum((scores * reciprocal(self.deviations)) ** 2, axis=1))

    def _spe(self, values: Array, scores: Array) -> Array:
        spe = np.empty(len(values))
        for rows in runs(len(values), max(_TILE_CELLS // len(self.centre), 16)):
            left = values[rows] - self.centre
            left *= self.gain
            left -= scores[rows] @ self.loadings
            spe[rows] = np.einsum("ij,ij->i", left, left)
            if np.isnan(spe[rows]).any():
                spe[rows] = np.nansum(left**2, axis=1)
        return spe


@stored("Precision")
@dataclass(frozen=True)
class Precision:
    """How far a new row's responses may lie from their predictions."""

    errors: Array
    """Each response's standard deviation about its true prediction."""
    n_rows: float
    freedom: float

    @classmethod
    def of_held_out(cls, squares: Array, n: float, k: int) -> Self:
        """A held-out row's error already has that of the slopes in it, at the mean leverage."""
        return cls(np.sqrt(squares / (1 + (k + 1) / n)), float(n), max(float(n - k - 1), 1.0))

    def reach(self, t2: Array) -> Array:
        """Return half the width of each row's 95% prediction interval, as in least squares."""
        leverage = 1 / self.n_rows + t2 / (self.n_rows - 1)
        return np.outer(special.stdtrit(self.freedom, 0.975) * np.sqrt(1 + leverage), self.errors)


class Regression(RegressorMixin, MultiOutputMixin, Estimator):
    _method = Method(
        needs=Needs(response="numbers"),
        tags=("sparse",),
        captions={
            "fit": Caption(
                "Quality of fit",
                "The share of each response's variance explained, and the root mean squared error.",
                is_main=True,
                leads=True,
            ),
            "test": Caption(
                "Test on new rows",
                "The root mean squared error of prediction, the mean error (predicted less "
                "measured), and the share of the new rows' own variance explained.",
                is_main=True,
                leads=True,
            ),
            "coefficients": Caption(
                "Coefficients",
                "The change in the response for one unit more of each column.",
                is_main=True,
                has_users_columns=True,
            ),
            "new_row_predictions": Caption(
                "Predictions for the new rows",
                "These rows took no part in the fit.",
                is_main=True,
                leads=True,
                has_users_columns=True,
            ),
            "cross_validation": Caption(
                "Cross-validation",
                "The root mean squared error on held-out rows, by number of components.",
                has_users_columns=True,
            ),
            "cross_validation_rule": Caption(
                "The rule that chose the number of components",
                "The held-out error of all the responses, as a share of that with no component. "
                "The limit is the least of these plus one standard error.",
            ),
            "new_row_observed": Caption(
                "Observed responses of the new rows",
                "As given.",
                "datum",
                has_users_columns=True,
                holds="columns",
            ),
            "observed": Caption(
                "Observed responses", "As given.", "datum", has_users_columns=True, holds="columns"
            ),
            "predictions": Caption(
                "Fitted responses", "Predictions for the rows of the fit.", has_users_columns=True
            ),
        },
        figures=(
            Figure("predictions", "Observed against predicted", ["predictions", "observed"]),
            replace(ROW_MAP, tables=["row_coordinates", "row_classes"]),
            Figure("cross_validation", "Cross-validation", ["cross_validation"]),
            replace(_VIP, tables=[*_VIP.tables, "column_positions"], is_wide=True),
            _VIP,
            Figure(
                "lines",
                "Coefficients",
                ["coefficients", "column_positions"],
                arguments={"table": "coefficients"},
                is_wide=True,
            ),
            *GENERAL,
        ),
    )
    coef_: Array
    intercept_: Any
    cv_errors_: Array
    _slopes: Array
    _level: Array
    _responses: list[str]
    _range: CalibratedRange | None = None
    _precision: "Precision | None" = None
    _folds: str = ""
    """How the rows were held out, in words."""
    _error_limit: float | None = None

    def __init__(
        self,
        n_components: int | float | str | None = "cv",
        *,
        scale: bool | str = False,
        missing: str | None = None,
        cv: Any = 10,
        random_state: Any = 0,
        preprocess: Sequence[str] | None = None,
    ) -> None:
        self.n_components = n_components
        self.scale = scale
        self.missing = missing
        self.cv = cv
        self.random_state = random_state
        self.preprocess = preprocess

    @abstractmethod
    def _learn(self, table: Table, Y: Array, weights: Array, folds: Folds | None) -> "Calibration":
        """Fit, with the count that these folds choose if there are any."""

    @abstractmethod
    def _scores(self, table: Table) -> Array:
        """Return the scores, on the host."""

    @abstractmethod
    def _describe_components(self, study: Study) -> Description: ...

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn the components and the regression on them.

        Rows with the same label in `groups`, such as replicates, are held out together.
        """
        check_same_order(y, X, "y")
        check_same_order(groups, X, "groups")
        table, sample_weight = self._training(X, sample_weight)
        n = check_real(table).source.count_rows()
        response = self._response(y, table, n)
        weights = np.ones(n) if sample_weight is None else checked_weights(sample_weight, n)
        folds = None
        if isinstance(self.n_components, str) and self.n_components == "cv":
            target = response.values
            target = target if response.classes is None else target.argmax(axis=1)[:, None]
            folds = make_folds(self.cv, target, groups, table, self.random_state)
        spread = _spread(response.values, weights)
        # As in mixOmics, the indicators of classes are standardised with the predictors.
        units = spread + (spread == 0) if response.classes is not None and self.scale else 1.0
        fit = self._learn(table, response.values / units, weights, folds).in_units(units)
        coefficients = (fit.range.rotations * fit.range.gain).T @ fit.slopes
        state = fit.attributes | {
            "coef_": response.shaped(coefficients).T,
            "intercept_": response.shaped(fit.level - fit.range.centre @ coefficients)[()],
            "n_components_": len(fit.slopes),
            "_slopes": response.shaped(fit.slopes),
            "_level": response.shaped(fit.level),
            "_responses": response.names,
            "_range": fit.range,
            "_folds": folds.words if folds else "",
            "_error_limit": fit.errors.limit if fit.errors else None,
        }
        if fit.errors is not None:
            state["cv_errors_"] = response.shaped(np.sqrt(fit.errors.squares))
        if response.classes is None:
            state["_precision"] = self._precision_of(fit, spread, weights.sum())
            used, labels = weights > 0, table.row_labels(n)
            wild = wild_cells(response.values[used], labels[used], pd.Index(response.names))
            for sentence in wild_findings(wild):
                warn(sentence, KarhunenWarning)
        else:
            state |= {"classes_": response.classes, "_precision": None}
        self._adopt(table, state)
        return self

    def _response(self, y: Any, table: Table, n_rows: int) -> Response:
        return numeric_response(y, table, n_rows)

    def _fitted_parameters(self, k: int, p: int, n: float) -> int | None:
        """Return the most degrees of freedom that k components take; None if too many."""
        return k

    def _precision_of(self, fit: "Calibration", spread: Array, n: float) -> "Precision | None":
        """Return the size of the errors: from held-out rows if there were any, else from these."""
        k = len(fit.slopes)
        if fit.errors is not None:
            return Precision.of_held_out(fit.errors.squares[k], n, k)
        used = self._fitted_parameters(k, len(fit.range.centre), n)
        if used is None or n - used - 1 < 1:
            return None
        left = np.maximum(spread**2 - fit.range.deviations**2 @ fit.slopes**2, 0) * (n - 1)
        return Precision(np.sqrt(left / (n - used - 1)), float(n), float(n - used - 1))

    def _study(self, data: Any, roles: Roles) -> Study:
        study = super()._study(data, roles)
        if not len(cells := _mistyped_responses(self, study)):
            return study
        study = super()._study(data, replace(roles, left_out_rows=tuple(cells.index)))
        study = replace(study, doubts=(_left_out_doubt(cells), *study.doubts))
        rows = plural(cells.index.nunique(), "row")
        note = f"The fit left out {rows} whose response was plainly mistyped."
        return study.noted(Treatment(note))

    def _fold_groups(self, study: Study) -> Any:
        """Return the labels of the rows that must be held out together, if any must."""
        if not check.is_whole(self.cv):
            return study.fold_groups
        return _copy_codes(study.table) if study.replicates is None else study.replicates

    def _fit_study(self, study: Study) -> None:
        options = {"sample_weight": study.weights, "groups": self._fold_groups(study)}
        options = {name: x for name, x in options.items() if x is not None}
        self.fit(study.table, study.y, **options)
        if not (self._folds or self._precision or hasattr(self, "classes_")):
            # The intervals of `apply` then need the error on held-out rows.
            trial, k = clone(self).set_params(n_components="cv"), self.n_components_
            with catch_warnings(action="ignore"), collected_warnings(), suppress(KarhunenError):
                errors = trial.fit(study.table, study.y, **options).cv_errors_
                if k < len(errors):
                    squares = np.atleast_1d(errors[k]) ** 2
                    self._precision = Precision.of_held_out(squares, study.sample_size, k)

    def predict(self, X: Any) -> Any:
        """Return the predicted responses, with a warning for rows unlike those of the fit."""
        predicted, is_far = self._predicted(table := self._table(X))
        if is_far.any():
            warn(_far_sentence(table.row_labels(len(is_far))[is_far]), KarhunenWarning)
        return predicted

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of the responses' variance that the predictions explain, R²."""
        from sklearn.metrics import r2_score  # It loads much of SciPy.

        table = self._table(X)
        y = numeric_response(y, table, table.source.count_rows()).values
        weights = None if sample_weight is None else on_host(align_weights(sample_weight, table))
        return float(r2_score(y, self.predict(table), sample_weight=weights))

    def _predicted(self, table: Table) -> tuple[Array, Array]:
        """Return the predictions, and which rows lie outside the calibrated range."""
        scores = self._scores(table)
        space = self._range  # Older model files have none.
        is_far = space.is_beyond(table, scores) if space else np.zeros(len(scores), bool)
        return (scores @ self._slopes + self._level).astype(scores.dtype, copy=False), is_far

    def _predictions(self, table: Table) -> tuple[pd.DataFrame, Array]:
        predicted, is_far = self._predicted(table)
        return pd.DataFrame(predicted, table.row_labels(len(predicted)), self._responses), is_far

    def _apply(self, X: Any) -> pd.DataFrame:
        table, is_far = self._predictions(rows := self._table(X))
        notes = [_far_sentence(table.index[is_far])] if is_far.any() else []
        further: dict[str, Array] = {}
        if self._range is not None:
            t2, q = self._range.distances(rows, self._scores(rows))
            if self._precision is not None:
                reach, values = self._precision.reach(t2), table.to_numpy()
                for j, name in enumerate(self._responses):
                    further[f"{name}_lower"] = values[:, j] - reach[:, j]
                    further[f"{name}_upper"] = values[:, j] + reach[:, j]
            elif not hasattr(self, "classes_"):
                notes.append("For intervals, save the model of an analysis or a command.")
            further |= {"t2": t2, "q": q}
        further |= {"extrapolated": is_far} if is_far.any() else {}
        table = table.assign(**{x + "_distance" * (x in table): y for x, y in further.items()})
        table.attrs["notes"] = notes
        return table

    def _coefficient_table(self, study: Study) -> pd.DataFrame:
        coefficients = np.c_[np.atleast_1d(self.intercept_), np.atleast_2d(self.coef_)].T
        terms = ["(intercept)", *study.table.column_labels]
        return pd.DataFrame(coefficients, terms, self._responses)

    def _describe_count(self, description: Description, study: Study) -> None:
        """Add the table and the words on how the number of components was chosen."""
        if self._folds:
            curve = pd.DataFrame(self.cv_errors_, columns=self._responses).rename_axis("components")
            description.tables["cross_validation"] = curve
            pooled = self.cv_errors_.reshape(curve.shape) ** 2
            pooled = pooled @ reciprocal(pooled[0])
            rule = pd.DataFrame({"error": np.sqrt(pooled / (pooled[0] or 1))}, curve.index)
            description.tables["cross_validation_rule"] = rule.assign(limit=self._error_limit)
            count = plural(self.n_components_, "component")
            description.notes.append(f"Cross-validation chose {count}.")
            description.methods += (
                " The number of components is the least whose error was within one standard error "
                f"of the minimum (Breiman and others 1984), in cross-validation over {self._folds}."
            )
        elif study.fold_groups is not None and not hasattr(self, "classes_"):
            description.notes.append(
                "The groups were not used, as no number of components was left to choose."
            )

    def _describe(self, study: Study) -> Description:
        description = self._describe_components(study)
        tables, findings = description.tables, description.findings
        names = self._responses
        observed = numeric_response(study.y, study.table, study.n_rows).values
        predicted = self._predictions(study.table)[0]
        errors = study.masses @ (observed - predicted.to_numpy()) ** 2
        r2 = 1 - errors * reciprocal(study.masses @ (observed - study.masses @ observed) ** 2)
        quality = pd.DataFrame({"r2": r2, "rmse": np.sqrt(errors)}, names)
        tables |= {
            "coefficients": self._coefficient_table(study),
            "fit": quality,
            "observed": pd.DataFrame(observed, study.index, names),
            "predictions": predicted,
        }
        self._describe_count(description, study)
        if self._folds:
            quality["cv_rmse"] = tables["cross_validation"].loc[self.n_components_]
        if not self.n_components_:
            findings.append(
                "No component predicts anything, so the model gives every row the mean response."
            )
        tested = "held-out" if self._folds else "these"
        findings += [
            f"The regression explains {percent(row['r2'])} of the variance of {quoted(name)} in "
            f"these rows, with a typical error of {row.iloc[-1]:.4g} on {tested} rows."
            for name, row in quality.head(5).iterrows()
        ]
        findings += map(
            Caution, _misfit_findings(tables["observed"], predicted, study.wild_cells.index)
        )
        if len(names) > 5:
            findings.append(f'The table "fit" has all {len(names):,} responses.')
        if study.extra_rows is not None:
            self._add_new_rows(description, study.extra_rows, study.extra_y)
        return description

    def _add_new_rows(self, description: Description, rows: Table, y: Any) -> None:
        predicted, is_far = self._predictions(rows)
        description.tables["new_row_predictions"] = predicted
        if y is not None:
            values = as_table(pd.DataFrame(y)).dense()
            observed = pd.DataFrame(values, predicted.index, predicted.columns)
            errors = (predicted - observed).dropna(axis=1, how="all")
            squares = (errors**2).mean()
            r2 = 1 - squares / observed[errors.columns].var(ddof=0).replace(0, np.nan)
            test = {"rmsep": squares**0.5, "bias": errors.mean(), "r2": r2, "n": errors.count()}
            if errors.shape[1]:
                description.tables |= {"test": pd.DataFrame(test), "new_row_observed": observed}
            description.findings += [
                f"On {plural(int(row['n']), 'new row')}, {quoted(name)} is predicted with an RMSEP "
                f"of {row['rmsep']:.4g} and a bias of {row['bias']:.3g}"
                + (f" (R² {row['r2']:.3f})." if pd.notna(row["r2"]) else ".")
                for name, row in pd.DataFrame(test).head(5).iterrows()
            ]
        if is_far.any():
            description.findings.append(Caution(_far_sentence(predicted.index[is_far])))


@dataclass(frozen=True)
class Calibration:
    range: CalibratedRange
    slopes: Array
    """Of each response on each score."""
    level: Array
    errors: HeldOutErrors | None
    attributes: dict[str, Any]
    """The attributes that only this method has."""

    def in_units(self, units: Array | float) -> Self:
        """Return the fit for responses that are so many times as large."""
        errors = self.errors and replace(self.errors, squares=self.errors.squares * units**2)
        return replace(self, slopes=self.slopes * units, level=self.level * units, errors=errors)


def _spread(Y: Array, weights: Array) -> Array:
    gaps = Y - weights @ Y / (weights.sum() or 1)
    return np.asarray(np.sqrt(weights @ gaps**2 / max(weights.sum() - 1, 1e-300)))


def _copy_codes(table: Table) -> Array | None:
    """Return one code for rows that are copies, and so would predict each other."""
    if table.source.storage != "memory" or table.source.n_columns < _FEWEST_COPIED:
        return None
    values = table.dense()
    if not np.any(values[:100] % 1 > 0):  # Answers and counts may agree by chance.
        return None
    hashes = pd.util.hash_pandas_object(pd.DataFrame(values[:, :_HASHED]), index=False)
    codes = pd.factorize(hashes)[0]
    return np.asarray(codes) if 2 < codes.max() + 1 < len(codes) else None


def _far_sentence(labels: pd.Index) -> str:
    return (
        f"{plural(len(labels), 'row lies', 'rows lie')} far outside the calibration data, where "
        f"predictions cannot be trusted: {listing(labels)}."
    )


def _mistyped_responses(model: Any, study: Study) -> pd.DataFrame:
    """Return the wild responses whose rows a good fit to the others finds ordinary.

    One of those would spoil every prediction. They have the columns `column`, `value`, `predicted`.
    """
    if not len(wild := study.wild_cells) or study.n_rows < _FEWEST_ROWS:
        return wild.iloc[:0]
    y = response_frame(study.y)
    wild = wild[wild["column"].isin(y.columns.difference(list(study.measured)))]
    if not len(wild):
        return wild
    weights = np.where(study.index.isin(wild.index), 0, study.masses * study.sample_size)
    trial = clone(model).set_params(n_components="cv", cv=10, missing="impute")
    with catch_warnings(action="ignore"), collected_warnings():
        try:
            predicted = trial.fit(study.table, y, weights).predict(study.table.dense())
        except KarhunenError:  # The fit itself will say what is wrong.
            return wild.iloc[:0]
    rows, columns = study.index.get_indexer(wild.index), y.columns.get_indexer(wild["column"])
    errors = trial.cv_errors_[:, columns]
    wild = wild.assign(predicted=predicted[rows, columns])
    margin = (wild["high"] - wild["low"]) / 2
    is_ordinary = wild["predicted"].between(wild["low"] - margin, wild["high"] + margin)
    return wild[is_ordinary & (errors[trial.n_components_] ** 2 < (1 - _GOOD_FIT) * errors[0] ** 2)]


def _left_out_doubt(cells: pd.DataFrame) -> Doubt:
    readings = "; ".join(
        f"in row {quoted(label)}, {quoted(cell['column'])} reads {cell['value']:.7g} where the "
        f"other rows predict {cell['predicted']:.4g}"
        for label, cell in cells.iterrows()
    )
    undo = Option("numeric", list(cells["column"].unique()))
    return Doubt(
        f"Left out of the fit, as mistyped: {readings}. Correct it; or, if it is right, pass "
        f"{undo}."
    )


def _misfit_findings(observed: pd.DataFrame, predicted: pd.DataFrame, wild: pd.Index) -> list[str]:
    """Name the responses that lie far further from their predictions than normal errors would."""
    errors = (observed - predicted).to_numpy(float)
    errors = np.abs(errors - np.median(errors, axis=0))
    if (n := len(errors)) < _FEWEST_ROWS:
        return []
    # The deviation from the 80% point of the errors, which is as exact as one from half the rows.
    spread = np.quantile(errors, 0.8, axis=0) / special.ndtri(0.9)
    spread = np.maximum(spread, 1e-6 * observed.std().to_numpy())
    limit = -special.stdtrit(n / 2, _FALSE_ALARMS / (2 * errors.size))
    excess = errors * reciprocal(spread) / limit
    excess[observed.index.isin(wild)] = 0
    rows, columns = np.nonzero(excess > 1)
    order = np.argsort(-excess[rows, columns], kind="stable")
    sentences = [
        f"In row {quoted(observed.index[i])}, {quoted(observed.columns[j])} reads "
        f"{observed.iat[i, j]:.7g} where the model predicts {predicted.iat[i, j]:.4g}."
        for i, j in zip(rows[order[:_NAMED]], columns[order[:_NAMED]], strict=True)
    ]
    if len(rest := observed.index[rows[order[_NAMED:]]].unique()):
        sentences.append(f"The model is also far off in the rows {listing(rest)}.")
    return sentences
