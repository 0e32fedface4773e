"""The ways in which a picture's ink may divide into characters."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from accel.data.framing import find_writing, resized
from accel.data.framing.ink import Ink
from accel.data.framing.layout import TALL, Line, cut, distance, find_lines
from accel.data.framing.marks import Mark, joined
from accel.data.framing.placing import placed
from accel.digits.classifier import DigitClassifier
from accel.digits.lattice import Candidate

MAX_CHARACTERS = 5000  # on one page
SURE = 0.95  # a mark that is read with more confidence is not cut
_MAX_CUT_MARKS = 200  # in one picture

# As shares of the height of the writing.
_USUAL_WIDTH = 0.8  # a wider mark is less likely to be one character, by this power
_WIDTH_POWER = 4
_WIDEST = 1.4  # character
_NARROWEST_PAIR = 0.7
_WIDEST_BREAK = 0.2  # within a character
_SPACE = 1.0  # beyond the line's usual gap
_PRINTED_SPACE = 0.3
_TALLEST_PRINT = 1.12

# The odds of each way to divide the ink, beside taking a mark for one character. They were chosen
# on pages made from held-out training digits.
_CUT_ODDS = 0.45
_STROKE_ODDS = 0.25  # and this for each stroke that the cut crosses
_JOIN_ODDS = 0.05
_PART_ODDS = 0.5  # the same where one of the marks is short
_BROKEN_ODDS = 2  # that a picture's only marks, stacked or nearly touching, are one character
_SMALL_ODDS = 0.3  # that a small mark is a character
_SPECK_ODDS = 0.05  # that it is none
_CROPPED_ODDS = 1  # the same for one at the picture's edge, where a neighbour may reach in


class Picture:
    """A picture's candidates for characters. Making one is the slow part of reading."""

    def __init__(self, model: DigitClassifier, image: Any, is_framed: bool = False) -> None:
        self.shape = model.image_shape_
        self.candidates: list[Candidate] = []
        self.lines: list[Line] = []
        self.plainness = 1.0  # the probability that it shows writing
        prepare = find_writing if model.reads_ink_ else resized
        found = image if is_framed else prepare(image, self.shape)
        if isinstance(found, Ink):
            self._find_candidates(found)
        elif found.max() > found.min():
            height, width = np.shape(image)[:2]
            self.candidates.append(Candidate(0, 1, 1, found, (0, 0, width, height)))

    def _find_candidates(self, ink: Ink) -> None:
        self.ink, self.lines = ink, find_lines(ink.marks[:MAX_CHARACTERS])
        self.pieces = [(mark, line) for line in self.lines for mark in line.pieces]
        self.plainness = ink.plainness([mark for mark, _ in self.pieces])
        if any(mark.height > TALL * self.lines[0].height for mark in ink.marks[MAX_CHARACTERS:]):
            self.plainness = 0  # some characters go unread
        self.candidates += self._uncut()

    def _candidate(self, start: float, stop: float, odds: float, mark: Mark) -> Candidate:
        rows, columns = self.ink.box_in_picture(mark)
        box = int(columns.start), int(rows.start), int(columns.stop), int(rows.stop)
        height = max(mark.height, self.pieces[int(start)][1].height)
        odds *= min(1, _USUAL_WIDTH * height / mark.width) ** _WIDTH_POWER
        return Candidate(start, stop, odds, placed(self.ink.pixels(mark), self.shape), box)

    def _uncut(self) -> Iterator[Candidate]:
        """Each piece alone, as a speck, and with those that follow it closely."""
        count, whole = len(self.pieces), self._as_one()
        yield from whole
        for start, (mark, line) in enumerate(self.pieces):
            is_small = mark.extent < TALL * line.height
            alone = self._candidate(start, start + 1, _SMALL_ODDS if is_small else 1, mark)
            if line.is_print and mark.height > _TALLEST_PRINT * line.height:  # a bracket, or a $
                alone.frame = np.zeros(self.shape, "uint8")
            yield alone
            if count > 1 and self._reaches_in(mark):
                yield Candidate(start, start + 1, _CROPPED_ODDS, None, alone.box)
            elif count > 1 and is_small:
                yield Candidate(start, start + 1, _SPECK_ODDS, None, alone.box)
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

    def _as_one(self) -> list[Candidate]:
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
        doubtful = [int(c.start) for c in alone if c.probability < SURE]
        if self.plainness < 0.1 or len(doubtful) > _MAX_CUT_MARKS:  # no cut would save it
            return
        for start in doubtful:
            mark, line = self.pieces[start]
            height = min(mark.height, line.height)
            if _NARROWEST_PAIR * height < mark.width < 12 * height:
                self.candidates += self._parts(start, cut(mark, height), height)

    def _parts(
        self, start: int, cuts: list[tuple[float, Mark]], height: float
    ) -> Iterator[Candidate]:
        count, (crossed, strips) = len(cuts), zip(*cuts, strict=True)
        for first in range(count):
            for last in range(first + 1, count + (first > 0)):
                part = joined(strips[first:last])
                if part.width > _WIDEST * height:
                    break
                if part.height > 0.5 * height:
                    odds = _CUT_ODDS * _STROKE_ODDS ** crossed[first] if first else 1
                    yield self._candidate(start + first / count, start + last / count, odds, part)

    def separators(self, path: list[Candidate], always_space: bool) -> list[str]:
        """What stands before each character: a new line, a space, a sign, or nothing."""
        if not self.lines:
            return [""]
        spaces = {id(line): _least_space(line) for line in self.lines}
        separators: list[str] = []
        before, its_line = self.pieces[0]
        for candidate in path:
            mark, line = self.pieces[int(candidate.start)]
            goes_on = bool(separators) and line is its_line
            left = before.middle if goes_on else -np.inf
            signs = [(sign, at) for sign, at in line.signs if left < at.middle < mark.middle]
            text = "\n" if separators and not goes_on else ""
            for sign, at in [*signs, ("", mark)]:
                if goes_on and (always_space or at.gaps(before)[1] > spaces[id(line)]):
                    text += " "
                text, before, goes_on = text + sign, at, True
            separators.append(text)
            before, its_line = self.pieces[int(np.ceil(candidate.stop)) - 1]
        return separators


def _least_space(line: Line) -> float:
    usual = float(np.median([a.gaps(b)[1] for a, b in pairwise(line.pieces)] or [0]))
    return (
        min(usual, 1.5 * line.height) + (_PRINTED_SPACE if line.is_print else _SPACE) * line.height
    )
