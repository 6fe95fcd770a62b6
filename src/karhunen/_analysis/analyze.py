"""The whole analysis of a table."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from karhunen._analysis.bootstrap import check_resamplable, intervals
from karhunen._analysis.components import Choice, choose, is_affordable
from karhunen._analysis.origin import keep_for_reports
from karhunen._analysis.pipelines import earlier_steps
from karhunen._analysis.quantile_groups import add_quantiles
from karhunen._analysis.readying import ready_study
from karhunen._analysis.rotated_scales import add_scales
from karhunen._analysis.supplementary import add_supplementary
from karhunen._linalg.fitted.parallel_analysis import CITATION
from karhunen._messages import (
    Caution,
    Detail,
    Headline,
    Option,
    by_caller,
    collected_warnings,
    percent,
    plural,
)
from karhunen._models.base.estimator import Estimator
from karhunen._models.base.protocol import clone
from karhunen._models.pca.fitting import options_of
from karhunen._models.pca.pca import PCA, Held
from karhunen._results.description import Description, count_sentence
from karhunen._results.findings import findings, shapes_an_axis, wild_findings
from karhunen._results.result import Named, Result, axis_names, is_rotated, last_step
from karhunen._results.ties import tied_groups
from karhunen._roles.advice import advise_steps
from karhunen._roles.ordered_columns import column_positions
from karhunen._roles.study import CodeNote, Roles, Study, Treatment
from karhunen._roles.time_column import times_of_labels
from karhunen._roles.verdicts import roles_table
from karhunen._sources.arrays import Array
from karhunen._sources.source import Block
from karhunen._statistics.group_tests import clear_groupings
from karhunen._tables.attached import FILE
from karhunen._tables.categories import look_alike_notes
from karhunen._tables.genotypes import alleles_of
from karhunen._tables.names import as_names
from karhunen._tables.preprocessing.recipe import requested_steps
from karhunen._tables.preprocessing.steps import describe_steps, without_conditions
from karhunen.errors import DataError, ParameterError

Names = Hashable | Iterable[Hashable] | None
_MAP_AXES = 2
_LISTED = 100
_GLANCE = 10**6
_BY_ROW = ("y", "weights", "groups", "conditions", "protect")
_OFF_AT_ZERO = ("bootstrap", "keep_codes")


def analyze(
    table: Any,
    model: Any = None,
    *,
    y: Any = None,
    labels: Hashable | None = None,
    columns: Names = None,
    include: Names = None,
    exclude: Names = None,
    supplementary: Names = None,
    supplementary_rows: Names = None,
    numeric: Names = None,
    weights: Any = None,
    weight_kind: str | None = None,
    bootstrap: int = 0,
    samples: Any = None,
    n_samples: int | None = None,
    groups: Any = None,
    keep_codes: bool = False,
    conditions: Any = None,
    protect: Any = None,
    quantiles: int | None = None,
) -> Result:
    """Fit a model to a table, and return the labelled tables that interpret it.

    Text of distinct values becomes the row labels; other text, and codes for classes, become
    supplementary groups. Totals and constant columns are set aside, and blanks are estimated.
    `notes` states each choice, and `tables["roles"]` gives each column's role.

    Parameters
    ----------
    table : frame, array or any other data that the model takes
    model : estimator, or a scikit-learn pipeline that ends in one
        It is cloned. By default a standardised PCA of the recommended number of components.
    y : column name, names or table
        The response or second table, for a method that has one.
    labels : column name
        The column that names the rows.
    columns, exclude : column names
        The only columns to analyse, or columns to leave out. Here and in `supplementary`,
        "Q1:Q25" is a range and "Q*" a pattern.
    include : column names
        Columns to analyse as well, whatever role they would get. The others keep theirs.
    supplementary, supplementary_rows : names
        Columns and rows to place on the axes without letting them shape the axes.
    numeric : column names
        Columns to analyse although they look like identifiers, codes or totals.
    weights : column name or array
    weight_kind : "repeats" or "sampling"
        Whether a row was observed so many times, or stands for so many that were not. Weights
        with fractions are the second, and small whole numbers the first; others need this.
    bootstrap : int
        How many resamples to draw for 95% intervals of a PCA's eigenvalues and loadings.
    samples : frame
        It describes the rows, and is matched to them by label; its columns are supplementary. If
        it names the table's columns, the table is transposed.
    n_samples : int
        The table is a matrix of correlations or covariances that came from so many rows.
    groups : column name or array
        For a regression or LDA: rows with one label, such as replicates, are held out together.
    keep_codes : bool
        Take numbers such as -999 as readings, even where they are clearly codes for missing.
    conditions, protect : column names, or a frame
        For a PCA or PCoA: effects to regress out first, such as a batch's; and those to keep.
    quantiles : int
        For a PCA: cut the rows into so many groups of equal weight along the first axis.

    Notes
    -----
    Among patterns that name the same column, `exclude` wins and then `supplementary`. A mask of
    true and false also picks rows or columns. No column is set aside where the model counts on them
    all, as for more components than would be left.

    In a pipeline, a leading `ColumnTransformer` gets all the columns that have no other role. If
    the table had codes, blanks or answers in words, the fitted pipeline starts with a step
    "karhunen", which reads new rows likewise.

    Besides the tables that the manual explains, a PCA has these.

    - `eigenvalues` is the whole spectrum, unrotated; only the first 50 if both sides of the table
      pass 2,000. `components` has the kept ones, after any rotation, and `axes` the unit vectors.
    - `result.columns` also has `p_value`, `summary`, and `variance`, which splits each column's
      variance by component. `result.supplementary_rows` and `result.supplementary_columns` have
      `coordinates` and `cos2`, and the columns also `correlations` and `p_value`.
    - `result.categories` also has `cos2`, `p_value` and `members`. P-values, there and in
      `eta2_p_value`, are those of a correlation's t test or a one-way analysis of variance. Active
      columns helped to make the axes, so theirs flatter. `axis_description` is cut at 5%.
    - `diagnostics` has T² and SPE for every row. `wild_cells` has the cells far beyond their
      column, and `skewed_cells` those that only skew puts far out.
    - `component_rules` and `component_thresholds` are as from `choose_components`.
    - `relations` has up to 20 equations, from standardised components with an eigenvalue under
      0.01. It needs more complete rows than columns, and at most 500 columns. `variable_subset`
      gives the share of the total variance that a regression on the columns so far explains.
    - `variable_labels` has the wording of each column, where the file has it.

    A pandas `y` or `weights` is matched by label, and refused if it has other labels. If it has the
    table's row numbers and only one of the two has been reordered, it is refused as ambiguous.

    Whole weights are repeats if their least is at most 3 and their mean at most 20, unless they are
    headed as a survey's; or if their least is at most 100 under a heading such as `count`, `freq`
    or `n`. Sampling weights are scaled to sum to Kish's effective number of rows, (Σw)² / Σw².

    Outliers cannot raise the limit for SPE, and a flagged row's cells are predicted by a model
    without the flagged rows. The second look for outliers needs 12 rows, and takes skewed columns
    by their logarithms. Wild cells are judged in the table's own units, before any steps, and must
    lie further out in under ten rows. None is named in a column that is nearly all one value, or in
    a table of over 100 columns that has more than ten.

    With `quantiles`, rows of the same score stay in one group. For the tests of groups, see `PCoA`.

    Examples
    --------
    >>> import karhunen as kh
    >>> from sklearn.datasets import load_wine
    >>> result = kh.analyze(load_wine(as_frame=True).data)
    >>> result.eigenvalues["eigenvalue"].head(3).round(3).tolist(), result.model.n_components_
    ([4.706, 2.497, 1.446], 3)
    """
    arguments = {name: value for name, value in locals().items() if name != "table"}
    roles = Roles(
        labels=labels,
        columns=tuple(as_names(columns)),
        include=tuple(as_names(include)),
        exclude=tuple(as_names(exclude)),
        supplementary=tuple(as_names(supplementary)),
        supplementary_rows=tuple(as_names(supplementary_rows)),
        numeric=tuple(as_names(numeric)),
        weights=weights,
        weight_kind=weight_kind,
        y=y,
        samples=samples,
        n_samples=n_samples,
        fold_groups=groups,
        keeps_codes=keep_codes,
        conditions=conditions,
        protect=protect,
    )
    chosen = PCA(scale=usual_scale(table)) if model is None else model
    result = analyze_with(table, chosen, roles, model is None, bootstrap, quantiles)
    file = table.attrs.get(FILE, "") if isinstance(table, pd.DataFrame) else ""
    return result._with(_call=_python_call(result.n_rows, **arguments), _file=file)


def _python_call(n_rows: int, model: Any, **arguments: Any) -> str:
    """Return Python that repeats the analysis. Data, and any long list, goes by its keyword."""
    parts = ["table"]
    if model is not None:
        parts.append("kh." * isinstance(model, Estimator) + " ".join(repr(model).split()))
    for name, value in arguments.items():
        is_data = name in _BY_ROW and isinstance(value, list | tuple)
        is_data = is_data and len(value) >= n_rows
        is_short = isinstance(value, list | tuple) and len(value) <= _LISTED and not is_data
        if is_short or (isinstance(value, str | int) and not (name in _OFF_AT_ZERO and not value)):
            parts.append(f"{name}={value!r}")
        elif not isinstance(value, int | None):
            parts.append(f"{name}={name}")
    return f"kh.analyze({', '.join(parts)})"


def usual_scale(data: Any) -> bool | str:
    """Return the default scaling: by the allele's frequency for genotypes, else standardising."""
    return alleles_of(data) is None or "binomial"


def analyze_with(
    table: Any,
    model: Any,
    roles: Roles,
    recommend: bool = False,
    bootstrap: int = 0,
    quantiles: int | None = None,
) -> Result:
    """Do what `analyze` does, given the roles as a record.

    With `recommend`, a PCA keeps the count that parallel analysis advises, but two for a map.
    """
    if not isinstance(last_step(model), Estimator):
        raise ParameterError(
            "model must be one of karhunen's estimators, such as kh.PCA(), or a pipeline that ends "
            f"in one, not {model!r}."
        )
    pipeline = clone(model)  # It may be the estimator alone.
    model = last_step(pipeline)
    if bootstrap:
        check_resamplable(model)
        if roles.n_samples is not None:
            raise ParameterError("The bootstrap resamples rows, and a matrix has none.")
    study = ready_study(table, pipeline, roles)
    choice = recommend_count(model, study, recommend)
    if recommend and choice is not None:
        model.n_components = min(max(choice.recommended, _MAP_AXES), len(choice.eigenvalues))
    with collected_warnings() as warnings, _explaining_codes(study):
        model._learn_study(study)
        description = model._describe(study)
    description.notes += map(Caution, dict.fromkeys([*warnings, *_spelling_notes(study)]))
    _add_preprocessing_words(description, model, study, earlier_steps(pipeline))
    if choice is not None:
        kept = model.n_components if recommend else None
        _add_choice(description, choice, kept, study.blank is not None)
    if bootstrap:
        _add_intervals(description, model, study, bootstrap)
    add_scales(description, model, study)
    if quantiles is not None:
        add_quantiles(description, model, study, quantiles)
    add_supplementary(description, study)
    description.tables |= _tables_of_study(study)
    if study.data is None and "row_coordinates" in description.tables:
        times = times_of_labels(study.index) if study.times is None else study.times
        if times is not None:
            description.tables.setdefault("times", times.set_axis(study.index).to_frame("time"))
    origin = keep_for_reports(model, study, description)
    groups = _reportable_groups(description, study, roles)
    return build_result(pipeline, study, description)._with(
        _origin=origin, _reportable_groups=groups
    )


def _tables_of_study(study: Study) -> dict[str, pd.DataFrame]:
    """Return the tables on the data itself: its columns' labels, roles and places; wild cells."""
    tables, names = {}, study.table.column_labels
    used = (*names, *study.extra_numbers, *study.groups)
    if labels := {name: study.descriptions[name] for name in used if name in study.descriptions}:
        tables["variable_labels"] = pd.DataFrame({"label": labels})
    if len(study.wild_cells):
        tables["wild_cells"] = study.wild_cells
    if (given := names if study.n_samples else study.given_columns) is not None:
        doubted = (verdict for doubt in study.doubts for verdict in doubt.verdicts)
        tables["roles"] = roles_table(given, [*study.verdicts, *doubted])
    if (places := column_positions(study.table)) is not None:
        tables["column_positions"] = pd.DataFrame({"position": places}, names)
    return tables


@contextmanager
def _explaining_codes(study: Study) -> Iterator[None]:
    """Add to any error the notes on codes that were made blank, which may be its cause."""
    try:
        yield
    except DataError as error:
        if notes := [note for note in study.notes if isinstance(note, CodeNote)]:
            raise DataError(" ".join([str(error), *notes])) from None
        raise


def _reportable_groups(
    description: Description, study: Study, roles: Roles
) -> tuple[Hashable, ...]:
    """Return the groupings that a report may carry: the method's, those asked for, those found."""
    names, tables = list(description.tables.get("groups", ())), description.tables
    patterns = list(map(str, roles.supplementary))
    asked = [x for x in names if any(str(x) == y or fnmatchcase(str(x), y) for y in patterns)]
    tested = clear_groupings(tables["group_tests"]).index if "group_tests" in tables else ()
    return (*(x for x in names if x not in study.groups), *asked, *tied_groups(tables), *tested)


def _spelling_notes(study: Study) -> list[str]:
    """Return notes on categories that look like two spellings of one."""
    sources = study.data, study.y, study.groups
    parts = [x for x in sources if isinstance(x, pd.DataFrame | pd.Series)]
    return [note for part in parts for note in look_alike_notes(pd.DataFrame(part))]


def recommend_count(model: Estimator, study: Study, is_needed: bool) -> Choice | None:
    """Return the advice on a PCA's number of components, if it is needed or cheap."""
    if not isinstance(model, PCA):
        return None
    settings = options_of(model, study.table).settings
    is_cheap = study.table.source.storage == "memory" and is_affordable(study)
    return choose(study, settings) if is_needed or (is_cheap and settings.center) else None


def _add_choice(
    description: Description, choice: Choice, kept: int | None, has_blanks: bool
) -> None:
    """Add the tables and sentences on the number of components. `kept` is None if it was given."""
    description.tables |= {
        "component_rules": choice.table,
        "component_thresholds": choice.eigenvalues,
    }
    description.statistics["recommended_components"] = choice.recommended
    description.notes.append(choice.reason)
    description.findings.insert(0, Detail(choice.reason))
    if kept is None:
        advised = f"{CITATION} recommended {choice.recommended}"
        description.methods += f" The number of components was set beforehand; {advised}."
    else:
        description.methods += f" {count_sentence(choice.recommended, kept)}"
        if kept > choice.recommended:
            description.notes.append(
                f"Keeping {plural(kept, 'component')}, more than the {choice.recommended} "
                "recommended, so that there is a map."
            )
    if has_blanks:
        description.methods += " For parallel analysis, blanks stood at their columns' means."


def _add_preprocessing_words(
    description: Description, model: Estimator, study: Study, earlier: list[Any]
) -> None:
    """Name the steps that were taken, or else any that the numbers call for."""
    if steps := without_conditions(requested_steps(model._schema.steps)):
        description.methods = (
            f"The {plural(model.n_features_in_, 'column')} of the data were first preprocessed: "
            f"{describe_steps(steps)}. {description.methods}"
        )
    if earlier:
        steps_named = "; then ".join(" ".join(repr(step).split()) for step in earlier)
        description.methods = (
            f"The columns came from scikit-learn's {steps_named}. {description.methods}"
        )
    takes_steps = model._method.gets_advice and "preprocess" in model.get_params()
    is_plain = study.data is None and not (model._schema.steps or earlier or study.n_samples)
    if takes_steps and is_plain and (rows := _some_rows(study)).size:
        note = advise_steps(rows, study.table.column_labels, partial(_spell_out_steps, model))
        description.notes += [note] if note else []


def _spell_out_steps(model: Estimator, steps: str, scale: bool) -> str:
    """Return the flags, or the estimator, for the same analysis after these steps."""
    changes = {"preprocess": steps} | ({"scale": scale} if "scale" in model.get_params() else {})
    flags = [Option(x, value).flag for x, value in changes.items() if value is not True]
    changed = " ".join(repr(clone(model).set_params(**changes)).split())
    return by_caller(command=" ".join(flags), python=f"the model kh.{changed}")


def _some_rows(study: Study) -> Array:
    """Return rows by which to judge what the numbers are: none, unless they are in memory."""
    source = study.table.source
    if source.storage == "sparse":
        return Block(source.collect().values[: max(_GLANCE // source.n_columns, 20)]).dense()
    return study.table.dense() if source.storage == "memory" else np.empty(0)


def _add_intervals(description: Description, model: PCA, study: Study, resamples: int) -> None:
    """Add bootstrap intervals for the eigenvalues and loadings."""
    ends = intervals(model, study, resamples, 0.95, Held(model).options.settings.seed)
    description.tables |= {
        "eigenvalue_intervals": ends.eigenvalues,
        "loadings_lower": ends.loadings_lower,
        "loadings_upper": ends.loadings_upper,
    }
    description.methods += (
        f" The 95% confidence intervals are symmetric bootstrap-t intervals (Hall 1988), from "
        f"{resamples:,} resamples."
    )


def build_result(model: Any, study: Study, description: Description) -> Result:
    """Put the notes, findings and Methods paragraph in order, and freeze them with the tables."""
    names = tuple(study.table.column_labels)
    n_rows = study.n_samples or study.n_rows
    size = f"{plural(n_rows, 'row')} and {plural(len(names), 'column')}"
    summary = f"{size} were analysed."
    components = description.tables.get("components")
    if description.held is not None:
        summary += f" {description.held}"
    elif components is not None and (shares := components["proportion"]).notna().all():
        kept = plural(len(shares), "component holds", "components hold")
        summary += f" {kept} {percent(shares.sum())} of the {description.measure}."
    if any(isinstance(line, Headline) for line in description.findings):
        summary = Detail(summary)
    shared = findings(description.tables, axis_names(model), is_rotated(model))
    weighty = [
        Caution(doubt.text)
        for doubt in study.doubts
        if shapes_an_axis(doubt.columns, description.tables)
    ]
    notes = (*study.notes, *(Caution(doubt.text) for doubt in study.doubts), *description.notes)
    done: list[str] = [note for note in notes if isinstance(note, Treatment)]
    if last_step(model)._schema.levels:
        done.insert(0, "Answers in words were scored from 1, in the order of their scale.")
    return Result(
        model=model,
        tables=Named(description.tables),
        statistics=Named(description.statistics),
        notes=tuple(x if isinstance(x, Caution) else str(x) for x in notes),
        findings=(
            summary,
            *weighty,
            *wild_findings(study.wild_cells),
            *description.findings,
            *shared,
            *description.closing,
        ),
        title=description.title,
        methods=" ".join([f"{description.title} was run on {size}.", *done, description.methods]),
        n_rows=n_rows,
        active_columns=names,
    )
