"""Written by `make catalogue`."""

from karhunen import errors as errors
from karhunen import plot as plot
from karhunen._analysis.analyze import analyze as analyze
from karhunen._analysis.bootstrap import bootstrap as bootstrap
from karhunen._analysis.components import choose_components as choose_components
from karhunen._files.export import export as export
from karhunen._files.models.archive import load as load
from karhunen._files.models.archive import save as save
from karhunen._files.read_table import read_table as read_table
from karhunen._files.scan import scan as scan
from karhunen._models.categorical.ca import CA as CA
from karhunen._models.categorical.dca import DCA as DCA
from karhunen._models.categorical.famd import FAMD as FAMD
from karhunen._models.categorical.mca import MCA as MCA
from karhunen._models.fields.eof import EOF as EOF
from karhunen._models.latent.canonical import CanonicalCorrelation as CanonicalCorrelation
from karhunen._models.latent.discriminant import LDA as LDA
from karhunen._models.latent.factors.estimator import FactorAnalysis as FactorAnalysis
from karhunen._models.latent.probabilistic import ProbabilisticPCA as ProbabilisticPCA
from karhunen._models.linear.monitor import PCAMonitor as PCAMonitor
from karhunen._models.linear.pcr import PCR as PCR
from karhunen._models.linear.sparse import SparsePCA as SparsePCA
from karhunen._models.multitable.canonical_ca import CanonicalCA as CanonicalCA
from karhunen._models.multitable.coinertia import Coinertia as Coinertia
from karhunen._models.multitable.distatis import DISTATIS as DISTATIS
from karhunen._models.multitable.mfa import MFA as MFA
from karhunen._models.multitable.rda import RDA as RDA
from karhunen._models.multitable.statis import STATIS as STATIS
from karhunen._models.neural.covariance import SpikeTriggeredCovariance as SpikeTriggeredCovariance
from karhunen._models.neural.sorter import SpikeSorter as SpikeSorter
from karhunen._models.nonlinear.curves.elastic_map import ElasticMap as ElasticMap
from karhunen._models.nonlinear.curves.principal_curve import PrincipalCurve as PrincipalCurve
from karhunen._models.nonlinear.geodesic.estimator import PGA as PGA
from karhunen._models.nonlinear.kernel.estimator import KernelPCA as KernelPCA
from karhunen._models.pca.estimator import PCA as PCA
from karhunen._models.robust.pursuit import PrincipalComponentPursuit as PrincipalComponentPursuit
from karhunen._models.robust.robpca import RobustPCA as RobustPCA
from karhunen._models.robust.weighted import WeightedPCA as WeightedPCA
from karhunen._models.tensor.mpca import MPCA as MPCA
from karhunen._models.tensor.parafac import PARAFAC as PARAFAC
from karhunen._models.tensor.tucker import Tucker as Tucker
from karhunen._report.report import report as report
from karhunen._results.result import Result as Result

__version__: str
