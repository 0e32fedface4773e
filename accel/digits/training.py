"""The models that `accel mnist` stores."""

from typing import Any

import numpy as np

from accel.digits.calibration import folds
from accel.digits.classifier import DigitClassifier
from accel.digits.description import RECIPES
from accel.models import KernelClassifier

# Chosen on held-out training digits by benchmarks/choose_settings.py.
_READER_PRODUCTS = 2500
_READER_ALPHA = 0.1
_NON_DIGITS = 2000
_TRIAL_IMAGES = 10_000  # at most
_TRIAL_CENTRES = 700


def digit_reader(images: np.ndarray, labels: np.ndarray, model: str) -> DigitClassifier:
    """A classifier of MNIST's digits and of drawn ones, which also knows letters for no digits."""
    from accel.digits.drawn import drawn_digits, drawn_non_digits

    drawn, drawn_labels = drawn_digits()
    options: dict[str, Any] = {"n_products": _READER_PRODUCTS, "alpha": _READER_ALPHA}
    reader = DigitClassifier(model=model, **(options if model == "quadratic" else {}))
    return reader._fit_images(
        np.concatenate([images, drawn]),
        np.concatenate([labels, drawn_labels]),
        strange=drawn_non_digits(_NON_DIGITS, np.random.default_rng(0)),
    )


def best_recipe(images: np.ndarray, labels: np.ndarray, usual: str) -> str:
    """The recipe under which a small kernel classifier does best on held-out training images.

    It is `usual` unless another wins by more than chance would give.
    """
    some = np.random.default_rng(0).permutation(len(images))[:_TRIAL_IMAGES]
    codes = np.unique(labels[some], return_inverse=True)[1]
    right = {}
    for name, description in RECIPES.items():
        features, model = description.of(images[some]), KernelClassifier(n_centres=_TRIAL_CENTRES)
        hits = [
            model.fit(features[~out], codes[~out]).predict(features[out]) == codes[out]
            for out in folds(codes)
        ]
        right[name] = np.concatenate([np.zeros(0, bool), *hits])
    other = max(right, key=lambda name: right[name].sum())
    gain = right[other].sum() - right[usual].sum()
    differences = (right[other] != right[usual]).sum()
    return other if gain > np.sqrt(differences) else usual
