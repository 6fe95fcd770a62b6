"""The commands of the methods whose components are curved."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from cyclopts import Parameter

from karhunen._cli.flags import Components, LayoutFlags, Switch
from karhunen._cli.methods.arrays import main_array, refuse_table_options
from karhunen._cli.methods.base import MethodFlags
from karhunen._files.reading.options import ReadOptions
from karhunen.errors import ParameterError

Kernel = Literal["rbf", "laplacian", "poly", "sigmoid", "cosine", "linear", "precomputed"]
_KERNEL_COMPONENTS = 5


@dataclass(frozen=True, kw_only=True)
class KernelPCAFlags(MethodFlags):
    """PCA in the feature space of a kernel, for curved structure.

    Parameters
    ----------
    n_components
        A number of components, or a share of the variance. By default 5.
    kernel
        By default rbf, the Gaussian. With precomputed, the table is the kernel matrix.
    gamma
        Larger values bring out finer structure. By default, set from the rows' spread.
    degree
        Of the poly kernel.
    coef0
        The constant in the poly and sigmoid kernels.
    scale
        Standardise the columns.
    n_landmarks
        Approximate from so many random rows, for a long table.
    """

    estimator = "KernelPCA"
    shown: ClassVar = {"column_correlations": "Correlations of the columns with the components"}
    n_components: Components = None
    kernel: Kernel | None = None
    gamma: float | None = None
    degree: int | None = None
    coef0: float | None = None
    scale: Switch = True
    n_landmarks: Annotated[int | None, Parameter(name=["--landmarks", "--n-landmarks"])] = None

    def parameters(self) -> dict[str, Any]:
        unscaled = {"scale": False} if self.kernel == "precomputed" else {}
        return {"n_components": _KERNEL_COMPONENTS} | super().parameters() | unscaled


@dataclass(frozen=True, kw_only=True)
class PrincipalCurveFlags(MethodFlags):
    """Fit a smooth curve through the middle of the rows.

    Parameters
    ----------
    closed
        Fit a loop.
    degrees_of_freedom
        2 is a straight line, and more bends more. By default 5, or 9 for a loop.
    scale
        Standardise the columns.
    max_iter
        The most iterations to run.
    """

    estimator = "PrincipalCurve"
    shown: ClassVar = {"curved_fit": "Fit"}
    closed: bool = False
    degrees_of_freedom: float | None = None
    scale: Switch = True
    max_iter: int | None = None


@dataclass(frozen=True, kw_only=True)
class ElasticMapFlags(MethodFlags):
    """Fit an elastic sheet or chain of nodes to the rows.

    Parameters
    ----------
    n_components
        2 for a surface, which is the default, or 1 for a curve.
    n_nodes
        Nodes along each side.
    stretching
        More shrinks the map. By default 1e-4.
    bending
        More flattens the map. By default 2e-5.
    scale
        Standardise the columns.
    max_iter
        The most iterations to run in each stage.
    """

    estimator = "ElasticMap"
    shown: ClassVar = {"curved_fit": "Fit"}
    n_components: Components = None
    n_nodes: Annotated[int | None, Parameter(name=["--nodes", "--n-nodes"])] = None
    stretching: float | None = None
    bending: float | None = None
    scale: Switch = True
    max_iter: int | None = None


@dataclass(frozen=True, kw_only=True)
class PGAFlags(MethodFlags):
    """PCA of directions, rotations, covariance matrices or shapes, from a table, .npy or .npz.

    Parameters
    ----------
    n_components
        A number of components, or a share of the variance. By default all.
    manifold
        What the points are. By default told from the data; a table holds unit vectors.
    n_dimensions
        For shapes in a table: 2 if its columns are x1, y1, x2, y2 and so on, or 3.
    max_iter
        The most iterations to run for the mean.
    """

    estimator = "PGA"
    shown: ClassVar = {
        "frechet_mean": "Fréchet mean",
        "column_coordinates": "Loadings (tangent vectors times their standard deviations)",
    }
    n_components: Components = None
    manifold: Literal["sphere", "rotation", "spd", "shape"] | None = None
    n_dimensions: Annotated[int | None, Parameter(name=["--dimensions", "--n-dimensions"])] = None
    max_iter: int | None = None

    def read(self, file: str, layout: LayoutFlags, reading: ReadOptions) -> Any:
        if Path(file).suffix.lower() not in (".npy", ".npz"):
            return super().read(file, layout, reading)
        if layout.transpose:
            raise ParameterError("--transpose is for tables. Save the array with its points first.")
        refuse_table_options(reading)
        return main_array(file)
