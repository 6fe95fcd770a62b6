"""What a method may know of the PCA that it holds, beyond the public attributes."""

from dataclasses import dataclass
from typing import Any

from karhunen._linalg.basics.centre import Centre
from karhunen._linalg.blanks.filler import Filler
from karhunen._linalg.routes.decomposition import Decomposition
from karhunen._models.base.estimator import LinearMap
from karhunen._models.pca.estimator import PCA
from karhunen._models.pca.options import Options
from karhunen._results.description import Description
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array
from karhunen._tables.table import Table


@dataclass(frozen=True)
class Held:
    pca: PCA

    @property
    def decomposition(self) -> Decomposition:
        return self.pca._decomposition

    @property
    def options(self) -> Options:
        return self.pca._options

    @property
    def met_blanks(self) -> bool:
        return self.pca._filler is not None

    @property
    def filler(self) -> Filler:
        return self.pca._blank_filler()

    @property
    def axes(self) -> Array:
        """`components_` on the host, in double precision."""
        return self.pca._axes()

    @property
    def gain(self) -> Array:
        """What multiplies each centred column."""
        return self.pca._gain()

    @property
    def centre(self) -> Centre:
        return self.pca._centre()

    @property
    def score_deviations(self) -> Array:
        return self.pca._score_deviations

    def scores(self, rows: Any) -> Any:
        """`transform`, whatever output scikit-learn has been set to give."""
        return self.pca._scores(rows)

    def linear_map(self) -> LinearMap:
        """Return the matrix and offset that give the `scores` of rows without blanks."""
        return self.pca._linear_map()

    def completed(self, table: Table, always: bool = False) -> Table:
        """The rows of the fit can have blanks only if it met some; others `always` may."""
        may_have = always or self.met_blanks or self.options.settings.fills_mean
        return table.with_values(self.pca._filled(table)) if may_have else table

    def describe(self, study: Study, looks_again: bool = False) -> Description:
        """Only a method without its own view of outliers needs the second look for them."""
        return self.pca._describe(study, looks_again)
