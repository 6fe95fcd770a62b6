"""What every estimator shares: scikit-learn's protocol, and its columns by name."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import has_fit_parameter

from karhunen._models.base import parameters as check
from karhunen._models.base.affine import probed
from karhunen._models.base.method import Method
from karhunen._models.base.protocol import BaseEstimator, TransformerMixin
from karhunen._models.base.rows import batches, paired_weights
from karhunen._models.base.warn import warn
from karhunen._results.clouds import by_component
from karhunen._results.description import Description
from karhunen._sources.arrays import Array
from karhunen._sources.device import on_host
from karhunen._sources.source import Source
from karhunen._sources.weights import checked_weights
from karhunen._tables.annotated import is_anndata
from karhunen._tables.frames import as_pandas, with_cells
from karhunen._tables.genotypes import aligned_variants, alleles_of
from karhunen._tables.levels import Levels, levels_in, scored
from karhunen._tables.lookalikes import images_doubt, matrix_doubt
from karhunen._tables.matrices import matrix_table
from karhunen._tables.names import component_names, matching, plural
from karhunen._tables.preparation import prepare
from karhunen._tables.preprocessing.recipe import (
    Preprocessed,
    lasting_step,
    learnt,
    repeated,
    undone,
    unmarked,
)
from karhunen._tables.preprocessing.steps import Step, Steps, parsed
from karhunen._tables.study import Roles, Study
from karhunen._tables.table import Table, annotated_table, as_frame, as_table
from karhunen._text import quoted
from karhunen.errors import DataError, KarhunenWarning, ParameterError


def column_state(table: Table) -> dict[str, Any]:
    """Return the attributes by which an estimator remembers its columns, and their steps."""
    state: dict[str, Any] = {}
    if isinstance(table, Preprocessed):
        state["_steps"], table = table.steps, table.raw
    state |= {"n_features_in_": table.source.n_columns, "_columns": table.columns}
    if (alleles := alleles_of(table.source)) is not None:
        state["_alleles"] = alleles
    if table.levels:
        state["_levels"] = dict(table.levels)
    if table.columns is not None and all(isinstance(name, str) for name in table.columns):
        state["feature_names_in_"] = np.array(table.columns, dtype=object)
    return state


def _identity(step: Step) -> tuple[str, bytes]:
    return str(step), b"" if step.learnt is None else step.learnt.tobytes()


class Estimator(BaseEstimator, ABC):
    n_features_in_: int
    feature_names_in_: Array
    _columns: Sequence[Hashable] | None
    _steps: Steps = ()
    """What `preprocess` asked for, as learnt in the fit."""
    _levels: Levels | None = None
    """The order of the answers, in each column that held words."""
    _alleles: Array | None = None
    """For genotypes: the allele that each column counts, and the other."""
    _vector: str | None = None
    """The layer, list column or tensor that was fitted, and so is read of new rows."""
    _knows_means: bool = True
    """False after a fit to a matrix of correlations or covariances."""
    _label_column: Hashable | None = None
    """The column that named the rows in `analyze`, and so will name new rows."""
    _blank_estimator: Any = None
    """The PCA that estimated the blanks in `analyze`, and so will those of a file of new rows."""
    _method: ClassVar[Method]
    fit: ClassVar[Callable[..., Any]]

    def _arranged(self, data: Any, roles: Roles) -> Any:
        """Return what `analyze` was given, in the form to which a sample sheet can be joined."""
        return data

    def _study(self, data: Any, roles: Roles) -> Study:
        """Sort what `analyze` was given. A method whose data is not a table overrides this."""
        return prepare(data, roles, self._method.needs)

    def _matrix_study(self, data: Any, roles: Roles) -> Study:
        """The same for a matrix of correlations or covariances."""
        raise ParameterError(
            f"{type(self).__name__} needs the rows, and cannot work from a matrix."
        )

    def _fit_study(self, study: Study) -> None:
        """Fit on what `analyze` has made of the user's table."""
        if study.fold_groups is not None:
            raise ParameterError(f"{type(self).__name__} holds out no groups. Leave them out.")
        data = study.table if study.data is None else study.data
        if study.weights is None:
            self.fit(data, study.y)
        elif has_fit_parameter(self, "sample_weight"):
            self.fit(data, study.y, sample_weight=study.weights)
        else:
            raise ParameterError(f"{type(self).__name__} takes no row weights. Leave them out.")

    @abstractmethod
    def _describe(self, study: Study) -> Description:
        """Return this method's own tables and words, for `analyze`."""

    @abstractmethod
    def _apply(self, X: Any) -> pd.DataFrame:
        """Return what the model has to say of new rows."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = getattr(self, "missing", None) not in (None, "raise")
        for name in self._method.tags:
            if name != "float32":
                group = tags.input_tags if hasattr(tags.input_tags, name) else tags.target_tags
                setattr(group, name, True)
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "n_features_in_" in self.__dict__

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _adopt(self, state: dict[str, Any]) -> None:
        """Replace all that was learnt, in one step, so that a fit that fails changes nothing."""
        if self.__sklearn_is_fitted__():
            for name in [name for name in self.__dict__ if name.endswith("_") and name[0] != "_"]:
                del self.__dict__[name]
            for name in (
                "_blank_estimator",
                "_steps",
                "_levels",
                "_alleles",
                "_vector",
                "_knows_means",
            ):
                self.__dict__.pop(name, None)
        self.__dict__.update(state)

    def as_affine(self) -> tuple[Array, Array]:
        """Return `W` and `b` such that `X @ W + b` is `transform(X)`, or else `predict(X)`.

        The rows of `W` are in the order of the model's columns, and `X` may have no blanks. A
        model that is not linear raises an error that says why.
        """
        self._check_fitted()
        self._check_knows_means()
        if step := next((x for x in self._steps if not x.rule.is_linear), None):
            raise ParameterError(
                f"The step {quoted(str(step))} is not linear, so no matrix gives this model's "
                "scores. Take that step apart, and fit a model without it."
            )
        return Estimator._affine(self) if self._steps else self._affine()

    @property
    def _takes_flat_rows(self) -> bool:
        """Whether one row of plain numbers is all that a score depends on."""
        return not self._method.needs.takes_text

    def _affine(self) -> tuple[Array, Array]:
        function = getattr(self, "transform", None) or getattr(self, "predict", None)
        if not (
            function and self._takes_flat_rows and (found := probed(function, self.n_features_in_))
        ):
            raise ParameterError(
                f"The scores of this {type(self).__name__} are not a linear function of one row of "
                "numbers: it takes categories, counts, grids or earlier rows, or it bends. "
                "Save it with kh.save instead."
            )
        return found

    # The door: all rows that are a table enter a fit, or a fitted model, by these.

    def _training(
        self, data: Any, weights: Any = None, *, judged: bool = True
    ) -> tuple[Table, Any]:
        """Return the rows to fit, preprocessed, and any weights in their order.

        If it is `judged`, a table that looks like correlations or distances gets a warning.
        """
        try:
            table = as_table(data)
        except DataError:  # Found at no cost, so numbers pay nothing for this.
            is_scored = self._method.needs.cells == "measurements" and isinstance(
                data, pd.DataFrame
            )
            if not (is_scored and (levels := levels_in(data))):
                raise
            table = replace(as_table(scored(data, levels)), levels=levels)
        source, takes_rows = table.source, self._method.needs.cells == "measurements" and judged
        is_square = source.storage == "memory" and source.n_rows == source.n_columns
        if (
            is_square
            and takes_rows
            and not isinstance(data, Table | Source)  # Those come from within.
            and (doubt := matrix_doubt(table.dense()))
        ):
            warn(doubt, KarhunenWarning)
        weights, steps = paired_weights(weights, data), self._asked_steps()
        if isinstance(table, Preprocessed):  # A model that another holds knows of no steps.
            return table if steps else unmarked(table), weights
        return learnt(table, steps, weights) if steps else table, weights

    def _training_matrix(self, data: Any, n_samples: Any) -> tuple[Table, int]:
        """Return the whole square of correlations or covariances, and the number of its rows."""
        if self._asked_steps():
            raise ParameterError("A matrix has no rows to preprocess. Leave preprocess as None.")
        n = check.whole("n_samples", n_samples, at_least=3)
        return data if isinstance(data, Table) else matrix_table(data, Roles()), n

    def _asked_steps(self) -> Steps:
        return parsed(getattr(self, "preprocess", None))

    def _check_batchwise(self) -> None:
        if learner := next((step for step in self._asked_steps() if step.rule.learns), None):
            raise ParameterError(
                f"The step {quoted(str(learner))} learns from all the rows, and so cannot go batch "
                "by batch. Pass them to fit at once: as an array, a Dask array or kh.scan(path)."
            )

    def _training_frame(self, data: Any, weights: Any) -> tuple[pd.DataFrame, Array | None]:
        """The same for rows that may hold text."""
        weights = paired_weights(weights, frame := as_frame(data))
        return frame, None if weights is None else checked_weights(weights, len(frame))

    def _training_batches(self, blocks: Any, weights: Any) -> Iterator[tuple[Table, Any]]:
        if isinstance(blocks, list | tuple) and (doubt := images_doubt(blocks)):
            warn(doubt, KarhunenWarning)
        self._check_batchwise()
        return (self._training(*batch, judged=False) for batch in batches(blocks, weights))

    def _batches(self, blocks: Any) -> Iterator[Table]:
        self._check_fitted()
        return (self._admitted(table) for table, _ in batches(blocks, None, self._columns))

    def _table(self, data: Any) -> Table:
        """Return new rows, matched to the model's columns and preprocessed. A `Table` has been."""
        self._check_fitted()
        if isinstance(data, Table):
            return data
        if self._levels and (frame := as_pandas(data)) is not None:
            data = scored(frame, self._levels)
        if self._vector is not None and is_anndata(data):
            return self._admitted(annotated_table(data, self._vector, self._columns))
        if self._vector is not None and getattr(data, "__dict__", {}).get("layer") == "":
            raise DataError(f"The model is of a layer. Scan with vector={quoted(self._vector)}.")
        if self._alleles is not None and alleles_of(data) is not None:
            data, notes = aligned_variants(data, self._columns or (), self._alleles)
            for note in notes:
                warn(note, KarhunenWarning)
        return self._admitted(as_table(data, self._columns))

    def _check_knows_means(self) -> None:
        if not self._knows_means:
            raise ParameterError(
                "A model of a correlation or covariance matrix knows no means, so it cannot take "
                "rows. Fit it on the rows, or multiply standardised rows by its axes or weights."
            )

    def _admitted(self, table: Table) -> Table:
        self._check_knows_means()
        self._check_width(table.source.n_columns)
        if not self._steps:
            return table
        return repeated(replace(table, columns=table.columns or self._columns), self._steps)

    def _restored(self, rows: Any) -> Any:
        """Return rows that the model has made, in the data's units if the steps can be undone."""
        if lasting := lasting_step(self._steps):
            warn(
                f"The step {quoted(str(lasting))} cannot be undone, so these rows are in the "
                "units of the preprocessed data.",
                KarhunenWarning,
            )
        return undone(rows, self._steps) if self._steps and not lasting else rows

    def _imputed(self, data: Any, estimate: Callable[[Table], Any]) -> Any:
        """Return the rows in the data's units, given what estimates blanks in the model's."""
        if lasting := lasting_step(self._steps):
            raise ParameterError(
                f"The step {quoted(str(lasting))} cannot be undone, so estimates would not be in "
                "the data's units. Impute with a model that does not have it."
            )
        table = self._table(data)
        values = self._restored(estimate(table))
        data = (
            scored(data, self._levels) if self._levels and isinstance(data, pd.DataFrame) else data
        )
        return (
            table.in_kind(values)
            if table.index is None
            else with_cells(data, table.columns, values)
        )

    def _frame(self, data: Any) -> pd.DataFrame:
        """Return new rows that may hold text, under the model's column names."""
        self._check_fitted()
        frame = as_frame(data, self._columns)
        self._check_width(frame.shape[1])
        return frame.set_axis(self._columns or range(frame.shape[1]), axis=1)

    def _check_width(self, n_columns: int) -> None:
        if n_columns != self.n_features_in_:
            raise DataError(
                f"X has {n_columns} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input. Pass the columns it was fitted on."
            )

    def _check_same_steps(self, steps: Steps, is_in_order: bool = True) -> None:
        """Refuse to add rows that have been preprocessed in another way than the model's."""
        is_same = list(map(_identity, steps)) == list(map(_identity, self._steps))
        goes_by_place = any(step.rule.learns or step.rule.number == "window" for step in steps)
        if not is_same or (goes_by_place and not is_in_order):
            raise ParameterError(
                "The rows were not all preprocessed alike. Give the same steps, which must learn "
                "nothing from the rows, and the columns in one order."
            )

    def _order_of(self, other: "Estimator") -> list[int] | None:
        """Return where this model's columns stand in another's; None if in the same places."""
        if other.n_features_in_ != self.n_features_in_:
            raise DataError(
                f"One model has {self.n_features_in_:,} columns and the other has "
                f"{other.n_features_in_:,}. Fit both on the same columns."
            )
        return None if other._columns is None else matching(self._columns, other._columns)


class Transformer(TransformerMixin, Estimator):
    n_components_: int
    transform: ClassVar[Callable[..., Any]]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if "float32" in self._method.tags:
            tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _apply(self, X: Any) -> pd.DataFrame:
        table = self._table(X)
        scores = on_host(self.transform(table))
        return by_component(scores, table.row_labels(len(scores)))

    def _fit_for(self, X: Any, y: Any, sample_weight: Any, table: Table | None) -> None:
        """Fit on a table already made of `X`. A user's own `fit` gets what the caller gave."""
        is_ours = type(self).fit.__module__.startswith("karhunen.")
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        self.fit(table if table and is_ours else X, y, **weights)

    def _score_table(self, scores: Any) -> Table:
        """Return what `inverse_transform` was given, if it has a column for each component."""
        self._check_fitted()
        names = component_names(count := self.n_components_)
        given = getattr(scores, "columns", None)
        is_named = given is not None and set(names) <= set(given)
        table = as_table(scores, names if is_named else None)
        if table.source.n_columns != count:
            raise DataError(
                f"The scores have {plural(table.source.n_columns, 'column')}, and the model has "
                f"{plural(count, 'component')}. Pass what transform returns."
            )
        return table

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the components: PC1, PC2 and so on."""
        self._check_fitted()
        if input_features is not None:
            if len(input_features) != self.n_features_in_:
                raise DataError(
                    "input_features should have length equal to the number of features "
                    f"({self.n_features_in_}), got {len(input_features)}."
                )
            if list(input_features) != list(getattr(self, "feature_names_in_", input_features)):
                raise DataError("input_features is not equal to feature_names_in_.")
        return np.array(component_names(self.n_components_), dtype=object)
