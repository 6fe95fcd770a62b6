"""The commands of PCA and of the methods built directly on it."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

from karhunen._cli.flags import Components, Switch
from karhunen._cli.methods.base import MethodFlags, ResponseFlags

Rotation = Literal["varimax", "quartimax", "promax", "oblimin"]


@dataclass(frozen=True, kw_only=True)
class PCAFlags(MethodFlags):
    """Principal component analysis of a table.

    Parameters
    ----------
    n_components
        A number of components, or a share of the variance. By default, as recommended.
    scale
        Standardise the columns.
    ddof
        Variances divide by n minus this. 0 gives FactoMineR's numbers.
    rotation
        Rotate the components towards simple structure.
    svd_solver
        A solver by name, in place of the automatic choice.
    bootstrap
        Draw this many resamples, for confidence intervals.
    """

    estimator = "PCA"
    shown: ClassVar = {
        "eigenvalue_intervals": "Eigenvalues, with 95% intervals",
        "column_coordinates": "Loadings (axes times their standard deviations)",
        "axes": "Axes (unit vectors, as in R's prcomp)",
    }
    n_components: Components = None
    scale: Switch = True
    ddof: int | None = None
    rotation: Rotation | None = None
    svd_solver: str | None = None
    bootstrap: int | None = None

    def analyse(self, data: Any, roles: Any, read: Any) -> Any:
        from karhunen._analysis.analyze import analyze_with

        model, recommend = self.model("bootstrap"), self.n_components is None
        return analyze_with(data, model, roles, recommend, self.bootstrap or 0)


@dataclass(frozen=True, kw_only=True)
class MonitorFlags(MethodFlags):
    """Learn control limits from a table of good rows.

    Parameters
    ----------
    n_components
        A number of components, or a share of the variance. By default, as recommended.
    scale
        Standardise the columns.
    alpha
        The share of good rows that each statistic should flag.
    limits
        Where the SPE limit comes from.
    check
        A file of new rows to check against the limits.
    """

    estimator = "PCAMonitor"
    shown: ClassVar = {"new_row_alarms": "Alarms among the new rows"}
    n_components: Components = None
    scale: Switch = True
    alpha: float | None = None
    limits: Literal["cross_validated", "classical"] | None = None
    check: str | None = None

    def inputs(self) -> list[str]:
        return [] if self.check is None else [self.check]

    def analyse(self, data: Any, roles: Any, read: Any) -> Any:
        from karhunen._analysis.analyze import analyze_with

        new_rows = None if self.check is None else read(self.check)
        return analyze_with(data, self.model("check"), replace(roles, new_rows=new_rows))


@dataclass(frozen=True, kw_only=True)
class PCRFlags(ResponseFlags):
    """Regress one or more columns on the principal components of the others.

    Parameters
    ----------
    n_components
        A number of components, or a share of the variance. By default, by cross-validation.
    scale
        Standardise the predictors.
    cv
        The number of folds.
    y
        The response: the names of columns, or a second file with the same rows.
    """

    estimator = "PCR"
    shown: ClassVar = {"coefficients": "Coefficients, in the data's units", "fit": "Fit"}
    n_components: Components = None
    scale: Switch = True
    cv: int | None = None
