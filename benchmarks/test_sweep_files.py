"""Saving, loading, reading pictures and drawing: work that is the same on every backend."""

from functools import lru_cache

import pytest

from benchmarks import file_cases, plot_cases

pytestmark = [pytest.mark.sweep, pytest.mark.filterwarnings("ignore:.*converged")]
CASES = file_cases.CASES | plot_cases.CASES
cases = pytest.mark.parametrize("name", CASES)


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """`case(name)` gives our function, and the peers' by name."""
    return lru_cache(maxsize=1)(lambda name: CASES[name](tmp_path_factory.mktemp("case")))


@cases
def test_ours(ours, place, case, name):
    if place.name != "numpy":
        pytest.skip("done on the host")
    ours(name, case(name)[0])


@cases
@pytest.mark.parametrize("which", range(2))
def test_peer(peer, case, name, which):
    rivals = list(case(name)[1].items())
    if which >= len(rivals):
        pytest.skip("no more peers")
    peer(name, *rivals[which])
