"""What MFA and STATIS share: a PCA in which each group of columns has one weight."""

from abc import abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from karhunen._messages import listing, plural
from karhunen._models.base import parameters as check
from karhunen._models.base.checked_rows import check_real, check_rows, refusing_blanks
from karhunen._models.base.estimator import LinearMap, Transformer
from karhunen._models.base.method import (
    CATEGORY_MAPS,
    GENERAL,
    ROW_MAP,
    Command,
    Method,
)
from karhunen._models.base.parameters import axis_count, is_share
from karhunen._models.multitable import grouping, likeness
from karhunen._models.multitable.paired_tables import in_memory
from karhunen._models.pca.component_count import whole_spectrum
from karhunen._models.pca.pca import PCA, Held
from karhunen._models.pca.prior_imputation import estimate_blanks
from karhunen._models.recoding.mixed import MixedCoding
from karhunen._results.agreement import PARTIAL_AXES, agreement_findings, partial_tables
from karhunen._results.captions import DIMENSIONS
from karhunen._results.description import Cells, Description, point_tables, variance_table
from karhunen._results.supplementary_columns import category_tables, correlation_p_values
from karhunen._roles.study import Blanks, Needs, Roles, Study, Treatment
from karhunen._sources.arrays import Array, Matrix, reciprocal, result_type
from karhunen._sources.device import on_host
from karhunen._sources.memory import reserve
from karhunen._sources.source import Block, check_some_weight, checked_weights
from karhunen._tables.frames import as_pandas
from karhunen._tables.kinds import kind_of
from karhunen._tables.names import as_names, by_component, positions
from karhunen._tables.preprocessing.recipe import reads_rows, weights_before
from karhunen._tables.preprocessing.steps import Steps, describe_steps, parse_steps
from karhunen._tables.table import Table, as_frame, as_table, labels_of, labels_only
from karhunen.errors import DataError

GROUPS_COMMAND = Command(
    "",
    flags=["n_components", "scale"],
    defaults={"n_components": "auto"},
    prints={
        "group_summary": "Groups",
        "rv": "RV coefficients",
        "group_contributions": "Contributions of the groups",
    },
    reads="groups",
)
_TILE_CELLS = 2**20


class Grouped(Transformer):
    """The base of MFA and STATIS. Each supplies the weights of the groups."""

    _method = Method(
        needs=Needs(cells="mixed"),
        tags=("sparse", "float32"),
        axis_names=DIMENSIONS,
        is_nested=True,
        captions=likeness.GROUP_CAPTIONS,
        figures=(ROW_MAP, *likeness.GROUP_MAPS, *CATEGORY_MAPS, *GENERAL),
    )
    groups_: grouping.Groups
    eigenvalues_: Array
    explained_variance_ratio_: Array
    rv_: pd.DataFrame
    components_: Array
    _pca: PCA
    _mixed: MixedCoding | None
    """None where all columns are numbers, which are then read where they lie."""
    _owners: Array
    """The group of each column of the recoded table."""
    _inertias: Array
    """The variance that each has within its own group."""
    _units: Array
    _votes: Array
    """A group weighs its unit times its vote, and a row is its partial points' mean by vote."""
    _firsts: Array
    _norms: Array
    _extra_groups: list[tuple[Hashable, list[Hashable], bool]]
    """For `analyze`: each supplementary group, its columns, and whether it is standardised."""
    _used: list[Hashable]
    """The columns that are in a group."""
    _group_steps: dict[Hashable, Steps] | None = None

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        groups: Any = None,
        scale: Any = True,
        preprocess: Sequence[str] | None = None,
    ) -> None:
        self.n_components = n_components
        self.groups = groups
        self.scale = scale
        self.preprocess = preprocess

    def _asked_steps(self) -> Steps:
        """Return no steps for the whole table, as each group is preprocessed by itself."""
        return ()

    @abstractmethod
    def _sizes(self, firsts: Array, norms: Array) -> Array:
        """Return what groups are divided by, given their first eigenvalues and their norms."""

    @abstractmethod
    def _balance(self, products: Array, names: pd.Index) -> dict[str, Any]:
        """Return `_votes` and the method's own attributes, given the divided groups' products."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the axes from one table, or from a mapping, list or stack of the groups' tables."""
        X, named_groups = grouping.as_one_table(X, self.groups)
        frame = as_pandas(X)
        steps = parse_steps(self.preprocess)
        frame = in_memory(X) if steps and frame is None else frame
        rows = X if frame is None else labels_of(frame)
        whole, sample_weight = self._training(rows, sample_weight)
        groups = grouping.resolve_groups(named_groups, list(whole.column_labels))
        group_of = {name: place for place, names in enumerate(groups.values()) for name in names}
        used = [name for name in whole.column_labels if name in group_of]
        n = whole.source.count_rows()
        check_rows(n)
        weights = None if sample_weight is None else checked_weights(sample_weight, n)
        check_some_weight(weights)
        group_steps = None
        if steps:
            group_steps = grouping.fit_group_steps(frame, groups, steps, weights)
            frame = grouping.apply_group_steps(frame, groups, group_steps)
        mixed, names = None, used
        if frame is not None and any(kind_of(frame[name]) in ("text", "flag") for name in used):
            with refusing_blanks(whole):
                mixed, matrix = MixedCoding.learn(as_frame(frame, used), weights)
            table = replace(as_table(matrix), index=frame.index)
            names = [mixed.variables[place] for place in mixed.owners]
        else:
            table = _grouped_numbers(whole if frame is None else as_table(frame, used), used)
        owners = np.array([group_of[name] for name in names])
        index = pd.Index(list(groups), tupleize_cols=False)
        state = self._solve(table, weights, mixed, owners, index)
        state |= {"_group_steps": group_steps, "groups_": groups, "_mixed": mixed, "_used": used}
        if frame is not None:
            whole = replace(labels_only(frame.index, used), conventions=whole.conventions)
        self._adopt(whole, state)
        return self

    def _solve(
        self,
        table: Table,
        weights: Array | None,
        mixed: MixedCoding | None,
        owners: Array,
        names: pd.Index,
    ) -> dict[str, Any]:
        source = table.weighted(weights).source
        with refusing_blanks(table):
            moments = likeness.moments_for(source, len(names))
        spread = moments.true_norms / np.sqrt(moments.weight)
        inertias = _inertias(spread, self._are_scaled(names)[owners], mixed, owners)
        totals = np.bincount(owners, inertias)
        if len(flat := names[np.bincount(owners, spread > 0) == 0]):
            raise DataError(f"No column varies from row to row in {listing(flat)}. Leave it out.")
        if len(extreme := names[~((totals > 1e-140) & (totals < 1e140))]):
            raise DataError(
                f"The numbers in {listing(extreme)} are too large or too small to square. "
                "Rescale or standardise."
            )
        products, firsts = likeness.inner_products(source, moments, inertias, owners)
        norms = np.sqrt(np.diag(products))
        units = 1 / self._sizes(firsts, norms)
        state = {"_units": units} | self._balance(products * units * units[:, None], names)
        column_weights = inertias * (state["_units"] * state["_votes"])[owners]
        tied = 0 if mixed is None else len(mixed.coding.columns)
        rank = max(min(moments.n_weighted - 1, len(owners) - tied), 1)
        wanted = self.n_components
        count = wanted if is_share(wanted) else axis_count(wanted, rank)
        pca = PCA(count, scale=True, ddof=0, column_weights=column_weights)
        fitted = Held(pca.fit(table, sample_weight=weights)).decomposition
        values = fitted.deviations[~fitted.is_null] ** 2
        k = len(values) if is_share(wanted) else axis_count(wanted, len(values))
        dtype = result_type(table.source.dtype) if mixed is None else np.dtype(float)
        return state | {
            "components_": fitted.axes[:k].astype(dtype),
            "eigenvalues_": values[:k].astype(dtype),
            "explained_variance_ratio_": fitted.shares[:k].astype(dtype),
            "rv_": pd.DataFrame(likeness.rv_coefficients(products), names, names),
            "n_components_": k,
            "_pca": pca,
            "_owners": owners,
            "_inertias": inertias,
            "_firsts": firsts,
            "_norms": norms,
        }

    def _are_scaled(self, names: Any) -> Array:
        """Return which groups are standardised."""
        if not isinstance(self.scale, Iterable):
            return np.full(len(names), check.flag("scale", self.scale))
        return np.isin(np.arange(len(names)), positions(as_names(self.scale), list(names), "group"))

    def transform(self, X: Any) -> Any:
        """Return the scores of rows, given as to `fit`."""
        return self._scores(self._recode(X))

    def _scores(self, table: Table) -> Any:
        with refusing_blanks(table):
            return Held(self._pca).scores(table)[:, : self.n_components_]

    def _linear_map(self) -> LinearMap | None:
        group_steps = self._group_steps or {}
        if self._mixed or not all(x.rule.is_linear for x in chain(*group_steps.values())):
            return None
        weights, offset = Held(self._pca).linear_map()
        names = list(self._schema.columns or range(self.n_features_in_))
        matrix = np.zeros((len(names), self.n_components_))
        matrix[positions(self._used, names, "column")] = weights[:, : self.n_components_]
        for name, steps in group_steps.items():
            places = positions(self.groups_[name], names, "column")
            matrix[places] = weights_before(steps, matrix[places], len(places))
        return matrix, offset[: self.n_components_]

    def _recode(self, X: Any) -> Table:
        self._check_fitted()
        if (tables := grouping.named_tables(X)) is not None:
            if not isinstance(X, dict) and len(tables) == len(self.groups_):
                tables = dict(zip(self.groups_, tables.values(), strict=True))
            X = grouping.join_tables(tables, self._schema.label_column, self._used)[0]
        if self._mixed is None and not self._group_steps:
            return _grouped_numbers(self._table(X), self._used)
        frame = self._frame(in_memory(X) if self._group_steps and as_pandas(X) is None else X)
        if self._group_steps:
            frame = grouping.apply_group_steps(frame, self.groups_, self._group_steps)
        if self._mixed is None:
            return _grouped_numbers(as_table(frame), self._used)
        with refusing_blanks(labels_only(frame.index, self._used)):
            return replace(as_table(self._mixed.matrix(frame)), index=frame.index)

    def _apply(self, X: Any) -> pd.DataFrame:
        scores = on_host(self._scores(table := self._recode(X)))
        return by_component(scores, table.row_labels(len(scores)))

    def _study(self, data: Any, roles: Roles) -> Study:
        roles = replace(roles, keeps_constants=reads_rows(parse_steps(self.preprocess)))
        study, groups = grouping.grouped_study(data, self.groups, roles)
        scaled = dict(zip(groups, self._are_scaled(list(groups)).tolist(), strict=True))
        self.groups = grouping.restrict_groups(groups, study.data.columns)
        if isinstance(self.scale, Iterable):
            self.scale = [name for name in self.groups if scaled[name]]
        extra_groups = grouping.restrict_groups(groups, [*study.extra_numbers, *study.groups])
        passive = [name for name in extra_groups if name not in self.groups]
        self._extra_groups = [(name, extra_groups[name], scaled[name]) for name in passive]
        (data, extra), pca, notes = estimate_blanks([study.data, study.extra_data], study.weights)
        blanks = Blanks.of(study.data, study.extra_data) if notes else None
        study = replace(study, data=data, extra_data=extra, estimated=blanks, blank_estimator=pca)
        return study.noted(*notes)


def _grouped_numbers(table: Table, used: list[Hashable]) -> Table:
    """Return the columns that are in a group, if an array has others."""
    check_real(table)
    if table.source.n_columns == len(used):
        return table
    chosen = positions(used, list(table.column_labels), "column")
    return replace(table, source=table.source.select(chosen), columns=used)


def _inertias(spread: Array, is_scaled: Array, mixed: MixedCoding | None, owners: Array) -> Array:
    """Return each column's variance in its group's own PCA, MCA or FAMD."""
    deviations = spread if mixed is None else mixed.deviations
    count = len(deviations)
    with np.errstate(over="ignore", under="ignore"):
        numbers = np.where(is_scaled[:count], deviations > 0, deviations**2)
    if mixed is None:
        return numbers
    # A level's indicator has variance p(1 - p) and weight 1 / p. MCA also averages its questions.
    questions = np.bincount(owners[count:], mixed.shares, owners.max() + 1)
    questions[owners[:count]] = 1
    levels = (1 - mixed.shares) * (spread[count:] > 0) / questions[owners[count:]]
    return np.concatenate([numbers, levels])


def describe_groups(model: Grouped, study: Study, title: str, methods: str) -> Description:
    held, k, masses = Held(model._pca), model.n_components_, study.masses
    fitted, groups = held.decomposition, model.rv_.index
    table = model._recode(study.data)
    if steps := parse_steps(model.preprocess):
        methods = (
            f"The numbers of each group were first preprocessed: {describe_steps(steps)}. {methods}"
        )
    whole = whole_spectrum(table.weighted(study.weights).source, held.options.settings, fitted)
    listed = ~whole.is_null
    scores = np.asarray(model._scores(table), float)
    eigenvalues, axes = fitted.deviations[:k] ** 2, fitted.axes[:k].T
    standard = scores * masses[:, None] / np.sqrt(eigenvalues)
    correlations = _correlations(model, table, standard)
    members = sparse.csr_array(model._owners == np.arange(len(groups))[:, None]).astype(float)
    inertias = model._inertias * model._units[model._owners]
    gain = inertias * reciprocal(fitted.spread) * model._votes.sum()
    slopes = (correlations * gain[:, None] / np.sqrt(eigenvalues))[:, :PARTIAL_AXES]
    reach, partial = _place_rows(model, table, slopes)
    sizes = [len(columns) for columns in model.groups_.values()]
    summary = {"columns": sizes, "first_eigenvalue": model._firsts}
    tables = {
        "eigenvalues": variance_table(whole.deviations[listed] ** 2, whole.shares[listed]),
        "components": variance_table(eigenvalues, fitted.shares[:k]),
        "rv": model.rv_.copy(),
        "group_summary": pd.DataFrame(summary, groups),
        "group_coordinates": by_component(members @ (correlations**2 * inertias[:, None]), groups),
        "group_contributions": by_component(members @ axes**2, groups),
        **_column_tables(model, study, correlations, axes),
        **point_tables("row", study.index, scores, reach, masses),
        **partial_tables(partial, study.index, groups, model._votes, masses),
    }
    if study.extra_data is not None:
        extra, index = model._recode(study.extra_data), study.extra_data.index
        reach, partial = _place_rows(model, extra, slopes)
        tables |= point_tables("supplementary_row", index, model._scores(extra), reach)
        views = partial_tables(partial, index, groups, model._votes, None)
        tables |= {f"supplementary_{name}": each for name, each in views.items()}
    if placed := _place_extra_groups(model, study, standard):
        coordinates = np.array(list(placed.values()))
        tables["supplementary_group_coordinates"] = by_component(coordinates, list(placed))

    def centre_distances(averages: Matrix) -> Array:
        centres = averages @ table.source.collect().values
        centres = centres.toarray() if sparse.issparse(centres) else centres
        return np.asarray(np.sum(((centres - fitted.moments.centre.value) * fitted.gain) ** 2, 1))

    if (mixed := model._mixed) is not None:
        words = pd.concat([mixed.groups(study.data), study.groups], axis=1).astype("category")
        tables |= category_tables(scores, words, masses, study.sample_size, centre_distances)
        is_active = tables["category_members"]["variable"].isin(mixed.coding.columns)
        tables["category_members"]["role"] = np.where(is_active, "active", "supplementary")
    scaled = model._are_scaled(groups)
    how = "standardised" if scaled.all() else "centred, and not standardised"
    if scaled.any() and not scaled.all():
        how = f"standardised in {listing(groups[scaled])}, and only centred in the other groups"
    notes = [f"Numeric columns were {how}."] if mixed is None or mixed.numbers else []
    methods = (
        f"The columns formed {plural(len(groups), 'group')}: {listing(groups, 20)}. "
        f"{' '.join([*notes, 'Variances divide by n.', methods])}"
    )
    if mixed is not None:
        notes.append(f"Taken as categories: {listing(mixed.coding.columns)}.")
        if mixed.is_blank.any():
            notes.append(Treatment("Blank categories were given a level of their own."))
    description = Description(title, methods, tables, notes=notes)
    description.centre_distances = centre_distances
    description.cells = Cells(
        replace(table, columns=list(mixed.names if mixed else study.table.column_labels)),
        None if study.extra_data is None else extra,
        fitted.gain,
        masses,
        units=mixed.units if mixed else None,
    )
    description.findings += agreement_findings(tables, "groups")
    return description


def _centred_tiles(model: Grouped, table: Table) -> Iterator[tuple[slice, Array]]:
    block, centre = table.source.collect(), Held(model._pca).decomposition.moments.centre
    step = max(_TILE_CELLS // len(centre.origin), 1)
    for start in range(0, block.values.shape[0], step):
        rows = slice(start, start + step)
        yield rows, Block(block.values[rows]).dense() - centre.origin - centre.offset


def _correlations(model: Grouped, table: Table, standard: Array) -> Array:
    """Return each recoded column's correlations with the axes.

    `standard` holds the standardised scores, times the masses. The rows are used and not the axes,
    which say nothing of a group of weight zero.
    """
    covariances = sum(tile.T @ standard[rows] for rows, tile in _centred_tiles(model, table))
    return np.asarray(covariances * reciprocal(Held(model._pca).decomposition.spread)[:, None])


def _place_rows(model: Grouped, table: Table, slopes: Array) -> tuple[Array, Array]:
    """Return the rows' squared distances from the centre, and their partial points by group."""
    n, count = table.source.count_rows(), len(model._votes)
    gain = Held(model._pca).decomposition.gain
    reserve(4 * 8 * n * count * slopes.shape[1], "The partial points", "Ask for fewer components.")
    reach, partial = np.empty(n), np.empty((n, count, slopes.shape[1]))
    members = [np.flatnonzero(model._owners == group) for group in range(count)]
    for rows, tile in _centred_tiles(model, table):
        reach[rows] = np.sum((tile * gain) ** 2, axis=1)
        for group, columns in enumerate(members):
            partial[rows, group] = tile[:, columns] @ slopes[columns]
    return reach, partial


def _place_extra_groups(model: Grouped, study: Study, standard: Array) -> dict[Hashable, Array]:
    """Place each supplementary group, divided by its own size, as if it were active."""
    columns = pd.concat([study.extra_numbers, study.groups], axis=1)
    placed = {}
    for name, names, is_scaled in model._extra_groups:
        frame = estimate_blanks([columns[names]], None)[0][0]
        frame = frame.loc[:, frame.nunique() > 1]
        if frame.shape[1] and np.isfinite(frame.select_dtypes("number")).all(axis=None):
            alone = type(model)(1, groups={name: list(frame)}, scale=is_scaled)
            alone.fit(frame, sample_weight=study.weights)
            squares = _correlations(alone, alone._recode(frame), standard) ** 2
            placed[name] = alone._inertias @ squares / model._sizes(alone._firsts, alone._norms)
    return placed


def _column_tables(
    model: Grouped, study: Study, correlations: Array, axes: Array
) -> dict[str, pd.DataFrame]:
    """Return the columns' tables. A level counts as a column, with its indicator's loading."""
    mixed = model._mixed
    names = pd.Index(model._used if mixed is None else mixed.names, tupleize_cols=False)
    loadings = correlations * np.sqrt(model._inertias[:, None])
    parts = {"coordinates": loadings, "cos2": correlations**2, "contributions": axes**2}
    tables = {f"column_{name}": by_component(part, names) for name, part in parts.items()}
    if count := len(names if mixed is None else mixed.numbers):
        p_values = correlation_p_values(correlations[:count], study.sample_size)
        tables["column_correlations"] = by_component(correlations[:count], names[:count])
        tables["column_p_value"] = by_component(p_values, names[:count])
    if mixed is not None:
        # The squared correlation of a number, and the correlation ratio of a question.
        links = np.zeros((len(mixed.variables), axes.shape[1]))
        variances = np.r_[[1] * count, 1 - mixed.shares]
        np.add.at(links, mixed.owners, correlations**2 * variances[:, None])
        tables["links"] = by_component(links, mixed.variables)
        tables["category_contributions"] = tables["column_contributions"][count:]
    return tables
