"""Correspondence analysis."""

import operator
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse, special

from karhunen._linalg.routes.decomposition import FitInfo
from karhunen._messages import listing, plural
from karhunen._models.base.checked_rows import output_type
from karhunen._models.base.estimator import Transformer
from karhunen._models.base.method import CONTRIBUTIONS, ROW_MAP, SCREE, Command, Figure, Method
from karhunen._models.pca.pca import PCA, Held
from karhunen._models.recoding import weighted_pca
from karhunen._models.recoding.counts import Margins, margins_of, new_profiles, row_profiles
from karhunen._results.captions import AS_POINTS, DIMENSIONS, Caption
from karhunen._results.description import Description, point_tables
from karhunen._results.drivers import matrix_of
from karhunen._results.supplementary_columns import variable_tables
from karhunen._roles.study import Needs, Roles, Study
from karhunen._roles.totals import COLUMNS_SUMMED, total_rows
from karhunen._sources.arrays import Array, Matrix, reciprocal, result_type
from karhunen._sources.source import Block
from karhunen._statistics.axis_tests import LEVEL
from karhunen._stored import stored
from karhunen._tables.names import by_component
from karhunen._tables.table import as_table

JOINT_MAP = Figure("correspondence_map", "Map of rows and columns", ["row_coordinates"], 2)
DISCONNECTED = 0.999
"""An eigenvalue of one means that the table falls into blocks."""
_FEW_EXPECTED, _FEW_CELLS = 5, 0.2
"""Cochran's rule: the test needs this expected count in all but this share of the cells."""


@stored("CA")
class CA(Transformer):
    """Correspondence analysis: how the rows and columns of a table of counts go together.

    Parameters
    ----------
    n_components : int, float, "auto" or None
        A number of axes, or a share of the inertia to exceed. "auto" is up to five.
        None keeps all.
    random_state : int, generator or None
        Seeds the iterative solver of large tables.

    Attributes
    ----------
    eigenvalues_, explained_variance_ratio_ : arrays of shape (k,)
        The inertia of each axis, and its share of the total.
    total_inertia_, chi_square_ : float
        Pearson's chi-square is the total inertia times the total count.
    column_coordinates_ : array of shape (p, k)
        Principal coordinates, like those that `transform` gives to rows.
    column_masses_ : array of shape (p,)
    n_components_, fit_info_, n_features_in_, feature_names_in_

    Notes
    -----
    `fit` refuses a blank, and puts an empty row or column at the origin with a warning. `analyze`
    sets an empty one aside if the table is dense. The table may also be a sparse matrix, which
    stays sparse, a Dask array or a scan. A row's weight counts as repeats of it.

    A supplementary column with negative values, or with fractions beside whole counts, is placed by
    its correlations with the axes. Each level of a supplementary group lies where the sum of its
    rows would. The test of independence needs all cells to be whole numbers. An analysis lists
    every eigenvalue if there are at most 2,000.

    Examples
    --------
    >>> import karhunen as kh
    >>> ca = kh.CA().fit([[30, 10], [10, 30]])
    >>> ca.eigenvalues_.round(6), round(ca.chi_square_, 6), ca.transform([[3, 1]]).round(6)
    (array([0.25]), 20.0, array([[0.5]]))
    """

    _method = Method(
        command=Command(
            "ca",
            question="Which rows and columns of a table of counts go together?",
            is_common=True,
            flags=["n_components"],
            defaults={"n_components": "auto"},
            prints={
                "eigenvalues": "Inertia",
                "row_coordinates": "Rows (principal coordinates)",
                "column_coordinates": "Columns (principal coordinates)",
                "supplementary_row_coordinates": "Supplementary rows",
                "supplementary_column_coordinates": "Supplementary columns",
            },
        ),
        needs=Needs(cells="counts"),
        tags=("sparse", "positive_only", "float32"),
        axis_names=DIMENSIONS,
        is_nested=True,
        captions={
            **AS_POINTS,
            "chi_square": Caption(
                "Chi-square by axis",
                "Each axis's part of Pearson's statistic.",
                "even",
                is_main=True,
                is_by_axis=True,
            ),
            "column_standard_coordinates": Caption(
                "Standard coordinates of the columns",
                "Scaled to a weighted variance of one on each axis.",
            ),
            "row_masses": Caption(
                "Masses of the rows",
                "Each row's share of the counts and of the inertia.",
                "percent",
            ),
            "row_standard_coordinates": Caption(
                "Standard coordinates of the rows",
                "Scaled to a weighted variance of one on each axis.",
            ),
        },
        figures=(
            JOINT_MAP,
            Figure(
                "correspondence_map",
                "Asymmetric map",
                ["column_standard_coordinates"],
                real_axes=2,
                arguments={"scaling": "rows"},
            ),
            ROW_MAP,
            SCREE,
            CONTRIBUTIONS,
        ),
    )
    eigenvalues_: Array
    total_inertia_: float
    chi_square_: float
    column_coordinates_: Array
    column_masses_: Array
    fit_info_: FitInfo
    explained_variance_ratio_: Array
    _pca: PCA

    def __init__(
        self, n_components: int | float | str | None = None, *, random_state: Any = 0
    ) -> None:
        self.n_components = n_components
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the axes from counts in an array, a frame, a sparse matrix or a scanned file."""
        table, sample_weight = self._training(X, sample_weight)
        margins = margins_of(table, sample_weight)
        masses, dtype = margins.column_masses, result_type(table.source.dtype)
        profiles = row_profiles(table, masses, sample_weight).source
        pca = weighted_pca.fit_axes(
            profiles, reciprocal(masses), self.n_components, margins.rank, self.random_state
        )
        state = weighted_pca.axes_state(pca, dtype)
        state["chi_square_"] = state["total_inertia_"] * margins.total
        state["column_coordinates_"] = _column_coordinates(pca, masses).astype(dtype)
        state["column_masses_"] = masses
        self._adopt(table, state)
        return self

    def transform(self, X: Any) -> Any:
        """Return the principal coordinates of rows, which depend on their profiles alone."""
        table = self._table(X)
        scores = weighted_pca.coordinates(self._pca, new_profiles(table, self.column_masses_))
        dtype = output_type(table, self.eigenvalues_.dtype)
        return table.in_kind(scores.astype(dtype))

    def _study(self, data: Any, roles: Roles) -> Study:
        return super()._study(data, roles).with_blanks_as_zeros("read as a count of 0")

    def _describe(self, study: Study) -> Description:
        pca, names = self._pca, study.table.column_labels
        margins = margins_of(study.table, study.weights, warns=False)
        masses, total = margins.column_masses, self.total_inertia_
        profiles = row_profiles(study.table, masses, study.weights)
        spectrum = weighted_pca.listed_eigenvalues(pca, profiles.source, margins.rank)
        to_standard = reciprocal(np.sqrt(weighted_pca.kept_eigenvalues(pca)))
        columns = _column_coordinates(pca, masses)
        column_distances = (Held(pca).decomposition.spread * reciprocal(masses)) ** 2
        tables = {
            **weighted_pca.spectrum_tables(spectrum, total, self.n_components_),
            **weighted_pca.row_tables(pca, profiles, study.index, margins.row_masses),
            **point_tables("column", names, columns, column_distances, masses),
            "column_standard_coordinates": by_component(columns * to_standard, names),
        }
        tables["row_standard_coordinates"] = standard = tables["row_coordinates"] * to_standard
        row_distances = weighted_pca.squared_distances(pca, profiles.source)
        for kind, index, shares, distances in (
            ("row", study.index, margins.row_masses, row_distances),
            ("column", names, masses, column_distances),
        ):
            inertia = {"mass": shares, "inertia": shares * distances / (total or np.inf)}
            tables[f"{kind}_masses"] = pd.DataFrame(inertia, index)
        if (extra := study.extra_rows) is not None:
            tables |= weighted_pca.row_tables(pca, new_profiles(extra, masses), extra.index, None)

        def centre_distances(averages: Matrix) -> Array:
            centres = averages @ profiles.source.collect().values
            return weighted_pca.squared_distances(pca, as_table(centres).source)

        description = Description(
            title="Correspondence analysis",
            methods="Row and column profiles were compared in the chi-square metric, and both "
            "are given in principal coordinates (Greenacre 1984).",
            tables=tables,
            statistics={"total_inertia": total},
            measure="inertia",
            masses=margins.row_masses,
            centre_distances=centre_distances,
        )
        is_whole = not study.table.source.reduce(_has_fractions, operator.or_)
        _add_chi_square(description, study, margins, is_whole)
        _add_columns(description, study, standard.to_numpy(), margins.row_masses, is_whole)
        description.notes += _totals_notes(study)
        if spectrum[0] > DISCONNECTED:
            description.notes.append(
                "The table falls into blocks of rows that share (next to) no columns, and Dim 1 "
                "only tells the blocks apart. Analyse each block by itself."
            )
        return description


def _column_coordinates(pca: PCA, masses: Array) -> Array:
    return np.asarray(weighted_pca.loadings(pca) * np.sqrt(reciprocal(masses))[:, None])


def _totals_notes(study: Study) -> list[str]:
    """Name any total that no rule has set aside, as in an array."""
    if study.table.source.storage not in ("memory", "sparse"):
        return []
    counts, notes = matrix_of(study.table), []
    columns = study.table.column_labels
    for kind, cells, names in (("row", counts, study.index), ("column", counts.T, columns)):
        sums = cells.sum(axis=1)  # To have half of all the counts is as telling as a label.
        likely = np.flatnonzero(np.isclose(2 * sums, sums.sum(), 1e-9)).tolist()
        if totals := total_rows(list(Block(cells[:, :COLUMNS_SUMMED]).dense().T), likely):
            notes.append(
                f"The {kind} {listing(names[totals])} is the sum of the others, and distorts the "
                "axes. Leave it out."
            )
    return notes


def _has_fractions(block: Block) -> bool:
    cells = block.values.data if sparse.issparse(block.values) else block.dense()
    return cells.dtype.kind == "f" and bool(np.any(cells != np.floor(cells)))


def _add_chi_square(
    description: Description, study: Study, margins: Margins, is_whole: bool
) -> None:
    spectrum, inertia = description.tables["eigenvalues"], description.statistics["total_inertia"]
    split = spectrum.rename(columns={"eigenvalue": "chi_square"})
    split["chi_square"] *= margins.total
    chi_square = inertia * margins.total
    strength = float(np.sqrt(inertia / margins.rank))
    description.tables["chi_square"] = split
    description.statistics |= {"chi_square": chi_square, "cramers_v": strength}
    if not is_whole:
        description.notes.append("Some cells are not whole counts, so independence was not tested.")
        return
    used, columns = margins.rows > 0, np.sort(margins.column_masses[margins.columns > 0])
    repeats = np.ones(used.sum()) if study.weights is None else study.weights[used]
    freedom = (max(float(repeats.sum()), len(repeats)) - 1) * (len(columns) - 1)
    p_value = float(special.chdtrc(freedom, chi_square))
    description.statistics |= {"df": freedom, "p_value": p_value}
    description.methods += " Independence was tested by Pearson's chi-square."
    chance = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
    degrees = plural(round(freedom), "degree")
    test = f"chi-square {chi_square:,.1f} on {degrees} of freedom, {chance}"
    description.findings.append(
        f"Rows and columns are associated ({test}; Cramér's V {strength:.2f})."
        if p_value < LEVEL
        else f"Rows and columns could be independent ({test}), so the axes may show only noise."
    )
    few = np.searchsorted(columns, _FEW_EXPECTED * repeats / margins.rows[used]) / len(columns)
    if (share := np.average(few, weights=repeats)) > _FEW_CELLS:
        description.notes.append(
            f"In {share:.0%} of the cells the expected count is under {_FEW_EXPECTED}, so the "
            "p-value of the chi-square is only a rough guide."
        )


def _add_columns(
    description: Description, study: Study, standard: Array, masses: Array, is_whole: bool
) -> None:
    """Place supplementary counts by their profiles, and other numbers by their correlations."""
    numbers = study.extra_numbers
    if not numbers.shape[1]:
        return
    cells = numbers.fillna(0).to_numpy()
    is_count = ((cells >= 0) & (cells < np.inf)).all(axis=0) & cells.any(axis=0)
    if is_whole:
        is_count &= (cells == np.floor(cells)).all(axis=0)
    parts = []
    if is_count.any():
        counts = cells[:, is_count].T * study.masses * (masses > 0)
        profiles = counts * reciprocal(counts.sum(axis=1))[:, None]
        distances, names = (profiles - masses) ** 2 @ reciprocal(masses), numbers.columns[is_count]
        parts.append(point_tables("supplementary_column", names, profiles @ standard, distances))
        description.notes.append(f"Placed as further columns of counts: {listing(names)}.")
    if not is_count.all():
        measured = numbers.loc[:, ~is_count]
        parts.append(variable_tables(standard, measured, masses, study.sample_size, None))
        note = f"Not counts, and so placed by correlation with the axes: {listing(measured)}."
        description.notes.append(note)
    for name in parts[-1]:
        description.tables[name] = pd.concat([part[name] for part in parts if name in part])
