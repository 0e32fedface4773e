"""Options shared by the tests and the benchmarks."""

import os

# JAX would otherwise take three quarters of a GPU that CuPy needs too.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        action="append",
        choices=["numpy", "jax", "strict", "cupy", "jax-cuda"],
        help="Run on this backend only (repeatable), and fail if it cannot load.",
    )
