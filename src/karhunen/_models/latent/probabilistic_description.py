"""The tables and words of a probabilistic PCA."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from karhunen._models.latent.probabilistic_fit import plain_pca
from karhunen._models.pca.options import options_of
from karhunen._models.pca.spectrum import parallel_analysis, whole_spectrum
from karhunen._results.clouds import by_component, cloud, variance_table
from karhunen._results.description import Description
from karhunen._sources.device import on_host
from karhunen._tables.names import plural
from karhunen._tables.study import Study
from karhunen._tables.table import as_table

if TYPE_CHECKING:
    from karhunen._models.latent.probabilistic import ProbabilisticPCA


def describe(model: "ProbabilisticPCA", study: Study) -> Description:
    table, (p, k) = study.table, model._loadings.shape
    names, noise = table.column_labels, float(model.noise_variance_)
    kept = variance_table(model.explained_variance_, model.explained_variance_ratio_)
    variances = np.sum(model._loadings**2, axis=1) + model._noise
    correlations = model._loadings / np.sqrt(variances)[:, None]
    likelihoods = {"log_likelihood": on_host(model.score_samples(table))}
    found = Description(
        title="Probabilistic PCA",
        methods=f"Columns were centred{' and scaled to unit variance' * model.scale}. The model "
        "of Tipping and Bishop (1999) was fitted by maximum likelihood, so variances divide by n.",
        tables={
            "eigenvalues": kept,
            "components": kept,
            "column_coordinates": by_component(model.loadings_, names),
            "column_correlations": by_component(correlations, names),
            "column_cos2": by_component(correlations**2, names),
            **cloud("row", study.index, on_host(model._scores(table)), None, study.masses),
            "row_likelihood": pd.DataFrame(likelihoods, study.index),
        },
        notes=["Each column was standardised, so that its unit does not matter."] * model.scale,
        ddof=None if model.scale else 0,
    )
    if (extra := study.extra_rows) is not None:
        found.tables |= cloud("supplementary_row", extra.index, model._scores(extra), None, None)
    settings = options_of(plain_pca(model, k), table).settings
    if study.blank is None and model.n_iter_ == 1:
        whole = whole_spectrum(table.weighted(study.weights).source, settings)
        listed = max(whole.rank, k)
        spectrum = whole.deviations[:listed] ** 2, whole.shares[:listed]
        found.tables["eigenvalues"] = variance_table(*spectrum)
    else:
        _add_blanks(found, model, study)
    if model.n_components is None:
        horn = parallel_analysis(table, study.weights, settings)
        found.findings.append(horn.reason)
        found.methods += " The number of components was chosen by parallel analysis (Horn 1965)."
        found.statistics["recommended_components"] = horn.count
    parameters = p * k - k * (k - 1) / 2 + 1 + p
    found.statistics |= {
        "noise_variance": noise,
        "mutual_information": model.mutual_information_,
        "log_likelihood": model.log_likelihood_,
        "bic": float(parameters * np.log(study.sample_size) - 2 * model.log_likelihood_),
    }
    found.findings.append(
        f"The noise has a variance of {noise:.4g} in each {'standardised ' * model.scale}column. "
        f"A row's scores carry {model.mutual_information_ / np.log(2):.2f} bits about its signal. "
        f"The log-likelihood is {model.log_likelihood_:,.2f}."
    )
    return found


def _add_blanks(found: Description, model: "ProbabilisticPCA", study: Study) -> None:
    p, k = model._loadings.shape
    spectrum = np.r_[model.explained_variance_, np.full(p - k, model.noise_variance_)]
    listed = max(min(p, study.n_rows - 1), k)
    found.tables["eigenvalues"] = variance_table(spectrum, spectrum / spectrum.sum())[:listed]
    values = study.table.dense()
    rows, columns = np.nonzero(np.isnan(values))
    filled, errors = model.impute(as_table(values), return_std=True)
    cells = {
        "column": study.table.column_labels[columns],
        "estimate": filled[rows, columns],
        "standard_error": errors[rows, columns],
    }
    found.tables["estimated_cells"] = pd.DataFrame(cells, study.index[rows])
    found.notes += [
        f"{plural(len(rows), 'missing cell was', 'missing cells were')} left out of the "
        "likelihood, and then estimated from the model.",
        "The eigenvalues are the model's, so those after the components all equal the noise.",
    ]
    found.methods += (
        f" Missing cells ({len(rows):,}, or {len(rows) / values.size:.1%}) were taken to be "
        "missing at random, and the likelihood of the others was maximised by EM."
    )
