"""The public names. `make catalogue` writes the lines of the estimators."""

__version__: str

from . import errors as errors
from . import plot as plot
from ._analysis.analyze import analyze as analyze
from ._analysis.annotation import annotate as annotate
from ._analysis.bootstrap import bootstrap as bootstrap
from ._analysis.components import choose_components as choose_components
from ._analysis.rolling import rolling as rolling
from ._files.export import export as export
from ._files.models.archive import load as load
from ._files.models.archive import save as save
from ._files.read_table import read_table as read_table
from ._files.scan import scan as scan
from ._report.report import report as report
from ._results.result import Result as Result

from ._models.categorical.ca import CA as CA
from ._models.categorical.dca import DCA as DCA
from ._models.categorical.famd import FAMD as FAMD
from ._models.categorical.mca import MCA as MCA
from ._models.fields.eof import EOF as EOF
from ._models.latent.canonical import CanonicalCorrelation as CanonicalCorrelation
from ._models.latent.discriminant import LDA as LDA
from ._models.latent.factors.factor_analysis import FactorAnalysis as FactorAnalysis
from ._models.latent.probabilistic import ProbabilisticPCA as ProbabilisticPCA
from ._models.linear.monitor import PCAMonitor as PCAMonitor
from ._models.linear.pcr import PCR as PCR
from ._models.linear.pls import PLS as PLS
from ._models.linear.simca import SIMCA as SIMCA
from ._models.linear.sparse_pca import SparsePCA as SparsePCA
from ._models.multitable.canonical_ca import CanonicalCA as CanonicalCA
from ._models.multitable.coinertia import Coinertia as Coinertia
from ._models.multitable.distatis import DISTATIS as DISTATIS
from ._models.multitable.mfa import MFA as MFA
from ._models.multitable.rda import RDA as RDA
from ._models.multitable.statis import STATIS as STATIS
from ._models.neural.sorter import SpikeSorter as SpikeSorter
from ._models.neural.spike_triggered import SpikeTriggeredCovariance as SpikeTriggeredCovariance
from ._models.nonlinear.curves.elastic_map import ElasticMap as ElasticMap
from ._models.nonlinear.curves.principal_curve import PrincipalCurve as PrincipalCurve
from ._models.nonlinear.geodesic.pga import PGA as PGA
from ._models.nonlinear.kernel.kernel_pca import KernelPCA as KernelPCA
from ._models.nonlinear.kernel.pcoa import PCoA as PCoA
from ._models.pca.pca import PCA as PCA
from ._models.robust.pursuit import PrincipalComponentPursuit as PrincipalComponentPursuit
from ._models.robust.reweighted import RobustPCA as RobustPCA
from ._models.robust.reweighted import WeightedPCA as WeightedPCA
from ._models.tensor.mpca import MPCA as MPCA
from ._models.tensor.parafac import PARAFAC as PARAFAC
from ._models.tensor.tucker import Tucker as Tucker
