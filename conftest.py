"""Options shared by the tests and the benchmarks."""

import os

# JAX would otherwise take three quarters of a GPU that CuPy needs too.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
BACKENDS = ["numpy", "jax", "strict", "cupy", "jax-cuda", "torch", "torch-cuda"]


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        action="append",
        choices=BACKENDS,
        help="Run on this backend only (repeatable), and fail if it cannot load.",
    )
    parser.addoption(
        "--require",
        action="append",
        choices=BACKENDS,
        help="Fail if this backend cannot load (repeatable). Others still run where they load.",
    )
