"""The t and F distributions, against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from accel.estimator.distributions import f_tail, t_beyond, t_tails

DOFS = [1, 2, 2.5, 7, 30, 1999, 2001, 1e5, 1e7]


@pytest.mark.parametrize("dof", [*DOFS, np.inf])
def test_t_and_its_inverse(dof):
    t = np.r_[0, np.geomspace(1e-6, 35, 200), np.inf, np.nan]
    with np.errstate(invalid="ignore"):
        assert_allclose(t_tails(-t, dof), 2 * stats.t.sf(t, dof), rtol=3e-9)
    for tails in (1e-12, 1e-3, 0.05, 0.5, 0.999):
        assert_allclose(t_beyond(tails, dof), stats.t.isf(tails / 2, dof), rtol=1e-9)


@pytest.mark.parametrize("below", DOFS)
@pytest.mark.parametrize("above", [1, 2, 9, 300, 16_000])
def test_f(above, below):
    f = np.r_[np.geomspace(1e-3, 1e3, 100), np.linspace(0.9, 1.1, 20)]
    assert_allclose(f_tail(f, above, below), stats.f.sf(f, above, below), rtol=1e-8, atol=1e-200)
