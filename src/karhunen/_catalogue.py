"""Every estimator, and where it lives. A model file can name no other class."""

from importlib import import_module
from typing import Any

ESTIMATORS = {
    "EOF": "_models.fields.eof",
    "SpikeSorter": "_models.neural.sorter",
    "SpikeTriggeredCovariance": "_models.neural.covariance",
    "CA": "_models.categorical.ca",
    "CanonicalCA": "_models.multitable.canonical_ca",
    "Coinertia": "_models.multitable.coinertia",
    "DCA": "_models.categorical.dca",
    "DISTATIS": "_models.multitable.distatis",
    "FAMD": "_models.categorical.famd",
    "MCA": "_models.categorical.mca",
    "MFA": "_models.multitable.mfa",
    "PCA": "_models.linear.pca.estimator",
    "PCAMonitor": "_models.linear.monitor",
    "PCR": "_models.linear.pcr",
    "PrincipalComponentPursuit": "_models.robust.pursuit",
    "RobustPCA": "_models.robust.robpca",
    "SparsePCA": "_models.linear.sparse.estimator",
    "WeightedPCA": "_models.robust.weighted",
    "ProbabilisticPCA": "_models.latent.probabilistic",
    "FactorAnalysis": "_models.latent.factors.estimator",
    "CanonicalCorrelation": "_models.latent.canonical",
    "LDA": "_models.latent.discriminant",
    "KernelPCA": "_models.nonlinear.kernel.estimator",
    "PrincipalCurve": "_models.nonlinear.curves.principal_curve",
    "ElasticMap": "_models.nonlinear.curves.elastic_map",
    "PGA": "_models.nonlinear.geodesic.estimator",
    "MPCA": "_models.tensor.mpca",
    "RDA": "_models.multitable.rda",
    "STATIS": "_models.multitable.statis",
    "Tucker": "_models.tensor.tucker",
    "PARAFAC": "_models.tensor.parafac",
}

# The dataclasses that fitted estimators hold. Their names and fields are part of the file format.
RECORDS = {
    "Block": "_sources.source",
    "Centre": "_linalg.centre",
    "Coding": "_tables.categories",
    "Constraints": "_models.multitable.constraints",
    "Decomposition": "_linalg.decomposition",
    "Factor": "_linalg.factor",
    "Filler": "_linalg.blanks.filler",
    "FitInfo": "_linalg.decomposition",
    "Grid": "_models.fields.grid",
    "GridCoordinate": "_models.fields.grid",
    "Kernel": "_models.nonlinear.kernel.kernels",
    "KernelAxes": "_models.nonlinear.kernel.axes",
    "Mixed": "_models.categorical.mixed",
    "ModeScaling": "_linalg.tensor.scaling",
    "Moments": "_linalg.moments",
    "Options": "_models.linear.pca.options",
    "Polyline": "_models.nonlinear.curves.polyline",
    "Running": "_linalg.running",
    "Settings": "_linalg.settings",
    "UnitMixture": "_models.neural.units",
    "Standardiser": "_models.multitable.cells",
    "Surface": "_models.nonlinear.curves.surface",
}


def class_named(name: str, among: dict[str, str]) -> Any:
    return getattr(import_module(f"karhunen.{among[name]}"), name)
