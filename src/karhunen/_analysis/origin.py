"""What a report or a figure may ask beyond a result's tables: further axes, and the cells.

`analyze` only keeps a reference to the study and a checksum. The rest waits until it is asked for.
"""

import zlib
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from typing import Any
from warnings import catch_warnings

import numpy as np
import pandas as pd
from scipy import sparse

from karhunen._analysis.supplementary import add_supplementary
from karhunen._messages import collected_warnings
from karhunen._models.base.estimator import Estimator
from karhunen._results.description import Cells, Description
from karhunen._results.drivers import matrix_of
from karhunen._results.result import Named, Result
from karhunen._results.ties import real_axes
from karhunen._roles.study import Blanks, Study
from karhunen._sources.arrays import Array
from karhunen._sources.source import Block, DenseSource
from karhunen._tables.names import component_names
from karhunen._tables.table import Table
from karhunen.errors import KarhunenError

_AT_HAND = ("memory", "sparse")
_CHECKED_CELLS = 10**6
_STRAYING = 1e-2
"""How far the kept axes may lie from those of a refit, as a share of their length."""


@dataclass(frozen=True)
class Origin:
    """The study and the fit behind a result, with a checksum of the cells."""

    model: Estimator
    study: Study
    description: Description
    fingerprint: int

    @property
    def cells(self) -> Cells | None:
        if self.study.table.source.storage not in _AT_HAND:
            return None
        if self.description.cells or self.study.data is not None:
            return self.description.cells
        if not self.model._takes_cells:
            return None
        study, are_counts = self.study, self.model._method.needs.cells == "counts"
        is_unscaled = self.model.get_params().get("scale") is False
        gain = np.ones(study.table.source.n_columns) if is_unscaled else None
        return Cells(study.table, study.extra_rows, gain, study.masses, are_counts=are_counts)

    @property
    def variables(self) -> pd.DataFrame:
        """The response and any active categories, by which the rows can be coloured too."""
        data, y = self.study.data, self.study.y
        parts = [data.select_dtypes(exclude="number")] if isinstance(data, pd.DataFrame) else []
        parts += [pd.DataFrame(y)] if isinstance(y, pd.DataFrame | pd.Series) else []
        index = self.study.index
        return pd.concat([pd.DataFrame(index=index), *(x.set_axis(index) for x in parts)], axis=1)

    def column(self, name: object) -> pd.Series | None:
        """Return any column that was analysed, or the response, by name."""
        study, names = self.study, list(map(str, self.study.table.column_labels))
        for frame in (self.variables, study.data, study.subjects):
            if isinstance(frame, pd.DataFrame) and str(name) in (own := list(map(str, frame))):
                return frame.iloc[:, own.index(str(name))]
        if study.data is not None or str(name) not in names or not (self.cells and self.is_intact):
            return None
        values = Block(matrix_of(study.table)[:, [names.index(str(name))]]).dense()
        return pd.Series(values[:, 0], study.index, name=name)

    @property
    def is_intact(self) -> bool:
        """Whether the cells are as they were. An array is not copied, so the user may change it."""
        return _fingerprint(_tables(self.study, self.description)) == self.fingerprint

    @property
    def blanks(self) -> list[Blanks]:
        study, own = self.study, self.description.cells and self.description.cells.blanks
        masks = [each for each in (own, study.estimated) if each]
        if study.blank is not None and study.data is None:
            masks.append(Blanks(study.table.column_labels, (study.blank, None)))
        return masks

    def score_weights(self, n_columns: int) -> Array | None:
        """Return each score's change for one unit more of each preprocessed column, if linear."""
        linear = self.model._linear_map()
        return linear[0] if linear and len(linear[0]) == n_columns else None


def keep_for_reports(model: Estimator, study: Study, description: Description) -> Origin | None:
    """Return references to the model and study; None if the rows may be gone or slow to read."""
    tables = _tables(study, description)
    allowed = (*_AT_HAND, "file") if description.widened else _AT_HAND
    if any(each.source.storage not in allowed for each in tables):
        return None
    return Origin(model, study, replace(description, geometry=None), _fingerprint(tables))


def intact_origin(result: Result) -> Origin | None:
    """Return a result's origin, unless it has none or its cells have changed since."""
    origin: Origin | None = result._origin
    return origin if origin and origin.is_intact else None


def _tables(study: Study, description: Description) -> list[Table]:
    given, cells = study.table.original, description.cells
    return [given] if cells is None or cells.table is given else [given, cells.table]


def _fingerprint(tables: list[Table]) -> int:
    digest = 0
    for block in (x.source.block for x in tables if isinstance(x.source, DenseSource)):
        values = block.values.data if sparse.issparse(block.values) else block.values
        some = values[:: values.size // _CHECKED_CELLS + 1]
        digest = zlib.crc32(some.tobytes("A"), digest)
    return digest


def with_further_axes(result: Result, count: int) -> Result:
    """Return the result with further axes in its maps' tables: so many in all, if they exist."""
    origin, scores = intact_origin(result), result.tables.get("row_coordinates")
    if origin is None or scores is None or not 0 < (kept := scores.shape[1]) < count:
        return result
    if (wider := _describe_further(origin, result, kept, count)) is None:
        return result
    model, tables = wider
    is_sure = origin.description.widened and origin.cells  # A file may have changed.
    if not (is_sure or _spans(tables["row_coordinates"].iloc[:, :kept], scores)):
        return result
    further = real_axes(tables, tables["row_coordinates"].columns[kept:])
    joined, labels = dict(result.tables), component_names(kept)
    for name, table in result.tables.items():
        more = tables.get(name, pd.DataFrame())
        if {*labels} <= {*table} and {*further} <= {*more} - {*table}:
            more = more if more.index.equals(table.index) else more.reindex(table.index)
            joined[name] = table.assign(**{axis: more[axis].to_numpy() for axis in further})
        elif list(table.index) == labels and set(further) <= set(more.index):
            joined[name] = pd.concat([table, more.loc[further]])
    return replace(result, tables=Named(joined))._with(_origin=replace(origin, model=model))


def _describe_further(
    origin: Origin, result: Result, kept: int, count: int
) -> tuple[Estimator, dict[str, pd.DataFrame]] | None:
    """Return a model of up to `count` axes and its tables; None if it has no more that are exact.

    A PCA's description has them at hand. Any other method with nested axes is fitted once more.
    """
    model, study, description = origin.model, origin.study, origin.description
    if not (description.widened or model._method.is_nested):
        return None
    is_all_listed = description.widened or result.eigenvalues["cumulative"].iloc[-1] > 1 - 1e-9
    most = description.n_axes or (len(result.eigenvalues) if is_all_listed else study.n_rows - 1)
    if (count := min(count, most)) <= kept:
        return None
    with (
        suppress(KarhunenError, OSError),
        catch_warnings(action="ignore"),
        collected_warnings() as warnings,
    ):
        if description.widened:
            wider = description.widened(count)
        else:
            model = _plain_copy(model, count)
            model._learn_study(study)
            wider = model._describe(study)
        if set(warnings) <= set(result.notes):  # Or the further axes may be inexact.
            add_supplementary(wider, study, tests=False)
            return model, wider.tables
    return None


def _plain_copy(model: Any, count: int) -> Any:
    """Return a copy for `count` unrotated axes. A clone would lose what it noted of the study."""
    plain = {"n_components": count, "rotation": None, "n_permutations": 0}
    return copy(model).set_params(**{x: plain[x] for x in model.get_params() if x in plain})


def _spans(axes: pd.DataFrame, scores: pd.DataFrame) -> bool:
    """Whether the kept scores are combinations of these, as rotated or rescaled ones are."""
    a, b = (np.nan_to_num(x.to_numpy()[:: len(x) // 10_000 + 1]) for x in (axes, scores))
    a, b = (x / (np.abs(x).max() or 1) for x in (a, b))
    return bool(np.linalg.norm(b - a @ np.linalg.lstsq(a, b)[0]) <= _STRAYING * np.linalg.norm(b))
