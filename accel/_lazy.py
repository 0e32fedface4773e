"""Public names that load on first use, so that importing a package stays quick."""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any


def lazy_names(package: str, homes: dict[str, str]) -> tuple[Callable[[str], Any], Any]:
    """`__getattr__` and `__dir__` for a package. `homes` maps a submodule to the names, separated
    by spaces, that it provides; a public, direct submodule is itself a name. A home that starts
    with `..` lies beside the package."""
    home_of = {name: home for home, names in homes.items() for name in names.split()}
    modules = [home for home in homes if not home.startswith("_") and "." not in home]

    def find(name: str) -> Any:
        if name in modules:
            return import_module(f"{package}.{name}")
        if name not in home_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        home = home_of[name]
        value = getattr(import_module(home if home[0] == "." else f".{home}", package), name)
        setattr(sys.modules[package], name, value)
        return value

    return find, lambda: sorted({*modules, *sys.modules[package].__all__})
