"""The flat view in which a curved component is drawn, and the words about scaling."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from karhunen._linalg.basics.settings import Scale
from karhunen._models.pca.estimator import PCA
from karhunen._models.pca.held import Held
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array
from karhunen._tables.table import Table


@dataclass(frozen=True)
class FlatView:
    """Two columns as they are; or, of more, the plane of the first two linear components."""

    pca: PCA | None
    names: list[str]

    def coordinates(self, table: Table) -> Array:
        flat = table.dense() if self.pca is None else Held(self.pca).scores(table)
        return np.asarray(flat, float)

    def frame(self, table: Table, index: pd.Index) -> pd.DataFrame:
        return pd.DataFrame(self.coordinates(table), index, self.names)

    def rows_at(self, coordinates: Array) -> Array:
        return coordinates if self.pca is None else self.pca.inverse_transform(coordinates)


def flat_view(study: Study, scale: Scale) -> FlatView | None:
    labels = study.table.column_labels
    if len(labels) <= 2:
        return FlatView(None, list(map(str, labels))) if len(labels) == 2 else None
    pca = PCA(2, scale=scale).fit(study.table, sample_weight=study.weights)
    shares = enumerate(pca.explained_variance_ratio_, 1)
    return FlatView(pca, [f"Linear PC{number} ({share:.1%})" for number, share in shares])
