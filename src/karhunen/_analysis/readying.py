"""A user's table made ready for a model: roles given, blanks estimated and steps taken."""

from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from karhunen._analysis.application import with_new_rows
from karhunen._analysis.pipelines import earlier_steps, fit_column_picker, fit_earlier_steps
from karhunen._models.base.estimator import Estimator
from karhunen._models.base.schema import InputSchema
from karhunen._models.pca.pca import PCA, Held
from karhunen._models.pca.prior_imputation import estimate_blanks
from karhunen._results.result import last_step
from karhunen._roles.known_effects import about_rows
from karhunen._roles.pairing import pair_second_table
from karhunen._roles.samples import join_samples
from karhunen._roles.study import Blanks, Roles, Study, expand_roles
from karhunen._roles.verdicts import Verdict, notes_on
from karhunen._sources.arrays import Array
from karhunen._tables.conventions import NO_CONVENTIONS
from karhunen._tables.frames import is_arrow_stream
from karhunen._tables.genotypes import alleles_of
from karhunen._tables.kinds import constant_columns
from karhunen._tables.preprocessing import recipe
from karhunen._tables.preprocessing.steps import Steps, series_steps, without_conditions
from karhunen._tables.table import Table
from karhunen.errors import DataError, ParameterError


def ready_study(data: Any, pipeline: Any, roles: Roles) -> Study:
    """Return the study that a model is fitted on, with its roles given and its steps taken.

    A model that can estimate blanks is set to do so, and for any other they are filled here.
    `pipeline` may be the estimator alone; any earlier steps are fitted on the way.
    """
    model: Estimator = last_step(pipeline)
    earlier = earlier_steps(pipeline)
    steps = model._asked_steps()
    if earlier and (model._method.needs.takes_text or roles.n_samples is not None):
        raise ParameterError("A pipeline's steps take rows of numbers. Pass its last step alone.")
    if roles.n_samples is not None:
        if roles.conditions is not None:
            raise ParameterError("Conditions are taken out of rows, and a matrix has none.")
        return model._matrix_study(data, roles)
    if (roles.conditions is not None or roles.protect is not None) and (
        earlier or not model._method.takes_conditions
    ):
        raise ParameterError(
            "Only a PCA or a PCoA, without a pipeline, takes these conditions. RDA and CanonicalCA "
            "have a parameter of that name."
        )
    if is_arrow_stream(data):
        from karhunen._roles.streamed_study import read_stream

        data, roles = read_stream(data, roles, model._method.needs)
    data = model._arranged(data, roles)
    if isinstance(model, PCA) and model.missing is None and alleles_of(data) is not None:
        model.missing = "mean"
    if roles.samples is not None and (about := about_rows(data)) is not None:
        joined = join_samples(about, roles)[0]
        roles = replace(roles, samples=joined)
    elif roles.samples is not None:
        data, roles = join_samples(data, roles)
    marked = None
    if isinstance(data, pd.DataFrame):
        takes_text = model._method.needs.takes_text or "groups" in model.get_params()
        roles = expand_roles(roles, data, takes_text)
        if earlier and hasattr(earlier[0], "transformers"):
            data, roles, marked = fit_column_picker(earlier.pop(0), data, roles)
    by_row = recipe.reads_rows(steps)
    roles = replace(roles, keeps_constants=bool(earlier) or by_row)
    roles = replace(roles, is_timed=roles.is_timed or bool(series_steps(steps)))
    roles, notes = pair_second_table(data, replace(roles, needs_whole_rows=by_row and not earlier))
    # Where a parameter goes by the columns' places, no guess may take a column away.
    lists = (model.get_params().get(name) for name in ("column_weights", "groups"))
    roles = replace(roles, only_doubts=any(isinstance(x, list | tuple | np.ndarray) for x in lists))
    study = model._study(data, roles)
    count = model.get_params().get("n_components")
    is_plain = study.data is None and not (earlier or roles.only_doubts)
    if is_plain and isinstance(count, int) and count > study.table.source.n_columns:
        study = model._study(data, replace(roles, only_doubts=True))
    study = study.noted(*notes)
    if roles.new_rows is not None:
        study = with_new_rows(study, roles, model._method.needs.is_timed or roles.is_timed)
    if marked is not None:
        study = marked(study)
    if earlier:
        study = _fit_pipeline_steps(pipeline, earlier, study)
    if study.follows_response and model._method.needs.response == "table":
        raise ParameterError(
            "A step of the pipeline learns from y, so this method's correlations and tests would "
            "find what that step put there. Choose the columns on other rows, or without y."
        )
    if model._method.needs.cells == "measurements" and (not _leave_blanks_to(model) or by_row):
        study = _estimate_study_blanks(study, steps)
    steps = model._steps_for(study.table)
    return _preprocess_study(study, steps, model) if steps else study


def _fit_pipeline_steps(pipeline: Any, steps: list[Any], study: Study) -> Study:
    """Return the study after a pipeline's earlier steps, which are fitted on it.

    If cells were changed before them, the pipeline gains a first step that does the same.
    """
    if study.data is not None:
        raise ParameterError("This method takes no table from a pipeline. Pass it alone.")
    is_named = all(isinstance(name, str) for name in study.table.columns or [0])
    try:
        made = fit_earlier_steps(steps, study, is_named)
    except ValueError:  # A step may estimate blanks, pass them on or refuse them.
        if study.blank is None:
            raise
        made = fit_earlier_steps(steps, study := _estimate_study_blanks(study), is_named)
    if study.blank_estimator is not None or study.conventions.has_codes or study.table.levels:
        from sklearn.preprocessing import FunctionTransformer  # It loads much of SciPy.

        schema = InputSchema.of_table(study.table).with_study(study)
        reader = FunctionTransformer(partial(_read_as, schema, is_named))
        pipeline.steps.insert(0, ("karhunen", reader))
    return replace(made, conventions=NO_CONVENTIONS, ranges=None, blank_estimator=None)


def _read_as(schema: InputSchema, is_named: bool, data: Any) -> Any:
    """Return new rows as the first step of a pipeline got those of the analysis."""
    table = schema.prepare(schema.match(data))
    return pd.DataFrame(table.dense(), table.index, schema.columns) if is_named else table.dense()


def _leave_blanks_to(model: Estimator) -> bool:
    """Set the model to estimate blanks if it can, and return whether it takes any."""
    parameters = model.get_params()
    if parameters.get("missing", "") is None:
        model.set_params(missing="impute_cv" if isinstance(model, PCA) else "impute")
    return "missing" in parameters or model.__sklearn_tags__().input_tags.allow_nan


def _estimate_study_blanks(study: Study, steps: Steps = ()) -> Study:
    """Return the study with its blanks estimated by a PCA, for a method that takes none."""
    if study.blank is None and study.extra_rows is None:
        return study
    tables, within = [study.table, study.extra_rows], None
    if any(step.rule.needs_positive for step in steps):  # So must the estimates be.
        least = min(np.nanmin(each.dense()) for each in tables if each)
        within = ["log"] if least > 0 else ["sqrt"] if least == 0 else None
    (table, extra), pca, notes = estimate_blanks(tables, study.weights, preprocess=within)
    if pca is None:
        return study

    def refit(weights: Array) -> Table:
        rows, chosen = (
            recipe.refit_for_fold(study.table, weights),
            max(len(Held(pca).filler.axes), 1),
        )
        # A column whose every reading is held out could not be estimated.
        weights = np.maximum(weights, 1e-9 * np.isnan(rows.dense()[weights > 0]).all(axis=0).any())
        count = min(chosen, rows.source.n_columns)
        own = PCA(count, scale=True, missing="impute", preprocess=within)
        return InputSchema(blank_estimator=own.fit(rows, sample_weight=weights)).fill_blanks(rows)

    return replace(
        study,
        table=table if study.blank is None else recipe.Derived.of(table, refit),
        extra_rows=extra,
        blank=None,
        estimated=Blanks.of(*tables),
        blank_estimator=pca,
    ).noted(*notes)


def _take_changes(study: Study, steps: Steps) -> Study:
    """Return the study of each row's change. Rows that were set apart keep their place in time."""
    table, extra = replace(study.table, times=study.times), study.extra_rows
    if extra is None or study.has_new_rows:
        table, kept = recipe.take_changes(table, steps)
        extra, others = (
            recipe.take_changes(replace(extra, times=study.extra_times), steps)
            if extra
            else (None, kept[:0])
        )
    else:
        n, times = study.n_rows, pd.Series(np.r_[study.positions, study.extra_positions])
        whole = replace(
            table.with_values(np.r_[table.dense(), extra.dense()]),
            index=study.index.append(extra.index),
            times=times if study.times is None else pd.concat([study.times, study.extra_times]),
            conditions=None,
        )
        whole, rows = recipe.take_changes(whole, steps)
        kept, others = rows[rows < n], rows[rows >= n] - n

        def part(old: Table, own: Array, places: slice) -> Table:
            known = old.conditions and old.conditions.of_rows(own)
            changed = old.with_values(whole.dense()[places])
            return replace(changed, index=old.index[own], times=None, conditions=known)

        table = part(table, kept, slice(len(kept)))
        extra = part(extra, others, slice(len(kept), None)) if len(others) else None
    by_row = {name: getattr(study, name) for name in ("extra_y", "extra_times")}
    by_row = {name: x.iloc[others] for name, x in by_row.items() if x is not None}
    order = "the table, as it has no dates" if study.times is None else "time"
    note = f"Changes go in the order of {order}. The first row has none, and was left out."
    plain = Table(**{field.name: getattr(table, field.name) for field in fields(Table)})
    return replace(study.of_rows(plain, kept), extra_rows=extra, **by_row).noted(note)


def _preprocess_study(study: Study, steps: Steps, model: Estimator) -> Study:
    """Return the study after the steps, without any column that they leave constant."""
    taken = steps if study.chosen is None else recipe.insert_column_choice(steps, study.chosen)
    if done := len(series_steps(steps)):
        study = _take_changes(study, steps)
    table, blank = recipe.fit_steps(study.table, taken, study.weights, done), None
    if named := without_conditions(steps):
        study = study.noted(
            f"Preprocessed by {', '.join(map(str, named))}. Every value below is one after "
            f"{'that step' if len(named) == 1 else 'those steps'}."
        )
    dropped = study.table.column_labels.difference(table.column_labels, sort=False)
    unkept = (Verdict(x, "set aside", "not kept by the steps", certainty="known") for x in dropped)
    study = replace(study, verdicts=(*unkept, *study.verdicts))
    if table.source.storage == "memory" and not model._method.needs.watches_constants:
        values = table.dense()
        if (constant := constant_columns(values, [values.dtype] * values.shape[1])).all():
            raise DataError("After preprocessing, no column varies from row to row.")
        if constant.any():
            verdicts = [Verdict(x, "set aside", "constant") for x in table.column_labels[constant]]
            study = replace(study, verdicts=(*study.verdicts, *verdicts)).noted(*notes_on(verdicts))
            table = recipe.narrow_columns(table, np.flatnonzero(~constant))
    if study.blank is not None and not (blank := np.isnan(table.dense())).any():
        blank = None
    extra = study.extra_rows and recipe.apply_later_steps(study.extra_rows, table.steps, done)
    return replace(study, table=table, extra_rows=extra, blank=blank)
