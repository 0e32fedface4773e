"""Recognising characters: a classifier of framed images, and reading whole pictures with it."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from accel.digits.classifier import DigitClassifier
    from accel.digits.drawn import drawn_digits
    from accel.digits.reading import Character, Reading, read

__all__ = ["Character", "DigitClassifier", "Reading", "drawn_digits", "read"]
__getattr__, __dir__, _ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "classifier": ["DigitClassifier"],
        "drawn": ["drawn_digits"],
        "reading": ["Character", "Reading", "read"],
    },
)
