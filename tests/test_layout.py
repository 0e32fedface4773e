"""Rules of the source's shape that the import contracts in pyproject.toml cannot state."""

import re
import tomllib
from collections import Counter
from pathlib import Path

from accel.backends import Backend
from accel.backends.numpy_backend import NumpyBackend

ROOT = Path(__file__).parent.parent
ABOVE_THE_SHIM = [*ROOT.glob("features/**/*.py")] + [
    path
    for path in ROOT.glob("accel/**/*.py")
    if not {"backends", "features"} & set(path.parts[-3:])
]
SOURCE = [*ABOVE_THE_SHIM, *ROOT.glob("backends/**/*.py")]


def test_the_shim_is_thin_and_documented():
    manual = (ROOT / "docs" / "development" / "architecture.md").read_text(encoding="utf-8")
    methods = [n for n in dir(NumpyBackend) if n[0] != "_" and callable(getattr(NumpyBackend, n))]
    assert len(methods) <= 25
    assert [
        name for name in methods if not hasattr(Backend, name) or f"`{name}`" not in manual
    ] == []


def test_nothing_above_the_shim_sets_its_policy():
    policy = re.compile(r"\.is_gpu|\.resident|backend\._|\.block_bytes|blas_threads")
    assert [p.name for p in ABOVE_THE_SHIM if policy.search(p.read_text(encoding="utf-8"))] == []


def test_folders_are_small():
    assert max(Counter(path.parent for path in SOURCE).values()) <= 15


def test_every_package_is_installed():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    folders = {".".join(path.parent.relative_to(ROOT).parts) for path in SOURCE}
    names = {name if name.startswith("accel") else f"accel.{name}" for name in folders}
    assert names == set(settings["tool"]["setuptools"]["packages"])
