"""Reading a picture: each way to divide its ink into characters is weighed by the classifier."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from accel.core import options
from accel.digits.classifier import DigitClassifier
from accel.digits.lattice import Candidate, best_path
from accel.digits.picture import SURE, Picture

MIN_CONFIDENCE = 0.5
# Among characters that read well, a mark of their shape has so many times the odds of being one.
_TEXT_ODDS = 5


class Character(NamedTuple):
    """One character of a `Reading`.

    Attributes
    ----------
    label : one of the model's classes, or None
        None if the confidence is under the threshold.
    guess : one of the model's classes
    confidence : float
        The probability that the guess is right.
    box : tuple of int
        Left, top, right and bottom in the picture's pixels, as Pillow's `crop` takes them.
    """

    label: Any
    guess: Any
    confidence: float
    box: tuple[int, int, int, int]


class Reading(NamedTuple):
    """What `read` finds in a picture.

    Attributes
    ----------
    label : a class, str or None
        The guess, or None if the picture is blank or the confidence is under the threshold.
    guess : a class, str or None
        The class of one character, or the text of several. None if the picture is blank.
    confidence : float or None
        That of the least sure character.
    characters : list of Character
        In reading order.
    """

    label: Any
    guess: Any
    confidence: float | None
    characters: list[Character]


def read(model: DigitClassifier, image: Any, min_confidence: float = MIN_CONFIDENCE) -> Reading:
    """Find the characters in a picture, and read them in order, line by line.

    Parameters
    ----------
    model : DigitClassifier
        A fitted one.
    image : array of shape (height, width), or with a last axis of RGB or RGBA
        A scan or a photograph, as `accel.data.read_image` gives it.
    min_confidence : float, default=0.5
        Under this, a label is None.

    Returns
    -------
    Reading

    Examples
    --------
    >>> import numpy as np
    >>> from accel.digits import DigitClassifier, drawn_digits, read
    >>> images, labels = drawn_digits(200)
    >>> model = DigitClassifier(n_products=10).fit(images, labels)
    >>> read(model, 255 - np.hstack(images[[7, 2, 4]])).label
    '724'
    """
    options.number("min_confidence", min_confidence)
    model._require_fit()
    return read_pictures(model, [Picture(model, image)], min_confidence)[0]


def read_pictures(
    model: DigitClassifier, pictures: Sequence[Picture], min_confidence: float
) -> list[Reading]:
    """`read` of each, with the classifier's work done in batches."""
    _classify(model, pictures)
    for picture in pictures:
        picture.cut_doubtful()
    _classify(model, pictures)
    classes = model.classes_.tolist()
    return [_reading(picture, classes, min_confidence) for picture in pictures]


def _classify(model: DigitClassifier, pictures: Sequence[Picture]) -> None:
    new = [c for p in pictures for c in p.candidates if c.best < 0 and c.frame is not None]
    if new:
        probabilities = model._apply(model._confidences, np.array([c.frame for c in new]))
        found = (x(probabilities, axis=1).tolist() for x in (np.argmax, np.max, np.sum))
        for candidate, *values in zip(new, *found, strict=True):
            candidate.best, candidate.probability, candidate.is_character = values


def _reading(picture: Picture, classes: list[Any], min_confidence: float) -> Reading:
    path = list(best_path(picture.candidates))
    if not path:
        return Reading(None, None, None, [])
    is_text = sum(candidate.probability > SURE for candidate, _ in path) > max(len(path) / 2, 1)
    characters = []
    for candidate, share in path:
        probability = _in_text(candidate) if is_text else candidate.probability
        confidence, guess = picture.plainness * share * probability, classes[candidate.best]
        label = guess if confidence >= min_confidence else None
        characters.append(Character(label, guess, confidence, candidate.box))
    are_words = len(path) > 1 and any(len(str(name)) > 1 for name in classes)
    gaps = picture.separators([candidate for candidate, _ in path], are_words)
    if gaps != [""]:
        guess = "".join(f"{gap}{found.guess}" for gap, found in zip(gaps, characters, strict=True))
    confidence = min(found.confidence for found in characters)
    return Reading(guess if confidence >= min_confidence else None, guess, confidence, characters)


def _in_text(candidate: Candidate) -> float:
    left, top, right, bottom = candidate.box
    if candidate.is_cut or right - left > 1.2 * (bottom - top):
        return candidate.probability
    return min(
        candidate.probability * _TEXT_ODDS / (1 + (_TEXT_ODDS - 1) * candidate.is_character), 1.0
    )
