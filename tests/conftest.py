"""The `xp` fixture, which runs a test in every place, and shared data."""

import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

import accel
from accel.cli import main
from tests.places import Place, usable

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

PLACES = [
    Place("numpy", "numpy", kernels="0"),
    Place("jax", "jax", kernels="0"),
    Place("jax-arrays", "jax", resident=True, kernels="0"),
    Place("torch", "torch", kernels="0"),
    Place("torch-arrays", "torch", resident=True, kernels="0"),
    Place("strict", "strict", resident=True),
    Place("cupy", "cupy", kernels="0"),
    Place("cupy-arrays", "cupy", resident=True, kernels="0"),
    Place("jax-cuda", "jax-cuda", kernels="0"),
    Place("jax-cuda-arrays", "jax-cuda", resident=True, kernels="0"),
    Place("torch-cuda", "torch-cuda", kernels="0"),
    Place("torch-cuda-arrays", "torch-cuda", resident=True, kernels="0"),
]
KERNEL_PLACES = [
    Place("numpy-kernels", "numpy", kernels="always"),
    Place("jax-arrays-kernels", "jax", resident=True, kernels="always"),
    Place("torch-arrays-kernels", "torch", resident=True, kernels="always"),
    Place("cupy-kernels", "cupy"),
    Place("cupy-arrays-kernels", "cupy", resident=True),
    Place("jax-cuda-kernels", "jax-cuda"),
    Place("jax-cuda-arrays-kernels", "jax-cuda", resident=True),
    Place("torch-cuda-kernels", "torch-cuda"),
    Place("torch-cuda-arrays-kernels", "torch-cuda", resident=True),
]


def pytest_configure(config):
    config.addinivalue_line("markers", "xp: runs in every place (set on all that use the fixture)")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "xp" in item.fixturenames:
            item.add_marker("xp")


def pytest_sessionstart(session):
    usable(session.config, [])  # a named backend that cannot load ends the run


def pytest_generate_tests(metafunc):
    if "xp" in metafunc.fixturenames:
        has_kernels = metafunc.definition.path.parent.name == "features"
        places = usable(metafunc.config, PLACES + KERNEL_PLACES * has_kernels)
        metafunc.parametrize("xp", places, ids=lambda place: place.name, indirect=True)


@pytest.fixture
def xp(request):
    """Make inputs with `xp.asarray`, and read results with `xp.numpy`."""
    with request.param.entered():
        yield request.param


@pytest.fixture(autouse=True)
def _default_environment(monkeypatch):
    for name in ("ACCEL_BACKEND", "ACCEL_DEVICE", "ACCEL_KERNELS", "ACCEL_THREADS"):
        monkeypatch.delenv(name, raising=False)
    # A kernel that came between two calls would change the last digits of the second.
    monkeypatch.setattr("accel.backends.kernels.cache._in_background", lambda work: work())


@pytest.fixture(scope="session")
def mnist():
    return accel.load_mnist()


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("ACCEL_REFERENCE_DATA")
    if not folder:
        pytest.skip("ACCEL_REFERENCE_DATA does not name the folder of reference data sets")
    return Path(folder)


@pytest.fixture
def cli():
    """Run the command line in this process: `cli("info", "--json").stdout`."""
    return lambda *args: CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)
