"""From a classifier's scores to probabilities that mean what they say.

An image is a character with one probability, and if so is of each class with another.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from accel.backends import Array, Backend
from accel.core.state import State
from accel.numerics.softmax import softmax

_FOLDS = 4
_ENOUGH = 1000  # held-out images
_STRANGE_SHARE = 0.02  # of what a model is shown, taken to be no character
_RIDGE = 1e-3


class Calibration(NamedTuple):
    sharpness: float  # the class scores times this are logits
    # The log odds of being a character: a constant, and weights for the screen's score, for the
    # best class score, and for the scores' squared distance from one-hot.
    character: tuple[float, ...]


# For a model that has none of its own: that of one fitted to MNIST, with no screen.
USUAL = Calibration(12.4, (3.1, 0.0, 3.5, -9.2))


def from_state(state: State) -> Calibration:
    if "calibration" not in state:
        return USUAL
    section = state.section("calibration")
    character = section.items("character", float)
    section.require(len(character) == len(USUAL.character), "character")
    return Calibration(section.value("sharpness", float), tuple(character))


def probabilities(
    backend: Backend, calibration: Calibration, scores: Array, screen: Array
) -> Array:
    """`(count, classes)`, from the class scores and the screen's score `(count,)`.

    A row falls short of 1 by the probability that its image is no character.
    """
    xp, (bias, *weights) = backend.xp, calibration.character
    evidence = _evidence(xp, scores, screen)
    odds = bias + sum(weight * x for weight, x in zip(weights, evidence, strict=True))
    is_character = (1 + xp.tanh(odds / 2))[:, None] / 2
    classes = softmax(backend, "probability", calibration.sharpness * scores)
    return is_character * classes


def _evidence(xp: Any, scores: Array, screen: Array) -> tuple[Array, ...]:
    best = xp.max(scores, axis=1)
    return screen, best, xp.vecdot(scores, scores) - 2 * best + 1


def calibrate(
    fit: Callable[[np.ndarray, np.ndarray, np.ndarray], Any],
    terms: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    strange: np.ndarray,
) -> tuple[Calibration, Any]:
    """A calibration, from models that `fit(terms, labels, weights)` makes without the images that
    they then score; and the screen, a model that tells `terms` from the `strange` ones."""
    classes, terms = int(codes.max()) + 1, np.concatenate([terms, strange])
    codes = np.concatenate([codes, np.full(len(strange), -1)])
    is_real = codes >= 0
    weights = np.concatenate([weights, np.full(len(strange), weights.sum() / 2 / len(strange))])
    held, scores, screened = [], [], []
    for out in folds(codes):
        train = ~out & is_real
        model = fit(terms[train], codes[train], weights[train])
        screen = fit(terms[~out], is_real[~out], weights[~out])
        found = np.zeros((out.sum(), classes))
        found[:, model.classes_] = model._apply(model._class_scores, terms[out])
        held.append(np.flatnonzero(out))
        scores.append(found)
        screened.append(screen.decision_function(terms[out]))
    if not held:  # nothing shows how good the model is, so a perfect score stands for 90%
        return USUAL._replace(sharpness=math.log(9 * (classes - 1) or 1)), None
    if len(held) > 1:  # the images are few, so all are needed
        screen = fit(terms, is_real, weights)
    rows = np.concatenate(held)
    return fitted(np.vstack(scores), np.hstack(screened), codes[rows], weights[rows]), screen


def folds(codes: np.ndarray) -> Iterator[np.ndarray]:
    """Masks of images to hold out, until there are enough. A class's only image is never held."""
    fold = np.empty(len(codes), int)
    fold[np.argsort(codes, kind="stable")] = np.arange(len(codes)) % _FOLDS
    counts = np.bincount(codes + 1)
    fold[counts[codes + 1] < 2] = -1
    total = 0
    for k in range(_FOLDS if np.count_nonzero(counts[1:]) > 1 else 0):
        if real := int(np.sum((fold == k) & (codes >= 0))):
            yield fold == k
        if (total := total + real) >= _ENOUGH:
            return


def fitted(
    scores: np.ndarray, screen: np.ndarray, codes: np.ndarray, weights: np.ndarray
) -> Calibration:
    """By maximum likelihood on held-out scores. A code of -1 marks what is no character."""
    real = codes >= 0
    (sharpness,) = _conditional_logit(scores[real, :, None], codes[real], weights[real])
    evidence = np.column_stack([np.ones(len(codes)), *_evidence(np, scores, screen)])
    choices = np.stack([np.zeros_like(evidence), evidence], axis=1)
    shares = np.where(real, 1 - _STRANGE_SHARE, _STRANGE_SHARE)
    weights = weights * shares / np.where(real, weights[real].sum(), weights[~real].sum())
    character = _conditional_logit(choices, 1 * real, weights)
    return Calibration(max(float(sharpness), 1e-3), tuple(character.tolist()))


def _conditional_logit(choices: np.ndarray, chosen: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Coefficients under which the softmax of `choices @ coefficients` best explains `chosen`."""
    from scipy import optimize, special

    count, options, size = choices.shape
    weights = weights / weights.mean()
    # Platt's targets: a few images, all of them right, prove no certainty.
    doubt = 1 / (count + 2)
    targets = np.full((count, options), doubt / options)
    targets[np.arange(count), chosen] += 1 - doubt

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        logs = special.log_softmax(choices @ coefficients, axis=1)
        slope = np.tensordot(weights[:, None] * (np.exp(logs) - targets), choices, 2)
        penalty = _RIDGE * coefficients
        return penalty @ coefficients / 2 - weights @ np.vecdot(targets, logs), slope + penalty

    return optimize.minimize(loss, np.zeros(size), jac=True).x
