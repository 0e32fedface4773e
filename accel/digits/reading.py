"""Reading a picture: each way to divide its ink into characters is weighed by the classifier."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from accel.core import options
from accel.data.framing import find_writing, resized
from accel.data.framing.ink import Ink
from accel.data.framing.layout import Line, cut, distance, find_lines
from accel.data.framing.marks import Mark, joined
from accel.data.framing.placing import placed
from accel.digits.classifier import DigitClassifier

MIN_CONFIDENCE = 0.5
MAX_CHARACTERS = 5000  # on one page

# As shares of the height of the writing.
_WIDEST = 1.4  # character
_USUAL_WIDTH = 0.8  # a wider mark is less likely to be one character, by this power
_WIDTH_POWER = 4
_NARROWEST_PAIR = 0.7
_WIDEST_BREAK = 0.2  # within a character
_SPACE = 1.0  # beyond the line's usual gap
# The odds of each way to divide the ink, beside taking a mark for one character.
_CUT_ODDS = 0.15
_JOIN_ODDS = 0.05
_PART_ODDS = 0.5  # the same where one of the marks is short
_BROKEN_ODDS = 2  # that a picture's only marks, stacked or nearly touching, are one character
_SMALL_ODDS = 0.3  # that a small mark is a character
_SPECK_ODDS = 0.05  # that it is none
_CROPPED_ODDS = 1  # the same for one at the picture's edge, where a neighbour may reach in
_SURE = 0.95  # a mark that is read with more confidence is not cut
_MAX_CUT_MARKS = 200  # in one picture
_BEAM = 8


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


@dataclass(eq=False)
class _Candidate:
    """A possible character. It covers a stretch of the picture's pieces, which are counted in
    reading order; a fraction is a cut through one."""

    start: float
    stop: float
    odds: float
    frame: np.ndarray | None  # None for a speck
    box: tuple[int, int, int, int]
    best: int = -1  # the place of its class
    probability: float = 1.0


class Picture:
    """A picture's candidates for characters. Making one is the slow part of reading."""

    def __init__(self, model: DigitClassifier, image: Any, is_framed: bool = False) -> None:
        self.shape = model.image_shape_
        self.candidates: list[_Candidate] = []
        self.lines: list[Line] = []
        self.plainness = 1.0
        found = (
            image
            if is_framed
            else (find_writing if model.reads_ink_ else resized)(image, self.shape)
        )
        if isinstance(found, Ink):
            self.ink, self.lines = found, find_lines(found.marks[:MAX_CHARACTERS])
            self.pieces = [(mark, line) for line in self.lines for mark in line.pieces]
            self.plainness = found.plainness([mark for mark, _ in self.pieces])
            self.candidates += self._uncut()
        elif found.max() > found.min():
            height, width = np.shape(image)[:2]
            self.candidates.append(_Candidate(0, 1, 1, found, (0, 0, width, height)))

    def _candidate(self, start: float, stop: float, odds: float, mark: Mark) -> _Candidate:
        rows, columns = self.ink.box_in_picture(mark)
        box = int(columns.start), int(rows.start), int(columns.stop), int(rows.stop)
        odds *= (
            min(1, _USUAL_WIDTH * max(mark.height, self.pieces[int(start)][1].height) / mark.width)
            ** _WIDTH_POWER
        )
        return _Candidate(start, stop, odds, placed(self.ink.pixels(mark), self.shape), box)

    def _uncut(self) -> Iterator[_Candidate]:
        """Each piece alone, as a speck, and with those that follow it closely."""
        count, whole = len(self.pieces), self._as_one()
        yield from whole
        for start, (mark, line) in enumerate(self.pieces):
            is_small = mark.extent < 0.55 * line.height
            alone = self._candidate(start, start + 1, _SMALL_ODDS if is_small else 1, mark)
            yield alone
            if count > 1 and self._reaches_in(mark):
                yield _Candidate(start, start + 1, _CROPPED_ODDS, None, alone.box)
            elif count > 1 and is_small:
                yield _Candidate(start, start + 1, _SPECK_ODDS, None, alone.box)
            for stop, (other, its_line) in enumerate(self.pieces[start + 1 : start + 3], start + 2):
                if its_line is not line or mark.gaps(other)[1] > _WIDEST_BREAK * line.height:
                    break
                is_part = min(mark.height, other.height) < 0.7 * line.height
                mark = joined([mark, other])
                fits = mark.width <= _WIDEST * max(mark.height, line.height)
                if fits and not (whole and stop - start == count):
                    yield self._candidate(start, stop, _PART_ODDS if is_part else _JOIN_ODDS, mark)

    def _reaches_in(self, mark: Mark) -> bool:
        """Whether this may be part of a neighbour, which the crop has cut off."""
        main, shape = self.ink.marks[0], self.ink.depth.shape
        shared = -mark.gaps(main)[0]  # rows
        return any(mark.sides_reached(shape, 0)) and shared < 0.4 * main.height

    def _as_one(self) -> list[_Candidate]:
        """All the pieces as one character, if they are few and close."""
        whole, marks = self.ink.character, [mark for mark, _ in self.pieces]
        is_all = whole.mass > 0.95 * sum(mark.mass for mark in marks)
        if len(marks) < 2 or not is_all or whole.extent > 3 * max(m.extent for m in marks):
            return []
        is_broken = (
            len(self.lines) > 1 or max(map(distance, marks, marks[1:])) < 0.12 * whole.extent
        )
        odds = _BROKEN_ODDS if is_broken else _JOIN_ODDS
        return [self._candidate(0, len(marks), odds, whole)]

    def cut_doubtful(self) -> None:
        """Add the parts of pieces that are wide, and do not read well whole."""
        if not self.lines:
            return
        alone = [c for c in self.candidates if c.stop - c.start == 1 and c.frame is not None]
        doubtful = [int(c.start) for c in alone if c.probability < _SURE]
        if self.plainness < 0.1 or len(doubtful) > _MAX_CUT_MARKS:  # no cut would save it
            return
        for start in doubtful:
            mark, line = self.pieces[start]
            height = min(mark.height, line.height)
            if _NARROWEST_PAIR * height < mark.width < 12 * height:
                self.candidates += self._parts(start, cut(mark, height), height)

    def _parts(self, start: int, strips: list[Mark], height: float) -> Iterator[_Candidate]:
        count = len(strips)
        for first in range(count):
            for last in range(first + 1, count + (first > 0)):
                part = joined(strips[first:last])
                if part.width > _WIDEST * height:
                    break
                if part.height > 0.5 * height:
                    odds = _CUT_ODDS if first else 1
                    yield self._candidate(start + first / count, start + last / count, odds, part)

    def reading(self, classes: list[Any], min_confidence: float) -> Reading:
        found = [
            (c, c.probability * share * self.plainness) for c, share in _best_path(self.candidates)
        ]
        characters = [
            Character(
                classes[c.best] if sure >= min_confidence else None, classes[c.best], sure, c.box
            )
            for c, sure in found
        ]
        if not characters:
            return Reading(None, None, None, [])
        gaps = self._separators([c for c, _ in found], classes)
        guess = characters[0].guess
        if len(characters) > 1 or gaps[0]:
            guess = "".join(f"{gap}{c.guess}" for gap, c in zip(gaps, characters, strict=True))
        confidence = min(c.confidence for c in characters)
        return Reading(
            guess if confidence >= min_confidence else None, guess, confidence, characters
        )

    def _separators(self, path: list[_Candidate], classes: list[Any]) -> list[str]:
        """What stands before each character: a new line, a space, a sign, or nothing."""
        if not self.lines:
            return [""]
        separators, before = [], None
        always_space = any(len(str(label)) > 1 for label in classes)  # they are words
        for candidate in path:
            mark, line = self.pieces[int(candidate.start)]
            left, text = -np.inf, ""
            if before is not None and before[1] is not line:
                text = "\n"
            elif before is not None:
                left = before[0].middle
                usual = np.median([a.gaps(b)[1] for a, b in pairwise(line.pieces)] or [0])
                spaced = (
                    mark.gaps(before[0])[1] > min(usual, 1.5 * line.height) + _SPACE * line.height
                )
                text = " " if spaced or always_space else ""
            signs = [sign for sign, at in line.signs if left < at.middle < mark.middle]
            separators.append(text + "".join(signs[:1]))
            before = self.pieces[int(np.ceil(candidate.stop)) - 1]
        return separators


def read_pictures(
    model: DigitClassifier, pictures: Sequence[Picture], min_confidence: float
) -> list[Reading]:
    """`read` of each, with the classifier's work done in batches."""
    _classify(model, pictures)
    for picture in pictures:
        picture.cut_doubtful()
    _classify(model, pictures)
    classes = model.classes_.tolist()
    return [picture.reading(classes, min_confidence) for picture in pictures]


def _classify(model: DigitClassifier, pictures: Sequence[Picture]) -> None:
    new = [c for p in pictures for c in p.candidates if c.best < 0 and c.frame is not None]
    if new:
        probabilities = model._apply(model._confidences, np.array([c.frame for c in new]))
        found = probabilities.argmax(axis=1).tolist(), probabilities.max(axis=1).tolist()
        for candidate, best, probability in zip(new, *found, strict=True):
            candidate.best, candidate.probability = best, probability


def _best_path(candidates: list[_Candidate]) -> Iterator[tuple[_Candidate, float]]:
    """The likeliest characters, each with the share of the odds that its stretch of text has."""
    stretch: list[_Candidate] = []
    end = 0.0
    for candidate in sorted(candidates, key=lambda c: c.start):
        if stretch and candidate.start >= end:  # no candidate reaches across
            yield from _best_text(stretch, end)
            stretch = []
        stretch.append(candidate)
        end = max(end, candidate.stop)
    if stretch:
        yield from _best_text(stretch, end)


def _best_text(stretch: list[_Candidate], end: float) -> Iterator[tuple[_Candidate, float]]:
    """A beam search. Paths that cut differently but read the same add their odds."""
    if len(stretch) == 1:
        return iter([(stretch[0], 1.0)])
    texts: dict[float, dict[tuple[int, ...], list[Any]]] = defaultdict(dict)
    texts[stretch[0].start][()] = [0.0, 0.0, ()]  # log odds of all its paths, and of the best; that
    for c in stretch:
        step, own = np.log(c.odds * max(c.probability, 1e-3)), () if c.frame is None else (c,)
        for text, (total, best, path) in sorted(texts[c.start].items(), key=lambda x: -x[1][0])[
            :_BEAM
        ]:
            entry = texts[c.stop].setdefault(
                text + tuple(x.best for x in own), [-np.inf, -np.inf, ()]
            )
            entry[0] = np.logaddexp(entry[0], total + step)
            if best + step > entry[1]:
                entry[1:] = best + step, path + own
    total, _, path = max(texts[end].values(), key=lambda entry: entry[0])
    share = 1 / sum(np.exp(entry[0] - total) for entry in texts[end].values())
    return ((candidate, float(share)) for candidate in path)
