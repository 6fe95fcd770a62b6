import itertools

import numpy as np
import pytest
from truth import RCase

import karhunen as kh

METHODS = [(kh.RDA, "rda_partial"), (kh.CanonicalCA, "cca_partial")]


def assert_like(found, expected, count=999):
    """Within four standard errors of the shuffling."""
    assert np.all(np.abs(found - expected) <= 4 * np.sqrt(expected * (1 - expected) / count) + 1e-3)


@pytest.mark.parametrize(("method", "name"), METHODS)
def test_conditions_and_strata_against_vegan(method, name):
    case = RCase(name)
    sites = case.tables[1].drop(columns="Moisture")
    result = kh.analyze(case.X, method(None, conditions="A1", strata="Use"), y=sites)
    case.check(
        eigenvalues=result.model.eigenvalues_,
        r2=[result.statistics["r2"]],
        f=result.tables["permutation_tests"]["pseudo_f"][:1],
    )
    assert_like(result.statistics["p_value"], case["p_value"])


@pytest.mark.parametrize(("method", "name"), METHODS)
def test_marginal_tests_against_vegan(method, name):
    case, names = RCase(name), ["Management", "A1", "Use"]
    for order in itertools.islice(itertools.permutations(names), 0, 6, 3):
        tests = kh.analyze(case.X, method(), y=case.tables[1][list(order)]).tables[
            "constraint_tests"
        ]
        case.check(margin_f=tests["pseudo_f"][names])
        if method is kh.RDA:
            assert_like(tests["p_value"][names].to_numpy(), case["margin_p_value"])
