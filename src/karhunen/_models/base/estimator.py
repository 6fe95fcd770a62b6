"""What every estimator shares: scikit-learn's protocol, and its columns by name."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import replace
from functools import wraps
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import has_fit_parameter

from karhunen._messages import Option, plural, quoted, warn
from karhunen._models.base import parameters as check
from karhunen._models.base.method import Method
from karhunen._models.base.protocol import BaseEstimator, TransformerMixin
from karhunen._models.base.schema import InputSchema
from karhunen._results.description import Description
from karhunen._roles.known_effects import split_off_conditions
from karhunen._roles.lookalikes import images_doubt, matrix_doubt
from karhunen._roles.matrices import matrix_table
from karhunen._roles.preparation import prepare_study
from karhunen._roles.study import Roles, Study
from karhunen._roles.time_column import split_off_times
from karhunen._sources.arrays import Array, result_type
from karhunen._sources.device import device_of, on_host
from karhunen._sources.source import Block, Source, checked_weights
from karhunen._sources.sparse import in_memory
from karhunen._tables.attached import conventions_of
from karhunen._tables.categories import levels_in, score_answers
from karhunen._tables.frames import as_pandas, check_steady_order, with_cells
from karhunen._tables.joining import align_rows, align_weights, is_labelled
from karhunen._tables.missing_codes import unused_codes
from karhunen._tables.names import by_component, component_names
from karhunen._tables.preprocessing import recipe
from karhunen._tables.preprocessing.steps import Steps, parse_steps, series_steps
from karhunen._tables.table import Table, as_frame, as_table, is_stream
from karhunen.errors import DataError, KarhunenWarning, ParameterError

LinearMap = tuple[Array, Array]
"""A matrix, and the offset that is added to its product with the rows."""


def centred_map(centre: Array, gain: Any, matrix: Array, offset: Any = 0.0) -> LinearMap:
    """Return the map from rows to `((rows - centre) * gain) @ matrix + offset`."""
    matrix = np.asarray(matrix.T * gain, np.promote_types(matrix.dtype, float)).T
    return matrix, offset - centre @ matrix


class Estimator(BaseEstimator, ABC):
    """The base of every method: its way in for rows, and what `analyze` asks of it."""

    n_components_: int
    n_features_in_: int
    feature_names_in_: Array
    _schema: InputSchema = InputSchema()
    _method: ClassVar[Method]
    fit: ClassVar[Callable[..., Any]]

    def _arranged(self, data: Any, roles: Roles) -> Any:
        """Return what `analyze` was given, in the form to which a sample sheet can be joined."""
        return data

    def _study(self, data: Any, roles: Roles) -> Study:
        """Give the data of `analyze` its roles. A method whose data is no table overrides this."""
        return prepare_study(data, roles, self._method.needs)

    def _matrix_study(self, data: Any, roles: Roles) -> Study:
        """Return the study of a matrix of correlations or covariances, if the method takes one."""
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

    def _learn_study(self, study: Study) -> None:
        """Fit, and remember how the table was understood, so that new rows are read alike."""
        self._fit_study(study)
        self._schema = self._schema.with_study(study)

    @abstractmethod
    def _describe(self, study: Study) -> Description:
        """Return this method's own tables and words, for `analyze`."""

    @abstractmethod
    def _apply(self, X: Any) -> pd.DataFrame:
        """Return the table that `karhunen apply` writes for new rows, such as their scores."""

    def _describe_new(self, X: Any) -> Description:
        """Return the tables and words for a report on new rows. Only a monitor has any."""
        raise ParameterError(
            f"{Option('report')} charts the alarms of a monitor, and this model is not one. "
            f"Use {Option('out')}."
        )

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

    def _adopt(self, rows: Table | None, state: dict[str, Any], **extra: Any) -> None:
        """Replace all that was learnt, in one step, so that a fit that fails changes nothing.

        `rows` are those of the fit, if they are a table. `extra` has fields of the `InputSchema`.
        """
        schema = InputSchema() if rows is None else InputSchema.of_table(rows)
        state = state | {"_schema": replace(schema, **extra) if extra else schema}
        if rows is not None:
            state["n_features_in_"] = rows.original.source.n_columns
        if schema.columns is not None:
            names = np.fromiter(schema.columns, object, len(schema.columns))
            if pd.api.types.infer_dtype(names, skipna=False) == "string":
                state["feature_names_in_"] = names
        if self.__sklearn_is_fitted__():
            for name in [name for name in self.__dict__ if name.endswith("_") and name[0] != "_"]:
                del self.__dict__[name]
        self.__dict__.update(state)

    def _with_schema(self, **changes: Any) -> Self:
        """Return a copy that reads new rows in another way."""
        model = copy(self)
        model._schema = replace(self._schema, **changes)
        return model

    def _saved_state(self) -> dict[str, Any]:
        """Return the attributes that go into a model file."""
        parameters = self.get_params(deep=False)
        return {name: value for name, value in vars(self).items() if name not in parameters}

    def _held_rows(self) -> int:
        """Return how many rows of the fit the model keeps, as it needs them to place new ones."""
        return 0

    @property
    def _is_rotated(self) -> bool:
        """Whether the axes have been rotated, and so are no longer the principal ones."""
        return bool(vars(self).get("rotation")) and self.n_components_ > 1

    @property
    def _takes_cells(self) -> bool:
        """False if the table that is fitted holds distances or kernel values."""
        return True

    def as_affine(self) -> tuple[Array, Array]:
        """Return `W` and `b` such that `X @ W + b` is `transform(X)`, or else `predict(X)`.

        The rows of `W` are in the order of the model's columns, and `X` may have no blanks. A
        model that is not linear raises an error that says why.
        """
        self._check_fitted()
        self._schema.check_knows_means()
        if step := next((x for x in self._schema.steps if not x.rule.is_linear), None):
            raise ParameterError(
                f"The step {quoted(str(step))} is not linear, so no matrix gives this model's "
                "scores. Take that step apart, and fit a model without it."
            )
        if (linear := self._linear_map()) is None:
            raise ParameterError(
                f"The scores of this {type(self).__name__} are not a linear function of one row of "
                "numbers: it takes categories, counts, grids or earlier rows, or it bends. "
                "Save it with kh.save instead."
            )
        matrix, offset = linear
        return recipe.weights_before(self._schema.steps, matrix, self.n_features_in_), offset

    def _linear_map(self) -> LinearMap | None:
        """Return the matrix and offset that take preprocessed rows to their scores, if any do."""
        return None

    # All rows that are a table enter a fit, or a fitted model, by the methods below.

    def _training(
        self, data: Any, weights: Any = None, *, judged: bool = True
    ) -> tuple[Table, Any]:
        """Return the rows to fit, preprocessed, and any weights in their order.

        If it is `judged`, a table that looks like correlations or distances gets a warning.
        """
        if weights is not None or self._method.needs.response:
            check_steady_order(data, "y" if weights is None else "sample_weight")
        table = self._numbers(data)
        source = table.source
        is_square = source.storage == "memory" and source.n_rows == source.n_columns
        is_users = not isinstance(data, Table | Source)
        is_judged = judged and is_square and is_users and self._method.needs.cells == "measurements"
        if is_judged and (doubt := matrix_doubt(table.dense())):
            warn(doubt, KarhunenWarning)
        weights = None if weights is None else align_weights(weights, table)
        steps = self._steps_for(table)
        if isinstance(table, recipe.Preprocessed):  # A model that another holds knows of no steps.
            return table if steps else recipe.as_plain_table(table), weights
        if done := len(series_steps(steps)):
            weights = None if weights is None else checked_weights(weights, source.count_rows())
            table, kept = recipe.take_changes(table, steps)
            weights = None if weights is None else weights[kept]
        return recipe.fit_steps(table, steps, weights, done) if steps else table, weights

    def _numbers(self, data: Any) -> Table:
        """Return the rows to fit as numbers, with ordered answers scored."""
        times = None
        if series_steps(self._asked_steps()) and not isinstance(data, Table):
            data, times = split_off_times(data)
        try:
            table = as_table(data)
        except DataError:  # Answers are sought only now, so that plain numbers pay nothing.
            is_measured = self._method.needs.cells == "measurements"
            if not (is_measured and isinstance(data, pd.DataFrame) and (levels := levels_in(data))):
                raise
            table = replace(as_table(score_answers(data, levels)), levels=levels)
        table = table if times is None else replace(table, times=times)
        if isinstance(data, pd.DataFrame) and data.attrs:
            return replace(table, conventions=unused_codes(conventions_of(data), data))
        return table

    def _training_matrix(self, data: Any, n_samples: Any) -> tuple[Table, int]:
        """Return the whole square of correlations or covariances, and the number of its rows."""
        if self._asked_steps():
            raise ParameterError("A matrix has no rows to preprocess. Leave preprocess as None.")
        n = check.whole("n_samples", n_samples, at_least=3)
        return data if isinstance(data, Table) else matrix_table(data, Roles()), n

    def _asked_steps(self) -> Steps:
        """Return the steps that the parameter `preprocess` names, for a method that has it."""
        given = vars(self).get("preprocess")
        return () if given is None else parse_steps(given)

    def _steps_for(self, table: Table) -> Steps:
        """Return the steps that the rows of a fit go through."""
        return self._asked_steps()

    def _with_conditions(self, data: Any, conditions: Any, protect: Any) -> Any:
        """Return the rows to fit with any conditions attached, which may be among their columns."""
        if conditions is None and protect is None:
            return data
        if is_stream(data):
            raise DataError("Conditions need all the rows at once, as an array or kh.scan(path).")
        data, known = split_off_conditions(data, conditions, protect)
        return replace(self._numbers(data), conditions=known)

    def _check_batchwise(self) -> None:
        """Refuse steps that must see all the rows at once."""
        for step in self._asked_steps():
            if step.rule.learns or step.rule.looks_back:
                raise ParameterError(
                    f"The step {quoted(str(step))} learns from all the rows, and so cannot go "
                    "batch by batch. Pass them to fit at once: as an array, a Dask array or "
                    "kh.scan(path)."
                )

    def _training_frame(self, data: Any, weights: Any) -> tuple[pd.DataFrame, Array | None]:
        """Return the training rows as a frame, with their weights in the same order."""
        if weights is not None:
            check_steady_order(data, "sample_weight")
        weights = align_weights(weights, frame := as_frame(data))
        return frame, None if weights is None else checked_weights(weights, len(frame))

    def _training_batches(self, blocks: Any, weights: Any) -> Iterator[tuple[Table, Any]]:
        """Yield each block of a stream as a table with its weights, read as the first was."""
        if isinstance(blocks, list | tuple) and (doubt := images_doubt(blocks)):
            warn(doubt, KarhunenWarning)
        self._check_batchwise()
        schema: InputSchema | None = None
        width = 0

        def read(block: Any) -> Table:
            nonlocal schema, width
            if schema is None:
                first = self._training(block, judged=False)[0]
                schema = InputSchema.of_table(first)
                width = first.original.source.n_columns
                return first
            table = schema.match(block)
            if table.source.n_columns != width:
                raise DataError(
                    f"A block has {table.source.n_columns:,} columns and the first has "
                    f"{width:,}. Every block needs the same columns."
                )
            return schema.prepare(replace(table, columns=schema.columns))

        return weighted_batches(blocks, weights, read)

    def _batches(self, blocks: Any) -> Iterator[Table]:
        """Yield each block of a stream of new rows as a prepared table."""
        self._check_fitted()
        if series_steps(self._schema.steps):
            raise DataError("Changes from row to row need the whole series. Pass it at once.")
        return (table for table, _ in weighted_batches(blocks, None, self._table))

    def _table(self, data: Any) -> Table:
        """Return new rows in the model's columns, prepared. A `Table` is taken to be so already."""
        self._check_fitted()
        check_steady_order(data, "results or weights")
        return data if isinstance(data, Table) else self._schema.prepare(self._matched(data))

    def _table_given(self, data: Any, conditions: Any) -> Any:
        """Return new rows prepared, if their conditions are given apart; else as they are."""
        self._check_fitted()
        return data if conditions is None else self._schema.prepare(self._matched(data, conditions))

    def _matched(self, data: Any, conditions: Any = None) -> Table:
        """Return the numbers of new rows in the model's columns, as they were given."""
        table = self._schema.match(data, conditions)
        self._check_width(table.source.n_columns)
        return table

    def _restored(self, rows: Any) -> Any:
        """Return rows that the model has made, in the data's units if the steps can be undone."""
        if lasting := recipe.irreversible_step(self._schema.steps):
            warn(
                f"The step {quoted(str(lasting))} cannot be undone, so these rows are in the "
                "units of the preprocessed data.",
                KarhunenWarning,
            )
            return rows
        return recipe.undo_steps(rows, self._schema.steps) if self._schema.steps else rows

    def _imputed(self, data: Any, estimate: Callable[[Table], Any]) -> Any:
        """Return the rows with their blanks estimated, in the data's units and form.

        `estimate` fills the blanks of prepared rows.
        """
        if lasting := recipe.irreversible_step(self._schema.steps):
            raise ParameterError(
                f"The step {quoted(str(lasting))} cannot be undone, so estimates would not be in "
                "the data's units. Impute with a model that does not have it."
            )
        self._check_fitted()
        check_steady_order(data, "the estimates")
        given = self._schema.blank_codes(self._matched(data))

        def completed(rows: Table) -> Any:
            return self._restored(estimate(self._schema.prepare(rows)))

        def keep_known(block: Block, out: Any) -> None:
            cells = block.dense()
            estimates = completed(
                replace(given, source=in_memory(replace(block, values=cells)), like=None)
            )
            out[:, :] = block.device.put(np.where(np.isnan(cells), on_host(estimates), cells))

        if self._schema.steps:  # Undoing one may round a known cell, or leave it clipped.
            source = given.source
            values = source.map_rows(keep_known, source.n_columns, result_type(source.dtype))
        else:
            values = completed(given)
        if (frame := None if given.index is None else as_pandas(data)) is None:
            return given.in_kind(values)
        frame = self._schema.blank_frame_codes(self._schema.decode(frame), warns=False)
        return with_cells(frame, given.columns, values)

    def _frame(self, data: Any) -> pd.DataFrame:
        """Return new rows that may hold text, under the model's column names."""
        self._check_fitted()
        check_steady_order(data, "the results")
        schema, frame = self._schema, as_frame(data, self._schema.columns)
        self._check_width(frame.shape[1])
        frame = frame.set_axis(schema.columns or range(frame.shape[1]), axis=1)
        return schema.fill_frame_blanks(schema.blank_frame_codes(schema.decode(frame)))

    def _check_width(self, n_columns: int) -> None:
        if n_columns != self.n_features_in_:
            raise DataError(
                f"X has {n_columns} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input. Pass the columns it was fitted on."
            )


def _on_host_for_frames(method: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a method so that its scores leave a GPU when `set_output` asks for a frame."""

    @wraps(method)
    def scores(self: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        if method.__name__ == "fit_transform":  # For new rows, `_table` sees to it.
            check_steady_order(X, "the scores")
        result = method(self, X, *arguments, **options)
        if type(result) is np.ndarray or device_of(result).is_host:
            return result
        own = getattr(self, "_sklearn_output_config", {}).get("transform")
        return result if (own or get_config()["transform_output"]) == "default" else on_host(result)

    return scores


class Transformer(TransformerMixin, Estimator):
    """An estimator that gives rows scores."""

    transform: ClassVar[Callable[..., Any]]

    def __init_subclass__(cls, **options: Any) -> None:
        for name in {"transform", "fit_transform"} & set(vars(cls)):
            setattr(cls, name, _on_host_for_frames(vars(cls)[name]))
        super().__init_subclass__(**options)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if "float32" in self._method.tags:
            tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _apply(self, X: Any) -> pd.DataFrame:
        lacking = self._lacking_genes(X)
        table = lacking.table if lacking else self._table(X)
        scores = on_host(lacking.scores(table) if lacking else self.transform(table))
        frame = by_component(scores, table.row_labels(len(scores)))
        return frame.assign(**self._further_columns(table, scores)) if self._adds_columns else frame

    @property
    def _adds_columns(self) -> bool:
        """Whether `apply` writes more than the scores."""
        return False

    def _further_columns(self, table: Table, scores: Array) -> dict[str, Array]:
        """Return what `apply` writes after the scores of these rows."""
        return {}

    def _lacking_genes(self, X: Any, conditions: Any = None) -> Any:
        """Return the way to score cells that lack a few genes, if they do and the method can."""
        return None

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


def weighted_batches(
    blocks: Iterable[Any], weights: Any, read: Callable[[Any], Table]
) -> Iterator[tuple[Table, Array | None]]:
    """Yield the table that `read` makes of each block, with its rows' weights."""
    is_by_label = isinstance(weights, pd.Series) and is_labelled(weights.index)
    values, seen, count = None if weights is None else checked_weights(weights, None), 0, 0
    for count, table in enumerate(map(read, blocks), 1):  # noqa: B007
        if values is None:
            yield table, None
            continue
        rows = slice(seen, seen := seen + table.source.count_rows())
        if seen > len(values):
            raise DataError(f"sample_weight has {len(values):,} weights, and there are more rows.")
        if is_by_label and table.index is not None and not isinstance(table.index, pd.RangeIndex):
            is_in_step = weights.index[rows].equals(table.index)
            own = weights.iloc[rows] if is_in_step else weights[weights.index.isin(table.index)]
            yield table, checked_weights(align_rows(own, table.index, "sample_weight"), None)
        else:
            yield table, values[rows]
    if not count:
        raise DataError("The iterator gave no blocks. If it has been used before, make a new one.")
    if values is not None:
        checked_weights(values, seen)
