"""The places where a test or a benchmark can compute."""

import os
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from unittest import mock

import numpy as np
import pytest

import accel


@dataclass(frozen=True)
class Place:
    """A backend, and whether the data is handed over as that backend's own arrays."""

    name: str
    backend: str  # as `--backend` names it
    resident: bool = False
    kernels: str = "1"  # ACCEL_KERNELS

    @property
    def selection(self):
        name, _, device = self.backend.partition("-")
        if name in ("jax", "torch"):
            return name, device or "cpu"
        return "numpy" if name == "strict" else name, None

    @contextmanager
    def entered(self):
        with ExitStack() as stack:
            stack.enter_context(mock.patch.dict(os.environ, ACCEL_KERNELS=self.kernels))
            backend = stack.enter_context(accel.use_backend(*self.selection))
            if self.backend == "strict":
                import array_api_strict as strict

                flags = {"boolean_indexing": False, "data_dependent_shapes": False}
                stack.enter_context(strict.ArrayAPIStrictFlags(**flags))
            elif self.resident and backend.name == "jax":
                import jax

                stack.enter_context(jax.enable_x64(True))
            yield backend

    def asarray(self, x, dtype=None):
        """An input, as a caller in this place holds it. Host arrays are made read-only."""
        x = np.asarray(x, dtype).view()
        if self.backend == "strict":
            import array_api_strict as strict

            return strict.asarray(x, device=strict.Device("device1"))
        x.flags.writeable = False
        return accel.asarray(x) if self.resident else x

    def numpy(self, result):
        """A result as NumPy, after checking that it came back where the input was."""
        if self.resident:
            like = self.asarray([0.0])
            assert type(result) is type(like)
            assert result.device == like.device
        else:
            assert isinstance(result, np.ndarray | np.generic)
        return accel.to_numpy(result)


@cache
def _problem(backend):
    try:
        with Place(backend, backend).entered():
            return None
    except (accel.BackendError, ImportError) as error:
        return str(error)


def usable(config, places):
    """The places to run: all that load, or those named by `--backend`, which must load."""
    named = config.getoption("--backend")
    for option in ("--backend", "--require"):
        for backend in config.getoption(option) or ():
            if problem := _problem(backend):
                raise pytest.UsageError(f"{option} {backend}: {problem}")
    return [p for p in places if (p.backend in named if named else not _problem(p.backend))]
