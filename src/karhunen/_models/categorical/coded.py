"""What MCA and FAMD share: a frame recoded by `MixedCoding`, and the tables that describe it."""

from abc import abstractmethod
from typing import Any

import numpy as np
import pandas as pd

from karhunen._linalg.routes.decomposition import FitInfo
from karhunen._messages import listing, plural
from karhunen._models.base.estimator import LinearMap, Transformer, centred_map
from karhunen._models.base.method import Method
from karhunen._models.base.parameters import USUAL_AXES
from karhunen._models.pca.pca import PCA, Held
from karhunen._models.recoding import weighted_pca
from karhunen._models.recoding.mixed import MISSING, MixedCoding
from karhunen._results.captions import AS_POINTS, DIMENSIONS, Caption
from karhunen._results.description import Cells, Description, table_of
from karhunen._results.supplementary_columns import category_tables, variable_tables
from karhunen._roles.study import Blanks, Study, Treatment
from karhunen._sources.arrays import Array, DType, Matrix, reciprocal, result_type
from karhunen._sources.source import Source
from karhunen._tables.frames import numeric_type
from karhunen._tables.names import by_component
from karhunen._tables.table import as_table

_RARE, _DOMINANT = 0.02, 0.2
"""A note is due when categories with under this share of the rows make this share of an axis."""


def source_of(matrix: Matrix, weights: Array | None) -> Source:
    return as_table(matrix).weighted(weights).source


def _precision(frame: pd.DataFrame) -> DType:
    types = [each for each in map(numeric_type, frame.dtypes) if each is not None]
    return result_type(np.result_type(*types)) if types else np.dtype(float)


class Coded(Transformer):
    _method = Method(
        axis_names=DIMENSIONS,
        is_nested=True,
        captions={
            **AS_POINTS,
            "variable_contributions": Caption(
                "Contributions of the variables",
                "Each variable's share in making each axis.",
                "percent",
            ),
        },
    )
    eigenvalues_: Array
    total_inertia_: float
    fit_info_: FitInfo
    explained_variance_ratio_: Array
    _pca: PCA
    _mixed: MixedCoding

    def transform(self, X: Any) -> Array:
        """Return the principal coordinates of rows, coded with the levels and shares of the fit."""
        frame = self._frame(X)
        return self._coordinates(self._matrix(frame), frame)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Learn the model and return the coordinates of the same rows, coding them only once."""
        frame, weights = self._training_frame(X, sample_weight)
        return self._coordinates(self._fit(frame, weights), frame)

    @abstractmethod
    def _fit(self, frame: pd.DataFrame, weights: Array | None) -> Matrix:
        """Learn the model, and return the recoded rows."""

    def _linear_map(self) -> LinearMap | None:
        if self._mixed.coding.columns:
            return None
        held = Held(self._pca)
        matrix, offset = (each * ~held.decomposition.is_null for each in held.linear_map())
        return centred_map(self._mixed.means, reciprocal(self._mixed.deviations), matrix, offset)

    def _matrix(self, frame: pd.DataFrame) -> Matrix:
        return self._mixed.matrix(frame)

    def _coordinates(self, matrix: Matrix, frame: pd.DataFrame) -> Array:
        dtype = np.promote_types(self.eigenvalues_.dtype, _precision(frame))
        return np.asarray(weighted_pca.coordinates(self._pca, as_table(matrix)), dtype)

    def _apply(self, X: Any) -> pd.DataFrame:
        frame = self._frame(X)
        return by_component(np.asarray(self.transform(frame)), frame.index)

    @staticmethod
    def _state(frame: pd.DataFrame, mixed: MixedCoding, pca: PCA) -> dict[str, Any]:
        return weighted_pca.axes_state(pca, _precision(frame)) | {"_mixed": mixed}


def coded_tables(
    model: Coded, study: Study, matrix: Matrix, centre_distances: Any
) -> dict[str, pd.DataFrame]:
    """Describe the rows, the variables and the categories, each at the centre of its rows."""
    pca, mixed, masses, n = model._pca, model._mixed, study.masses, study.sample_size
    tables = weighted_pca.row_tables(pca, as_table(matrix), study.index, masses)
    if (extra := study.extra_data) is not None:
        tables |= weighted_pca.row_tables(pca, as_table(model._matrix(extra)), extra.index, None)
    scores, p = tables["row_coordinates"].to_numpy(), len(mixed.numbers)
    is_active = Held(pca).decomposition.importance > 0
    names = pd.Index(mixed.names, tupleize_cols=False)
    parts = by_component(weighted_pca.contributions(pca), names)
    by_variable = parts.groupby(mixed.owners).sum()
    tables["column_contributions"] = parts[is_active]
    tables["variable_contributions"] = by_variable.set_axis(mixed.variables)

    groups = pd.concat([mixed.groups(study.data), study.groups], axis=1)
    tables |= category_tables(scores, groups, masses, n, centre_distances)
    links = [by_component(weighted_pca.loadings(pca)[:p] ** 2, names[:p])]
    if "eta2" in tables:
        members = tables["category_members"]
        is_coded = members["variable"].isin(mixed.coding.columns)
        roles = np.where(members.index.isin(names[is_active]), "active", "left out")
        members["role"] = np.where(is_coded, roles, "supplementary")
        links.append(tables["eta2"])
    if mixed.coding.columns:
        tables["category_contributions"] = parts[p:][is_active[p:]]
    if study.extra_numbers.shape[1]:
        tables |= variable_tables(scores, study.extra_numbers, masses, n, None)
        links.append(tables["supplementary_column_cos2"])
    return tables | {"links": pd.concat([each for each in links if len(each)])}


def describe_coded(
    model: Coded, study: Study, matrix: Matrix, title: str, methods: str
) -> Description:
    """Return a description that lacks only its tables."""
    mixed, extra = model._mixed, study.extra_data
    cells = Cells(
        table_of(matrix, mixed.names),
        None if extra is None else as_table(model._matrix(extra)),
        Held(model._pca).gain,
        study.masses,
        units=mixed.units,
        blanks=Blanks.of(study.data, extra) if mixed.numbers else None,
    )
    statistics, notes = {"total_inertia": model.total_inertia_}, _category_notes(model, study)
    return Description(title, methods, {}, statistics, notes, measure="inertia", cells=cells)


def _category_notes(model: Coded, study: Study) -> list[str]:
    """Say what became of blanks, and whether rare categories have taken over an axis."""
    pca, mixed, p = model._pca, model._mixed, len(model._mixed.numbers)
    is_active = Held(pca).decomposition.importance[p:] > 0
    notes: list[str] = []
    if mixed.is_blank.any():
        count = int(study.data[mixed.coding.columns].isna().to_numpy().sum())
        cells = plural(count, "blank category was", "blank categories were")
        how = f'given the level "{MISSING}"' if is_active[mixed.is_blank].any() else "left out"
        notes += [Treatment(f"{cells} {how}.")] if count else []
    # What each level would have if its variable's levels were equally common.
    even_shares = reciprocal(np.bincount(mixed.coding.owners))[mixed.coding.owners]
    is_rare = is_active & (mixed.shares < _RARE) & (mixed.shares < even_shares / 5)
    contributions = weighted_pca.contributions(pca)[p:, :USUAL_AXES][is_rare]
    if (shares := contributions.sum(axis=0)).max() > _DOMINANT:
        axis = int(np.argmax(shares > _DOMINANT))
        names = np.array(mixed.coding.names, object)[is_rare][np.argsort(-contributions[:, axis])]
        notes.append(
            f"Categories with under {_RARE:.0%} of the rows make {shares[axis]:.0%} of "
            f"{DIMENSIONS.at(axis)}: {listing(names)}. Merge them with others, or leave them out."
        )
    return notes
