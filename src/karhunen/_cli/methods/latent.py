"""The commands of the latent-variable models, canonical correlation and discriminants."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from cyclopts import Parameter

from karhunen._cli.flags import Components, Switch
from karhunen._cli.methods.base import MethodFlags, ResponseFlags

Count = Annotated[int | None, Parameter(name=["--components", "-k"], metavar="K")]
Factors = Annotated[int | None, Parameter(name=["--factors", "--components", "-k"], metavar="K")]
Rotation = Literal["oblimin", "promax", "varimax", "quartimax", "none"]


@dataclass(frozen=True, kw_only=True)
class ProbabilisticFlags(MethodFlags):
    """Probabilistic PCA, with a likelihood and standard errors for the blanks.

    Parameters
    ----------
    n_components
        A number of components, or a share of the variance. By default, as recommended.
    scale
        Standardise the columns.
    max_iter
        The most steps of EM.
    """

    estimator = "ProbabilisticPCA"
    shown: ClassVar = {
        "column_coordinates": "Loadings (axes times the root of their variance above the noise)",
        "estimated_cells": "Estimated cells",
    }
    n_components: Components = None
    scale: Switch = True
    max_iter: int | None = None


@dataclass(frozen=True, kw_only=True)
class FactorFlags(MethodFlags):
    """Factor analysis of a table, or of a correlation matrix.

    Parameters
    ----------
    n_components
        The number of factors. By default, as recommended.
    method
        The extraction. By default, maximum likelihood.
    rotation
        Oblimin and promax let the factors correlate.
    kaiser_normalization
        Let every column count equally in the rotation, as SPSS does. By default, as in R: for
        varimax only.
    scores
        The kind of factor scores. By default, regression.
    missing
        By default, the correlations are estimated from all the observed cells.
    n_samples
        The file is a matrix of correlations or covariances that came from so many rows.
    max_iter
        The most steps of the extraction.
    """

    estimator = "FactorAnalysis"
    most_rows = 300
    shown: ClassVar = {
        "eigenvalues": "Initial eigenvalues",
        "factor_extraction": "Variance of the factors before rotation",
        "components": "Variance of the factors",
        "column_coordinates": "Loadings (pattern matrix)",
        "factor_pattern": "The same, sorted, without loadings under 0.3",
        "factor_structure": "Structure matrix (correlations with the factors)",
        "factor_correlation": "Correlations between the factors",
        "column_communalities": "Communalities",
        "factor_tests": "Tests",
    }
    n_components: Factors = None
    method: Literal["ml", "principal_axis", "minres"] | None = None
    rotation: Annotated[Rotation, Parameter(show_default=True)] = "oblimin"
    kaiser_normalization: Annotated[Switch, Parameter(show_default=False)] = None
    scores: Literal["regression", "bartlett"] | None = None
    missing: Literal["impute", "pairwise", "listwise"] | None = None
    n_samples: int | None = None
    max_iter: int | None = None

    def parameters(self) -> dict[str, Any]:
        return super().parameters() | ({"rotation": None} if self.rotation == "none" else {})


@dataclass(frozen=True, kw_only=True)
class CanonicalCorrelationFlags(ResponseFlags):
    """Canonical correlations between two sets of columns.

    Parameters
    ----------
    n_components
        The number of pairs of variates. By default, all.
    regularization
        A ridge on each set's correlations, such as 0.1, for many columns and few rows.
    y
        The second set: the names of columns, or a second file with the same rows.
    """

    estimator = "CanonicalCorrelation"
    shown: ClassVar = {
        "eigenvalues": "Squared canonical correlations",
        "wilks_tests": "Tests that each correlation, and all after it, are zero",
        "x_standardized": "Standardised coefficients, first set",
        "y_standardized": "Standardised coefficients, second set",
        "x_structure": "Structure correlations, first set",
        "y_structure": "Structure correlations, second set",
        "redundancy": "Shares of each set's variance, by its own variates and by the other's",
    }
    n_components: Count = None
    regularization: float | None = None


@dataclass(frozen=True, kw_only=True)
class DiscriminantFlags(ResponseFlags):
    """Linear discriminant analysis: the axes that separate known classes.

    Parameters
    ----------
    n_components
        The number of axes. By default, all.
    priors
        Take the classes to be equally common. By default, as common as in the file.
    regularization
        A ridge on the correlations within the classes, such as 0.1, for many columns and few rows.
    y
        The column of classes. Rows without one are classified.
    """

    estimator = "LDA"
    shown: ClassVar = {
        "eigenvalues": "Scatter between the classes over that within them",
        "wilks_tests": "Tests that an axis, and all after it, separate nothing",
        "column_standardized": "Standardised coefficients",
        "column_structure": "Structure matrix (correlations within the classes)",
        "category_coordinates": "Centres of the groups",
        "confusion": "Classes (down) and predictions (across)",
        "new_row_classes": "Classes of the other rows",
    }
    n_components: Count = None
    priors: Literal["equal"] | None = None
    regularization: float | None = None
