"""The reference is made of docstrings: they must be complete, match the code, and run."""

import ast
import doctest
import inspect
import re
from functools import reduce
from importlib import import_module

import numpy as np
import pytest

from accel.estimator.fitted import _declared
from accel.estimator.summary import Summary
from accel.models.curves.interface import CurveFits
from accel.models.many.interface import LeastSquaresResult
from accel.models.many.sums import Fits
from accel.tables.model import TableModel

PACKAGES = ["", ".data", ".digits", ".evaluation", ".features", ".models", ".plots"]
EXPORTS = {f"accel{name}": import_module(f"accel{name}").__all__ for name in PACKAGES} | {
    "accel.report": ["write_report"],
    "accel.study": ["run_study"],
}
RESULTS = [CurveFits, Fits, LeastSquaresResult, Summary, TableModel]  # returned, and not exported
COMMON_ATTRIBUTES = {"n_features_in_", "feature_names_in_"}  # in the docstring of `accel.models`


def public_objects():
    for module, names in EXPORTS.items():
        for name in sorted(names):
            if not inspect.ismodule(found := getattr(import_module(module), name)):
                yield found


def is_made_by_users(thing):
    """False for errors and results, which need no example."""
    is_error_or_tuple = inspect.isclass(thing) and issubclass(thing, Exception | tuple)
    return not is_error_or_tuple and thing not in RESULTS


def methods(thing):
    members = inspect.getmembers(thing, inspect.isfunction) if inspect.isclass(thing) else []
    return [method for name, method in members if name[0] != "_"]


OBJECTS = list(dict.fromkeys([*public_objects(), *RESULTS]))
USED = [thing for thing in OBJECTS if is_made_by_users(thing)]
CALLED = USED + [method for thing in OBJECTS for method in methods(thing)]


def each(things):
    return pytest.mark.parametrize("thing", things, ids=lambda thing: thing.__qualname__)


def section(thing, title):
    """For each name under this heading, its type and its description."""
    text = inspect.cleandoc(thing.__doc__ or "")
    body = re.search(rf"^{title}\n-+\n(.*?)(?=\n\n\w+\n-+\n|\Z)", text, re.S | re.M)
    entries = {}
    for head, description in re.findall(r"^(\S.*)((?:\n .*)*)", body[1] if body else "", re.M):
        names, _, kind = head.partition(" : ")
        for name in names.split(", "):
            entries[name.lstrip("*")] = kind, description.strip()
    return entries


def parameters(thing):
    return {name: p for name, p in inspect.signature(thing).parameters.items() if name != "self"}


def resolve(name, thing):
    """What `name` means in a docstring: a method of the same class, or an export."""
    exports = {found.__name__: found for found in OBJECTS}
    first, *rest = name.split(".")
    if first in exports:
        return reduce(getattr, rest, exports[first])
    return getattr(exports[thing.__qualname__.split(".")[0]], name)


@each(dict.fromkeys(OBJECTS + CALLED))
def test_has_a_docstring(thing):
    assert thing.__doc__


@each(CALLED)
def test_parameters_and_defaults(thing):
    documented, actual = section(thing, "Parameters"), parameters(thing)
    assert documented.keys() == actual.keys()
    for name, (kind, description) in documented.items():
        default = actual[name].default
        if actual[name].kind in (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD):
            continue
        if not kind:
            other = re.match(r"As for `([\w.]+)`", description)
            assert other, f"{name} needs a type, or a description that starts 'As for `name`'"
            assert parameters(resolve(other[1], thing))[name].default == default, name
        elif default is inspect.Parameter.empty:
            assert "default=" not in kind, name
        else:
            assert "default=" in kind, name
            assert repr(ast.literal_eval(kind.partition("default=")[2])) == repr(default), name


@each([thing for thing in OBJECTS if hasattr(thing, "fit")])
def test_fitted_attributes(thing):
    assert section(thing, "Attributes").keys() == _declared(thing).keys() - COMMON_ATTRIBUTES


@each(USED)
def test_example(thing, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(thing.__doc__, {"np": np}, thing.__name__, "", 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(example)
    assert attempted and not failed
