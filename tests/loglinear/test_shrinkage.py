import numpy as np
import pytest

from seqprob.models.shrinkage import estimate_concentration, log_evidence, shrunk

POOLED = np.array([0.5, 0.3, 0.2])


def test_the_evidence_is_the_product_of_the_shrunk_predictions():
    own, total = np.zeros(3), 0
    for outcome in (0, 2, 2, 1, 2):
        total += np.log(shrunk(own, POOLED, 4)[outcome])
        own[outcome] += 1
    assert log_evidence(own, POOLED, 4) == pytest.approx(total)


def test_the_concentration_is_recovered_and_is_large_where_units_are_alike():
    rng = np.random.default_rng(0)
    differing, alike = rng.multinomial(30, rng.dirichlet(6 * POOLED, 500)), rng.multinomial(30, POOLED, 500)
    assert estimate_concentration(differing, POOLED) == pytest.approx(6, rel=0.15)
    assert estimate_concentration(alike, POOLED) > 200
