"""All that an EOF analysis found, as one Dataset that any NetCDF reader can open."""

from typing import Any

from karhunen._models.fields.eof import EOF
from karhunen._models.fields.grid import xarray
from karhunen._models.fields.variables import MODE


def results_dataset(eof: EOF) -> Any:
    """Complex values are split in two, as few programs read NetCDF's compound types."""
    xr, found = xarray(), {"scores": eof.scores_}
    for kind, maps in (
        ("patterns", eof.patterns_),
        ("loadings", eof.loadings_),
        ("mean", eof.mean_),
    ):
        for name, each in (maps.data_vars if eof._is_dataset else {"field": maps}).items():
            found[f"{name}_{kind}"] = each
    for name in (
        "explained_variance",
        "explained_variance_ratio",
        "eigenvalues",
        "sampling_errors",
    ):
        found[name] = xr.DataArray(getattr(eof, f"{name}_"), dims=MODE)
    for name in [name for name, each in found.items() if each.dtype.kind == "c"]:
        whole = found.pop(name)
        found |= {f"{name}_real": whole.real, f"{name}_imag": whole.imag}
    data = xr.Dataset(found)
    # NetCDF holds the levels of a stacked dimension as plain coordinates.
    return data.reset_index([dim for dim in data.dims if data.get_index(dim).nlevels > 1])
