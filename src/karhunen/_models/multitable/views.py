"""The tables and words of an analysis in which each group of columns has its view of the rows."""

from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from karhunen._models.multitable.grouped import Grouped
from karhunen._models.pca.blanks import estimate_blanks
from karhunen._models.pca.held import Held
from karhunen._models.pca.spectrum import whole_spectrum
from karhunen._results.agreement import PARTIAL_AXES, agreement_findings, partial_tables
from karhunen._results.cells import Cells
from karhunen._results.clouds import by_component, cloud, variance_table
from karhunen._results.description import Description
from karhunen._results.supplementary import category_tables, correlation_p_values
from karhunen._roles.study import Study, Treatment
from karhunen._sources.arrays import Array, Matrix, reciprocal
from karhunen._sources.memory import reserve
from karhunen._sources.source import Block
from karhunen._tables.names import listing, plural
from karhunen._tables.preprocessing.steps import in_words, parsed
from karhunen._tables.table import Table

_TILE_CELLS = 2**20


def describe(model: Grouped, study: Study, title: str, methods: str) -> Description:
    fitted, k, masses = Held(model._pca).decomposition, model.n_components_, study.masses
    table, groups = model._recoded(study.data), model.rv_.index
    if steps := parsed(model.preprocess):
        methods = f"The numbers of each group were first preprocessed: {in_words(steps)}. {methods}"
    whole = whole_spectrum(
        table.weighted(study.weights).source, Held(model._pca).options.settings, fitted
    )
    listed = ~whole.is_null
    scores = np.asarray(model._scores(table), float)
    eigenvalues, axes = fitted.deviations[:k] ** 2, fitted.axes[:k].T
    standard = scores * masses[:, None] / np.sqrt(eigenvalues)
    correlations = _correlations(model, table, standard)
    members = sparse.csr_array(model._owners == np.arange(len(groups))[:, None]).astype(float)
    own = model._inertias * model._units[model._owners]
    gain = own * reciprocal(fitted.spread) * model._votes.sum()
    slopes = (correlations * gain[:, None] / np.sqrt(eigenvalues))[:, :PARTIAL_AXES]
    reach, partial = _placed(model, table, slopes)
    summary = {
        "columns": [len(columns) for columns in model.groups_.values()],
        "first_eigenvalue": model._firsts,
    }
    tables = {
        "eigenvalues": variance_table(whole.deviations[listed] ** 2, whole.shares[listed]),
        "components": variance_table(eigenvalues, fitted.shares[:k]),
        "rv": model.rv_.copy(),
        "group_summary": pd.DataFrame(summary, groups),
        "group_coordinates": by_component(members @ (correlations**2 * own[:, None]), groups),
        "group_contributions": by_component(members @ axes**2, groups),
        **_column_tables(model, study, correlations, axes),
        **cloud("row", study.index, scores, reach, masses),
        **partial_tables(partial, study.index, groups, model._votes, masses),
    }
    if study.extra_data is not None:
        extra, index = model._recoded(study.extra_data), study.extra_data.index
        reach, partial = _placed(model, extra, slopes)
        tables |= cloud("supplementary_row", index, model._scores(extra), reach, None)
        views = partial_tables(partial, index, groups, model._votes, None)
        tables |= {f"supplementary_{name}": each for name, each in views.items()}
    if placed := _extra_groups(model, study, standard):
        tables["supplementary_group_coordinates"] = by_component(
            np.array(list(placed.values())), list(placed)
        )

    def centre_distances(averages: Matrix) -> Array:
        centres = averages @ table.source.collect().values
        centres = centres.toarray() if sparse.issparse(centres) else centres
        return np.asarray(np.sum(((centres - fitted.moments.centre.value) * fitted.gain) ** 2, 1))

    if (mixed := model._mixed) is not None:
        words = pd.concat([mixed.groups(study.data), study.groups], axis=1)
        tables |= category_tables(
            scores, words.astype("category"), masses, study.sample_size, centre_distances
        )
        is_active = tables["category_members"]["variable"].isin(mixed.coding.columns)
        tables["category_members"]["role"] = np.where(is_active, "active", "supplementary")
    scaled = model._scaled(groups)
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
    found = Description(title, methods, tables, notes=notes, centre_distances=centre_distances)
    found.cells = Cells(
        replace(table, columns=list(mixed.names if mixed else study.table.column_labels)),
        None if study.extra_data is None else extra,
        fitted.gain,
        masses,
        units=mixed.units if mixed else None,
    )
    found.findings += agreement_findings(tables, "groups")
    return found


def _centred_tiles(model: Grouped, table: Table) -> Iterator[tuple[slice, Array]]:
    block, centre = table.source.collect(), Held(model._pca).decomposition.moments.centre
    step = max(_TILE_CELLS // len(centre.origin), 1)
    for start in range(0, block.values.shape[0], step):
        rows = slice(start, start + step)
        yield rows, Block(block.values[rows]).dense() - centre.origin - centre.offset


def _correlations(model: Grouped, table: Table, standard: Array) -> Array:
    """`standard` holds the standardised scores, times the masses.

    They come from the rows and not from the axes, which say nothing of a group of weight zero.
    """
    covariances = sum(tile.T @ standard[rows] for rows, tile in _centred_tiles(model, table))
    return np.asarray(covariances * reciprocal(Held(model._pca).decomposition.spread)[:, None])


def _placed(model: Grouped, table: Table, slopes: Array) -> tuple[Array, Array]:
    """Return the rows' squared distances from the centre, and their partial points by group."""
    n, count, gain = (
        table.source.count_rows(),
        len(model._votes),
        Held(model._pca).decomposition.gain,
    )
    reserve(4 * 8 * n * count * slopes.shape[1], "The partial points", "Ask for fewer components.")
    reach, partial = np.empty(n), np.empty((n, count, slopes.shape[1]))
    members = [np.flatnonzero(model._owners == group) for group in range(count)]
    for rows, tile in _centred_tiles(model, table):
        reach[rows] = np.sum((tile * gain) ** 2, axis=1)
        for group, own in enumerate(members):
            partial[rows, group] = tile[:, own] @ slopes[own]
    return reach, partial


def _extra_groups(model: Grouped, study: Study, standard: Array) -> dict[Hashable, Array]:
    """Place each supplementary group, divided by its own size, as if it were active."""
    columns, placed = pd.concat([study.extra_numbers, study.groups], axis=1), {}
    for name, own, is_scaled in model._extra_groups:
        frame = estimate_blanks([columns[own]], None)[0][0]
        frame = frame.loc[:, frame.nunique() > 1]
        if frame.shape[1] and np.isfinite(frame.select_dtypes("number")).all(axis=None):
            alone = type(model)(1, groups={name: list(frame)}, scale=is_scaled)
            alone.fit(frame, sample_weight=study.weights)
            squares = _correlations(alone, alone._recoded(frame), standard) ** 2
            placed[name] = alone._inertias @ squares / model._sizes(alone._firsts, alone._norms)
    return placed


def _column_tables(
    model: Grouped, study: Study, correlations: Array, axes: Array
) -> dict[str, pd.DataFrame]:
    """A level counts as a column, and has the loading of its indicator."""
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
        np.add.at(
            links, mixed.owners, correlations**2 * np.r_[[1] * count, 1 - mixed.shares][:, None]
        )
        tables["links"] = by_component(links, mixed.variables)
        tables["category_contributions"] = tables["column_contributions"][count:]
    return tables
