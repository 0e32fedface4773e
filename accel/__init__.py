"""Classical machine learning and image features on NumPy, CuPy, JAX or PyTorch."""

from typing import TYPE_CHECKING

import lazy_loader

from accel._errors import InputError

if TYPE_CHECKING:
    from accel import backends, data, digits, evaluation, features, models, plots, report, study
    from accel.backends import BackendError, asarray, to_numpy, use_backend
    from accel.data import load_mnist
    from accel.storage import load, save

__version__ = "0.1.0"
__all__ = [
    "BackendError",
    "InputError",
    "asarray",
    "backends",
    "data",
    "digits",
    "evaluation",
    "features",
    "load",
    "load_mnist",
    "models",
    "plots",
    "report",
    "save",
    "study",
    "to_numpy",
    "use_backend",
]
__getattr__, _, _ = lazy_loader.attach(
    __name__,
    submodules=[
        "backends",
        "data",
        "digits",
        "evaluation",
        "features",
        "models",
        "plots",
        "report",
        "storage",
        "study",
    ],
    submod_attrs={
        "backends": ["BackendError", "asarray", "to_numpy", "use_backend"],
        "data": ["load_mnist"],
        "storage": ["load", "save"],
    },
)


def __dir__() -> list[str]:
    return sorted(__all__)
