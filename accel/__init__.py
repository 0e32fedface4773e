"""Classical machine learning and image features on NumPy, CuPy or JAX."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that `import accel` and `accel --help` stay quick.
_MODULES = ("backends", "data", "features", "models")
_HOMES = {
    "BackendError": "backends",
    "asarray": "backends",
    "to_numpy": "backends",
    "use_backend": "backends",
    "load_mnist": "data",
}

__all__ = [
    "BackendError",
    "asarray",
    "backends",
    "data",
    "features",
    "load_mnist",
    "models",
    "to_numpy",
    "use_backend",
]

if TYPE_CHECKING:
    from accel import backends, data, features, models
    from accel.backends import BackendError, asarray, to_numpy, use_backend
    from accel.data import load_mnist


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"accel.{name}")
    if name in _HOMES:
        return getattr(import_module(f"accel.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'accel' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
