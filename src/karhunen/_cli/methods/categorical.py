"""The commands for tables of counts and of categories."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from cyclopts import Parameter, Token

from karhunen._cli.flags import Components
from karhunen._cli.methods.base import MethodFlags


def _frequency(_: Any, tokens: Sequence[Token]) -> int | float:
    text = tokens[0].value.strip()
    if text.isdecimal():
        return int(text)
    return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)


@dataclass(frozen=True, kw_only=True)
class _AxesFlags(MethodFlags):
    """
    Parameters
    ----------
    n_components
        A number of axes, or a share of the inertia. By default, up to five.
    """

    n_components: Components = None

    def parameters(self) -> dict[str, Any]:
        return {"n_components": "auto"} | super().parameters()


@dataclass(frozen=True, kw_only=True)
class CAFlags(_AxesFlags):
    """Correspondence analysis of a table of counts."""

    estimator = "CA"
    shown: ClassVar = {
        "eigenvalues": "Inertia",
        "row_coordinates": "Rows (principal coordinates)",
        "column_coordinates": "Columns (principal coordinates)",
        "supplementary_row_coordinates": "Supplementary rows",
        "supplementary_column_coordinates": "Supplementary columns",
    }


@dataclass(frozen=True, kw_only=True)
class MCAFlags(_AxesFlags):
    """Multiple correspondence analysis of columns of categories.

    Parameters
    ----------
    correction
        Correct the eigenvalues and their shares for the inertia that coding alone creates.
    missing
        Make blanks a level of their own (the default), or keep them from shaping the axes.
    min_frequency
        Keep categories with fewer rows, or a smaller share of them, from shaping the axes.
    """

    estimator = "MCA"
    shown: ClassVar = {
        "eigenvalues": "Inertia",
        "eta2": "Share of each axis that each variable explains (eta squared)",
        "category_coordinates": "Categories (principal coordinates)",
    }
    correction: Literal["benzecri", "greenacre"] | None = None
    missing: Literal["level", "skip"] | None = None
    min_frequency: Annotated[Any, Parameter(converter=_frequency, n_tokens=1, metavar="N")] = None


@dataclass(frozen=True, kw_only=True)
class FAMDFlags(_AxesFlags):
    """Factor analysis of a table of numbers and categories.

    Parameters
    ----------
    categorical
        Numeric columns that hold codes. Repeat the flag, or separate names with commas.
    """

    estimator = "FAMD"
    shown: ClassVar = {
        "eigenvalues": "Inertia",
        "links": "Share of each axis that each variable explains (r squared or eta squared)",
        "column_correlations": "Numbers (correlations)",
        "category_coordinates": "Categories (centres of their rows)",
    }
    categorical: tuple[str, ...] = ()

    def analyse(self, data: Any, roles: Any, read: Any) -> Any:
        from karhunen._analysis.analyze import analyze_with
        from karhunen._cli.tables import split_names

        codes = list(split_names(self.categorical, getattr(data, "columns", ()))) or None
        return analyze_with(data, self.model().set_params(categorical=codes), roles)


@dataclass(frozen=True, kw_only=True)
class DCAFlags(MethodFlags):
    """Detrended correspondence analysis of sites (rows) by species.

    Parameters
    ----------
    n_components
        A number of axes. By default, up to four.
    segments
        How many segments to detrend in. By default 26.
    rescaling_cycles
        How often to rescale each axis. By default 4; 0 only detrends.
    downweight
        Give less weight to rare species.
    """

    estimator = "DCA"
    shown: ClassVar = {
        "eigenvalues": "Detrended eigenvalues",
        "axis_lengths": "Lengths of the axes, in standard deviations of turnover",
        "row_coordinates": "Rows",
        "column_coordinates": "Columns",
    }
    n_components: Components = None
    segments: int | None = None
    rescaling_cycles: int | None = None
    downweight: bool = False
