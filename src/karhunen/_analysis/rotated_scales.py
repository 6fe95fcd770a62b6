"""What SPSS gives beside rotated components: KMO, Bartlett's test and the scales' reliability."""

import numpy as np
import pandas as pd

from karhunen._models.latent.factors import adequacy, factor_description
from karhunen._models.pca.pca import PCA
from karhunen._results.description import Description
from karhunen._results.result import axis_names
from karhunen._roles.study import Study

_MOST_COLUMNS = 500


def add_scales(description: Description, model: object, study: Study) -> None:
    """Add those tables and sentences, if the model is a rotated PCA of a table in memory."""
    source, names = study.table.source, study.table.column_labels
    is_rotated = isinstance(model, PCA) and model.rotation and model.center
    if not (is_rotated and source.storage == "memory" and 1 < len(names) <= _MOST_COLUMNS):
        return
    weights, values = study.masses * study.sample_size, study.table.dense().astype(float)
    covariance = adequacy.pairwise_covariance(values, weights)
    if not (np.isfinite(covariance).all() and covariance.diagonal().all()):
        return
    roots, n = np.sqrt(covariance.diagonal()), study.sample_size
    if study.blank is not None:  # The harmonic mean over the pairs, as a factor analysis counts.
        n = float(1 / np.mean(1 / ((~study.blank.T * weights) @ ~study.blank)))
    matrix, tables = covariance / roots / roots[:, None], description.tables
    spectrum = adequacy.Inspection.of(matrix)
    if spectrum.inverse is not None and (statistics := adequacy.factorability(matrix, spectrum, n)):
        kmo = pd.Series(adequacy.sampling_adequacy(matrix, spectrum.inverse)[1], names)
        tables["column_summary"] = tables["column_summary"].assign(kmo=kmo)
        tables["factor_tests"] = factor_description.test_table(statistics)
        description.statistics |= statistics
        description.findings += factor_description.adequacy_findings(statistics, kmo)
        description.methods += " Adequacy was judged by KMO and Bartlett's test of sphericity."
    pattern = tables["column_coordinates"]
    if model.scale is not True:  # type: ignore[attr-defined]
        pattern = tables["column_correlations"]
    if scales := adequacy.scale_tables(pattern, covariance):
        tables |= scales
        description.closing += adequacy.scale_findings(scales, axis_names(model))
        description.methods += " Scales were measured by Cronbach's alpha and McDonald's omega."
