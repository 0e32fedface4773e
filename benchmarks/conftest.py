"""Fixtures that time accel and its peers side by side, and the closing table of ratios.

A workload is a pytest-benchmark group. `ours` times accel in every available place, and `peer`
times another library. Both make one first call, kept apart, and then warm calls.
"""

import time
from importlib.metadata import distributions, version

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import accel
from accel.backends import survey
from benchmarks.ratios import ratio_table
from tests.places import Place, usable

PLACES = [
    Place("numpy", "numpy"),
    Place("jax", "jax"),
    Place("torch", "torch"),
    Place("cupy, with transfer", "cupy"),
    Place("cupy", "cupy", resident=True),
    Place("jax-cuda, with transfer", "jax-cuda"),
    Place("jax-cuda", "jax-cuda", resident=True),
    Place("torch-cuda", "torch-cuda", resident=True),
]
# For the features: each CPU library on its own arrays, and each library without the fused kernels.
KERNEL_PLACES = [
    Place("jax arrays", "jax", resident=True),
    Place("tensors", "torch", resident=True),
    *(Place(f"{name}, kernels off", name, kernels="0") for name in ("numpy", "jax", "torch")),
    *(Place(f"{x}, kernels off", x, True, "0") for x in ("cupy", "jax-cuda", "torch-cuda")),
]
WARM_SECONDS = 0.4
MAX_SCALE = 100

_BLAS = [x for x in threadpool_info() if x["user_api"] == "blas"]  # NumPy's, before any other loads
_results = []
_notes = {}


def pytest_addoption(parser):
    parser.addoption("--no-peers", action="store_true", help="Time accel alone.")
    parser.addoption("--quick", action="store_true", help="Fewer rounds, for a rented machine.")


def pytest_configure(config):
    config.addinivalue_line("markers", "kernels: also time device arrays, and with kernels off")
    config.addinivalue_line("markers", "sweep: one cell of the sweep over untuned inputs")
    config.addinivalue_line("markers", "large: needs minutes, or many gigabytes")


def pytest_generate_tests(metafunc):
    if "place" in metafunc.fixturenames:
        kernels = metafunc.definition.get_closest_marker("kernels") is not None
        places = usable(metafunc.config, PLACES + KERNEL_PLACES * kernels)
        metafunc.parametrize("place", places, ids=lambda place: place.name)


def _time(request, workload, name, run, *, is_peer, on_gpu, scale=1.0):
    assert scale <= MAX_SCALE, "a time that is scaled up so far proves nothing"
    benchmark, quick = request.getfixturevalue("benchmark"), request.config.getoption("--quick")
    seconds, least = (WARM_SECONDS / 4, 3) if quick else (WARM_SECONDS, 9)
    start = time.perf_counter()
    result = run()
    first = each = time.perf_counter() - start
    # Small calls earn their kernel only after a while, so warm up by time and not by count.
    # A slow first call of a peer needs no second; one of ours may have been compiling.
    spent = first if first > (2.5 * seconds if is_peer else 8) else 0.0
    while spent < seconds / 2:
        start = time.perf_counter()
        run()
        each, before = time.perf_counter() - start, each
        compiled = each > 0.02 + 20 * before  # and so the warming starts again
        spent = 0.0 if compiled else spent + each
    rounds = (
        1 if each > 5 * seconds else int(np.clip(seconds / each, 3 if each > 1 else least, 300))
    )
    benchmark.group = workload
    benchmark.pedantic(run, rounds=rounds)
    if benchmark.stats is not None:
        warm = benchmark.stats.stats.median
        row = {
            "workload": workload,
            "name": name,
            "peer": is_peer,
            "on_gpu": on_gpu,
            "quick": quick,
        }
        benchmark.extra_info.update(row, first=first * scale, warm=warm * scale)
        _results.append(benchmark.extra_info)
    return result


@pytest.fixture(autouse=True)
def _compile_before_timing(monkeypatch):
    """A kernel is compiled in the call that earns it, and not beside a later measurement."""
    monkeypatch.setattr("accel.backends.kernels.cache._in_background", lambda work: work())


@pytest.fixture
def ours(request, place):
    """`ours(workload, fn, *arrays)` times `fn(*arrays)` to the end of the device's work.

    Returns the result of the first call.
    """

    def run(workload, fn, *arrays):
        if place.name == "jax-cuda" and "new count" in workload:
            pytest.skip("JAX compiles again for each shape of its own arrays")
        with place.entered() as backend:
            placed = [backend.wait(place.asarray(x)) if place.resident else x for x in arrays]

            def call():
                return backend.wait(fn(*placed))

            return _time(request, workload, place.name, call, is_peer=False, on_gpu=place.resident)

    return run


@pytest.fixture
def timed(request):
    """`timed(workload, name, fn)` times accel on the CPU, in a way that no place describes."""
    return lambda workload, name, fn: _time(
        request, workload, name, fn, is_peer=False, on_gpu=False
    )


@pytest.fixture
def peer(request):
    """`peer(workload, name, fn)` times `fn()`. If that is 1/k of the work, pass `scale=k`.

    `on_gpu` marks a peer whose data is on the GPU already.
    """
    if request.config.getoption("--no-peers"):
        pytest.skip("--no-peers")
    return lambda workload, name, fn, scale=1.0, on_gpu=False: _time(
        request, workload, name, fn, is_peer=True, on_gpu=on_gpu, scale=scale
    )


@pytest.fixture
def note():
    """`note(what, figure)` records a measurement that is not a time, for the published page."""
    return _notes.__setitem__


@pytest.fixture(scope="session")
def mnist():
    return accel.load_mnist()


@pytest.fixture(scope="session")
def digits(mnist):
    return np.concatenate([mnist.train_images, mnist.test_images])


@pytest.fixture
def gpu():
    try:
        with accel.use_backend("cupy") as backend:
            yield backend
    except accel.BackendError as error:
        pytest.skip(str(error))


def pytest_collection_modifyitems(items):
    # In a sweep, all contenders for one cell run together, while its input is in the cache.
    def cell(item):
        given = item.callspec.params
        return item.path, given["name"], given.get("feature") or given.get("work")

    swept = [item for item in items if item.get_closest_marker("sweep")]
    order = {key: k for k, key in enumerate(dict.fromkeys(map(cell, swept)))}
    items[:] = [item for item in items if item not in swept] + sorted(
        swept, key=lambda item: order[cell(item)]
    )


def pytest_benchmark_update_machine_info(machine_info):
    machine_info["accel"] = {
        "backends": survey(),
        "blas": [f"{x['internal_api']} {x.get('architecture', '')}".strip() for x in _BLAS[:1]],
        "versions": {name: version(name) for name in _installed()},
    }


def _installed():
    names = "numpy numba jax torch cupy-cuda12x cupy-cuda13x scikit-learn scikit-learn-intelex glum"
    names += " scikit-image opencv-python-headless fasthog nifty-ls polars-ds"
    return [name for name in names.split() if any(distributions(name=name))]


def pytest_benchmark_update_json(output_json):
    output_json["notes"] = _notes
    for benchmark in output_json["benchmarks"]:
        benchmark["stats"].pop("data", None)


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter):
    if _results:
        terminalreporter.section("ratios: the peer's time over accel's")
        terminalreporter.write_line(ratio_table(_results))
    for what, figure in _notes.items():
        terminalreporter.write_line(f"{what}: {figure}")
