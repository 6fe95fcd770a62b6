"""Multiple correspondence analysis."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from karhunen._messages import listing, parameter, percent
from karhunen._models.base import method
from karhunen._models.base import parameters as check
from karhunen._models.base.parameters import is_share
from karhunen._models.categorical.ca import JOINT_MAP
from karhunen._models.categorical.coded import Coded, coded_tables, describe_coded, source_of
from karhunen._models.pca.pca import Held
from karhunen._models.recoding import weighted_pca
from karhunen._models.recoding.mixed import MixedCoding
from karhunen._results.captions import Caption
from karhunen._results.description import Description
from karhunen._roles.study import Needs, Study
from karhunen._sources.arrays import Array, Matrix, reciprocal
from karhunen._stored import stored
from karhunen._tables.names import component_names
from karhunen._tables.table import labels_of
from karhunen.errors import ParameterError

_CORRECTIONS = {"benzecri": "Benzécri's (1979) method", "greenacre": "Greenacre's (1993) method"}


@stored("MCA")
class MCA(Coded):
    """Multiple correspondence analysis: which categories of several variables go together.

    Parameters
    ----------
    n_components : int, float, "auto" or None
        A number of axes, or a share of the inertia to exceed. "auto" is up to five.
        None keeps all.
    correction : None, "benzecri" or "greenacre"
        Correct the eigenvalues and their shares for the inertia that coding alone creates.
        The coordinates stay as they are.
    missing : "level" or "skip"
        Blanks are a category of their own, or do not shape the axes (specific MCA).
    min_frequency : int, float or None
        Categories with fewer rows, or a smaller share of them, do not shape the axes.
    random_state : int, generator or None
        Seeds the iterative solver of tables with very many categories.

    Attributes
    ----------
    eigenvalues_, explained_variance_ratio_ : arrays of shape (k,)
        After any correction.
    total_inertia_ : float
        Of the indicator matrix.
    n_components_, fit_info_, n_features_in_, feature_names_in_

    Notes
    -----
    With Q variables, a correction turns an eigenvalue λ above 1/Q into (Q/(Q-1) (λ - 1/Q))², and
    the others into 0. "benzecri" gives shares of their sum, and "greenacre" of the Burt matrix's
    off-diagonal inertia.

    `fit` takes every column as categories, with `1`, `1.0` and `"1"` as one level. Blanks are the
    level `variable=(missing)`. The rows of a passive category still count in the other variables. A
    level that the fit never saw gets a warning, and its row is placed by the other columns. A
    column of identifiers is refused, and a column may have 10,000 levels at most. The table must be
    in memory, and a row's weight counts as repeats of it.

    In an analysis, `result.categories` covers active, passive and supplementary categories, and its
    `members` has each one's `count` and `role`. `result.columns` has the active ones alone, and
    `variable_contributions` sums their contributions by variable.

    Examples
    --------
    >>> import karhunen as kh
    >>> answers = [["yes", "tea"], ["yes", "tea"], ["no", "tea"], ["no", "coffee"]]
    >>> kh.MCA().fit(answers).eigenvalues_.round(4)
    array([0.7887, 0.2113])
    """

    _method = Coded._method.extended(
        command=method.Command(
            "mca",
            question="Which categories go together?",
            is_common=True,
            flags=[
                "n_components",
                "correction",
                "missing",
                method.Flag("min_frequency", reads="frequency"),
            ],
            defaults={"n_components": "auto"},
            prints={
                "eigenvalues": "Inertia",
                "eta2": "Share of each axis that each variable explains (eta squared)",
                "category_coordinates": "Categories (principal coordinates)",
            },
        ),
        needs=Needs(cells="categories"),
        tags=("categorical", "string", "allow_nan", "float32"),
        captions={
            "corrected_eigenvalues": Caption(
                "Corrected eigenvalues",
                "Less the inertia that coding alone creates, with Benzécri's and Greenacre's "
                "shares.",
                "even",
                formats={"benzecri": "percent", "greenacre": "percent"},
                is_main=True,
                is_by_axis=True,
            )
        },
        figures=(
            *method.CATEGORY_MAPS,
            replace(JOINT_MAP, title="Map of rows and categories"),
            method.ROW_MAP,
            method.SCREE,
            method.CONTRIBUTIONS,
        ),
    )

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        correction: str | None = None,
        missing: str = "level",
        min_frequency: int | float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.correction = correction
        self.missing = missing
        self.min_frequency = min_frequency
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the axes. Every column holds categories, and a weight counts repeats of its row."""
        self._fit(*self._training_frame(X, sample_weight))
        return self

    def _fit(self, frame: pd.DataFrame, weights: Array | None) -> Matrix:
        correction = check.choice("correction", self.correction, (None, *_CORRECTIONS))
        mixed, matrix = MixedCoding.learn(frame, weights, categorical=set(frame.columns))
        is_active = self._active(mixed, len(frame) if weights is None else weights.sum())
        metric = mixed.weights * is_active / frame.shape[1]
        source = source_of(matrix, weights)
        rank = mixed.rank(metric, len(frame), weights)
        wanted: Any = self.n_components
        seed = self.random_state
        by_corrected_share = bool(correction) and is_share(wanted)
        pca = weighted_pca.fit_axes(source, metric, 1 if by_corrected_share else wanted, rank, seed)
        if not correction:
            self._adopt(labels_of(frame), self._state(frame, mixed, pca))
            return matrix
        spectrum = weighted_pca.all_eigenvalues(pca, source, rank)
        values, total = _correct_spectrum(spectrum, mixed, is_active, correction)
        shares = values / (total or 1)
        if by_corrected_share:
            count = min(np.sum(np.cumsum(shares) <= wanted) + 1, np.count_nonzero(shares))
            pca = weighted_pca.fit_axes(source, metric, max(count, 1), rank, seed)
        state = self._state(frame, mixed, pca)
        for name, numbers in (("eigenvalues_", values), ("explained_variance_ratio_", shares)):
            state[name] = numbers[: pca.n_components_].astype(state[name].dtype)
        self._adopt(labels_of(frame), state)
        return matrix

    def _active(self, mixed: MixedCoding, n_rows: float) -> Array:
        """Return which levels shape the axes (Le Roux and Rouanet 2004, 5.1)."""
        skips = check.choice("missing", self.missing, ("level", "skip")) == "skip"
        least = 0 if self.min_frequency is None else self.min_frequency
        if not is_share(least):
            if not check.is_whole(least) or least < 0:
                raise check.invalid("min_frequency", least, "a number of rows, or a share below 1")
            least /= n_rows
        is_active = (mixed.shares > 0) & ~(mixed.is_blank & skips)
        if is_active.any() and mixed.shares[is_active].max() < least * (1 - 1e-12):
            raise ParameterError(
                f"{parameter('min_frequency', self.min_frequency)} leaves out every category. "
                "Lower it."
            )
        return np.asarray(is_active & (mixed.shares >= least * (1 - 1e-12)))

    def _describe(self, study: Study) -> Description:
        pca, mixed, matrix = self._pca, self._mixed, self._matrix(study.data)
        is_active, inverse_masses = Held(pca).decomposition.importance > 0, reciprocal(study.masses)

        def centre_distances(averages: Matrix) -> Array:
            """The chi-square distance of a column of indicators, which is 1 / share - 1."""
            return np.asarray(averages.power(2) @ inverse_masses - 1)

        tables = coded_tables(self, study, matrix, centre_distances)
        # As a column of the indicator matrix, a category lies beyond the centre of its rows.
        stretch = reciprocal(weighted_pca.kept_eigenvalues(pca))
        tables["category_coordinates"] *= np.sqrt(stretch)
        tables["category_cos2"] *= stretch
        roles = tables["category_members"]["role"]
        for name in ("coordinates", "cos2"):
            tables[f"column_{name}"] = tables[f"category_{name}"][roles == "active"]
        masses = pd.Series(mixed.shares / len(mixed.variables), mixed.names)
        tables["column_masses"] = masses[is_active].to_frame("mass")
        methods = (
            f"The indicator matrix of {is_active.sum():,} active categories was analysed in the "
            "chi-square metric, with rows and categories in principal coordinates."
        )
        title = "Multiple correspondence analysis"
        description = describe_coded(self, study, matrix, title, methods)
        description.tables = tables
        if (roles == "left out").any():
            left_out = listing(roles.index[roles == "left out"])
            description.notes.append(f"Placed on the axes without shaping them: {left_out}.")
            description.methods += " Other categories were passive (specific MCA)."
        self._add_spectrum(description, study, matrix)
        return description

    def _add_spectrum(self, description: Description, study: Study, matrix: Matrix) -> None:
        pca, mixed, k = self._pca, self._mixed, self.n_components_
        importance, source = Held(pca).decomposition.importance, source_of(matrix, study.weights)
        rank = mixed.rank(importance, study.n_rows, study.weights)
        find = weighted_pca.all_eigenvalues if self.correction else weighted_pca.listed_eigenvalues
        raw = find(pca, source, rank)
        description.tables |= weighted_pca.spectrum_tables(raw, self.total_inertia_, k)
        if len(raw) < rank or len(mixed.variables) < 2:
            return
        corrections = _correction_table(raw, mixed, importance > 0)
        description.tables["corrected_eigenvalues"] = corrections
        if self.correction:
            values, total = _correct_spectrum(raw, mixed, importance > 0, self.correction)
            listed = values[: max(len(corrections), k)]
            description.tables |= weighted_pca.spectrum_tables(listed, total, k)
            sentence = f"Eigenvalues and shares were corrected by {_CORRECTIONS[self.correction]}."
            description.methods += f" {sentence}"
            description.notes.append(f"{sentence} Coordinates were not.")
        elif len(corrections):
            description.notes.append(
                "Coding alone creates inertia, so these shares understate the axes. By "
                f"Greenacre's correction, Dim 1 holds {percent(corrections['greenacre'].iloc[0])}."
            )


def _correct_spectrum(
    eigenvalues: Array, mixed: MixedCoding, is_active: Array, correction: str
) -> tuple[Array, float]:
    """Given the whole spectrum, return it corrected, and the total of which it is a share."""
    q, owners = len(mixed.variables), mixed.coding.owners
    if q < 2:
        raise ParameterError(
            "A correction needs two variables, and there is 1 feature(s). Leave correction as None."
        )
    excess = eigenvalues - 1 / q
    values = (q / (q - 1) * np.where(excess > 1e-12, excess, 0)) ** 2
    if correction == "benzecri":
        return values, float(values.sum())
    # The Burt matrix's inertia, less its diagonal blocks': (J - Q) / Q² if every level is active.
    left_out = 1 - np.bincount(owners, mixed.shares * is_active)
    diagonal = (is_active.sum() - q + np.sum(left_out**2)) / q**2
    return values, max(q / (q - 1) * float(np.sum(eigenvalues**2) - diagonal), float(values.sum()))


def _correction_table(eigenvalues: Array, mixed: MixedCoding, is_active: Array) -> pd.DataFrame:
    """Return the axes that survive correction, with their shares by each method."""
    columns = {"uncorrected": eigenvalues}
    for name in _CORRECTIONS:
        values, total = _correct_spectrum(eigenvalues, mixed, is_active, name)
        columns |= {"eigenvalue": values, name: values / (total or 1)}
    return pd.DataFrame(columns, component_names(len(eigenvalues)))[values > 0]
