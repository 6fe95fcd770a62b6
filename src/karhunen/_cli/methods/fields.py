"""The command for gridded fields."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from cyclopts import Parameter

from karhunen._cli.flags import Components, LayoutFlags
from karhunen._cli.methods.arrays import main_array, refuse_table_options
from karhunen._cli.methods.base import MethodFlags
from karhunen._cli.methods.linear import Rotation
from karhunen._files.reading.options import ReadOptions
from karhunen.errors import ParameterError


@dataclass(frozen=True, kw_only=True)
class EOFFlags(MethodFlags):
    """Empirical orthogonal functions of a NetCDF field. --columns chooses its variables.

    Parameters
    ----------
    n_components
        A number of modes, or a share of the variance. By default, 10.
    dim
        The dimension of the snapshots. By default, time.
    latitude_weights
        Weight cells by the cosine of their latitude. By default, on a latitude-longitude grid.
    cell_weights
        The variable that holds each cell's area or volume.
    scale
        Standardise each cell, or give each variable the same total variance.
    rotation
        Rotate the modes towards local patterns.
    hilbert
        Find travelling patterns, as complex modes.
    missing
        What to do about cells with gaps. By default, the gaps are estimated.
    netcdf
        Write the patterns, loadings, series and variances to this NetCDF file.
    """

    estimator = "EOF"
    shown: ClassVar = {"north": "North's sampling errors"}
    unlisted = ("layout", "reading")
    n_components: Components = None
    dim: str | None = None
    latitude_weights: Annotated[bool | None, Parameter(negative_bool="no-")] = None
    cell_weights: str | None = None
    scale: Literal["cell", "variable"] | None = None
    rotation: Rotation | None = None
    hilbert: bool = False
    missing: Literal["impute", "mask", "raise"] | None = None
    netcdf: Path | None = None

    def parameters(self) -> dict[str, Any]:
        return super().parameters() | ({"scale": True} if self.scale == "cell" else {})

    def read(self, file: str, layout: LayoutFlags, reading: ReadOptions) -> Any:
        from karhunen._cli.outputs import check_outputs
        from karhunen._files.netcdf import read_field

        if layout.transpose:
            raise ParameterError("A field is not transposed. Name its time dimension with --dim.")
        refuse_table_options(reading)
        check_outputs([self.netcdf], [file])
        is_array = file == "-" or Path(file).suffix.lower() in (".npy", ".npz")
        return main_array(file) if is_array else read_field(file)

    def analyse(self, data: Any, roles: Any, read: Any) -> Any:
        from karhunen._analysis.analyze import analyze_with

        return analyze_with(data, self.model("netcdf"), roles)

    def write(self, result: Any) -> list[Path]:
        from karhunen._files.netcdf import write_field
        from karhunen._models.fields.dataset import results_dataset

        if self.netcdf is None:
            return []
        write_field(results_dataset(result.model), self.netcdf)
        return [self.netcdf]
