"""Knowing a category again when another program has spelled it differently."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

_NUMBER = re.compile(r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[+-]?[0-9]{1,3})?", re.I)
_MIDNIGHT = re.compile(r"(?<=\d{4}-\d\d-\d\d)[T ]00:00:00(\.0+)?$")
_TRUTHS = {"true": Decimal(1), "false": Decimal(0)}


def meaning(label: str) -> Decimal | str:
    """What `True` shares with `true`, `01` with `1`, `1,5` with `1.50`, a day with its midnight."""
    label = unicodedata.normalize("NFC", label).strip()
    if _NUMBER.fullmatch(label):
        return Decimal(label.replace(",", "."))
    return _TRUTHS.get(label.lower(), _MIDNIGHT.sub("", label))


def recognised(labels: Iterable[str], categories: Sequence[str]) -> dict[str, str]:
    """The category of each label that has one: itself, or else the only one that means the same."""
    known, labels = set(categories), set(labels)
    found = {label: label for label in labels & known}
    if len(found) < len(labels):
        by_meaning: dict[Decimal | str, list[str]] = {}
        for category in categories:
            by_meaning.setdefault(meaning(category), []).append(category)
        for label in labels - known:
            if len(alike := by_meaning.get(meaning(label), [])) == 1:
                found[label] = alike[0]
    return found


def spelled(value: Any) -> str:
    if (
        isinstance(value, float | np.floating) and value.is_integer()
    ):  # a missing value turns 1 into 1.0
        value = int(value)
    return value.decode() if isinstance(value, bytes) else str(value)


def in_order(labels: Iterable[str]) -> list[str]:
    """Numbers by size, words by the alphabet."""
    try:
        return sorted(sorted(labels), key=float)
    except ValueError:
        return sorted(labels)
