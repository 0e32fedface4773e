"""Fixtures that time accel and its peers side by side, and the closing table of ratios.

A workload is a pytest-benchmark group. `ours` times accel in every available place, and `peer`
times another library. Both make one first call, kept apart, and then warm calls.
"""

import time

import numpy as np
import pytest

import accel
from benchmarks.ratios import ratio_table
from tests.places import Place, usable

PLACES = [
    Place("numpy", "numpy"),
    Place("jax", "jax"),
    Place("cupy, with transfer", "cupy"),
    Place("cupy", "cupy", resident=True),
    Place("jax-cuda, with transfer", "jax-cuda"),
    Place("jax-cuda", "jax-cuda", resident=True),
]
NO_KERNELS = Place("numpy, kernels off", "numpy", kernels="0")
WARM_SECONDS = 1.0

_results = []


def pytest_addoption(parser):
    parser.addoption("--no-peers", action="store_true", help="Time accel alone.")


def pytest_configure(config):
    config.addinivalue_line("markers", "kernels: also time NumPy with the fused kernels off")
    config.addinivalue_line("markers", "large: needs minutes, or many gigabytes")


def pytest_generate_tests(metafunc):
    if "place" in metafunc.fixturenames:
        kernels = metafunc.definition.get_closest_marker("kernels") is not None
        places = usable(metafunc.config, PLACES + [NO_KERNELS] * kernels)
        metafunc.parametrize("place", places, ids=lambda place: place.name)


def _time(benchmark, workload, name, run, *, is_peer, scale=1.0):
    start = time.perf_counter()
    result = run()
    first = time.perf_counter() - start
    # Small calls earn their kernel only after a while, so warm up by time and not by count.
    calls, again = 0, time.perf_counter()
    while time.perf_counter() - start < WARM_SECONDS / 4:
        run()
        calls += 1
    each = (time.perf_counter() - again) / calls if calls else first
    rounds = 1 if first > 10 else int(np.clip(WARM_SECONDS / each, 3 if is_peer else 5, 500))
    benchmark.group = workload
    benchmark.pedantic(run, rounds=rounds)
    if benchmark.stats is not None:
        warm = benchmark.stats.stats.median
        row = {"workload": workload, "name": name, "peer": is_peer}
        benchmark.extra_info.update(row, first=first * scale, warm=warm * scale)
        _results.append(benchmark.extra_info)
    return result


@pytest.fixture
def ours(benchmark, place):
    """`ours(workload, fn, *arrays)` times `fn(*arrays)` to the end of the device's work.

    Returns the result of the first call.
    """

    def run(workload, fn, *arrays):
        with place.entered() as backend:
            placed = [backend.wait(place.asarray(x)) if place.resident else x for x in arrays]
            return _time(
                benchmark, workload, place.name, lambda: backend.wait(fn(*placed)), is_peer=False
            )

    return run


@pytest.fixture
def peer(benchmark, request):
    """`peer(workload, name, fn)` times `fn()`. If that is 1/k of the work, pass `scale=k`."""
    if request.config.getoption("--no-peers"):
        pytest.skip("--no-peers")
    return lambda workload, name, fn, scale=1.0: _time(
        benchmark, workload, name, fn, is_peer=True, scale=scale
    )


@pytest.fixture(scope="session")
def mnist():
    return accel.load_mnist()


@pytest.fixture(scope="session")
def digits(mnist):
    return np.concatenate([mnist.train_images, mnist.test_images])


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter):
    if _results:
        terminalreporter.section("ratios: the peer's time over accel's")
        terminalreporter.write_line(ratio_table(_results))
