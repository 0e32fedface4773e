"""Choosing among overlapping candidates for characters, and how sure that choice is."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_BEAM = 8
_MIN_PROBABILITY = 1e-3  # so that some path always remains


@dataclass(eq=False)
class Candidate:
    """A possible character. It covers a stretch of the picture's pieces, which are counted in
    reading order; a fraction is a cut through one."""

    start: float
    stop: float
    odds: float  # before the classifier has seen it
    frame: np.ndarray | None  # None for a speck, which adds nothing to the text
    box: tuple[int, int, int, int]
    best: int = -1  # the place of its class, once it is classified
    probability: float = 1.0  # that it is a character, and of that class
    is_character: float = 1.0

    @property
    def is_cut(self) -> bool:
        return bool(self.start % 1 or self.stop % 1)


class _Text(NamedTuple):
    """All the paths up to one place that read the same. Odds are logarithms."""

    total: float
    best: float
    path: tuple[Candidate, ...]  # that has the best


def best_path(candidates: list[Candidate]) -> Iterator[tuple[Candidate, float]]:
    """The likeliest characters, each with the probability that the ink is divided so."""
    stretch: list[Candidate] = []
    end = 0.0
    for candidate in sorted(candidates, key=lambda c: c.start):
        if stretch and candidate.start >= end:  # no candidate reaches across
            yield from _best_text(stretch, end)
            stretch = []
        stretch.append(candidate)
        end = max(end, candidate.stop)
    if stretch:
        yield from _best_text(stretch, end)


def _best_text(stretch: list[Candidate], end: float) -> list[tuple[Candidate, float]]:
    """A beam search. Paths that cut differently but read the same add their odds."""
    if len(stretch) == 1:
        return [(stretch[0], 1.0)]
    texts: dict[float, dict[tuple[int, ...], _Text]] = defaultdict(dict)
    texts[stretch[0].start][()] = _Text(0, 0, ())
    for candidate in stretch:
        step = math.log(candidate.odds * max(candidate.probability, _MIN_PROBABILITY) + 1e-300)
        added = () if candidate.frame is None else (candidate,)
        beam = sorted(texts[candidate.start].values(), key=lambda text: -text.total)[:_BEAM]
        for before in beam:
            new = _Text(before.total + step, before.best + step, before.path + added)
            labels = tuple(c.best for c in new.path)
            if old := texts[candidate.stop].get(labels):
                better = new if new.best > old.best else old
                new = better._replace(total=float(np.logaddexp(old.total, new.total)))
            texts[candidate.stop][labels] = new
    winner = max(texts[end].values(), key=lambda text: text.total)
    share = 1 / sum(math.exp(text.total - winner.total) for text in texts[end].values())
    if any(candidate.is_cut for candidate in winner.path):  # a cut can spoil both of its sides
        share = share**2 * min(candidate.probability for candidate in winner.path)
    return [(candidate, share) for candidate in winner.path]
