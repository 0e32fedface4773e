"""`accel predict` with a model of images."""

import math
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from accel._errors import InputError
from accel.backends import spans_of
from accel.backends.threads import share_out
from accel.cli._shared import print_json
from accel.core.files import replacing
from accel.data.images import printable, read_image
from accel.data.stacks import Stack, open_stacks
from accel.digits.classifier import DigitClassifier
from accel.digits.picture import Picture
from accel.digits.reading import MIN_CONFIDENCE, Reading, read_pictures

_PIECE_PIXELS = 4_000_000
_PIECE_FILES = 32  # files are slow to read, and progress should show


def predict_images(
    model: DigitClassifier,
    inputs: tuple[Path, ...],
    as_json: bool,
    min_confidence: float | None,
    annotate: Path | None,
) -> None:
    """Print what every image in these files and folders says."""
    from tqdm import tqdm

    threshold = MIN_CONFIDENCE if min_confidence is None else min_confidence
    stacks = open_stacks(inputs, model.image_shape_)
    names = [name for stack in stacks for name in _names(stack)]
    copies = iter(_places(stacks, annotate) if annotate else ())
    readings: list[Reading] = []
    with tqdm(total=len(names), unit=" images", disable=None, leave=False, delay=1) as progress:
        for stack in stacks:
            for pictures, originals in _pieces(model, stack):
                found = read_pictures(model, pictures, threshold)
                for original, reading, path in zip(originals, found, copies, strict=False):
                    _write_copy(original(), reading, path)
                readings += found
                progress.update(len(found))
    results = zip(names, readings, strict=True)
    if as_json:
        print_json([{"input": name, **_fields(reading)} for name, reading in results])
    else:
        click.echo("\n".join(f"{name}\t{_text(reading)}" for name, reading in results))


def _fields(reading: Reading) -> dict[str, Any]:
    return reading._asdict() | {"characters": [found._asdict() for found in reading.characters]}


def _text(reading: Reading) -> str:
    if reading.label is None:
        return "(unsure)" if reading.characters else "(blank)"
    return str(reading.label).replace("\n", " | ")  # one line for each input


def _names(stack: Stack) -> list[str]:
    if stack.files:
        return [printable(path) for path in stack.files]
    name = printable(stack.path)
    return [name] if stack.count == 1 else [f"{name}[{k}]" for k in range(stack.count)]


def _places(stacks: list[Stack], folder: Path) -> list[Path]:
    """A PNG for each image, laid out in `folder` as the inputs are below their common folder."""
    files = [path.absolute() for stack in stacks for path in stack.files or [stack.path]]
    sources = [Path(os.path.normpath(name)) for name in files]
    root, places = Path(os.path.commonpath([path.parent for path in sources])), []
    taken: dict[Path, Path] = {}
    counts = [n for stack in stacks for n in ([1] * stack.count if stack.files else [stack.count])]
    for source, count in zip(sources, counts, strict=True):
        for suffix in [""] if count == 1 else [f"-{k}" for k in range(count)]:
            place = folder / source.relative_to(root).with_name(f"{source.stem}{suffix}.png")
            while taken.setdefault(place, source) != source:  # a.jpg beside a.png
                place = place.with_name(f"{place.stem}{source.suffix}.png")
            places.append(place)
    for path in {path.resolve() for path in files} & {place.resolve() for place in places}:
        raise InputError(f"--annotate would write over the input {path}; name another folder")
    return places


def _write_copy(image: np.ndarray, reading: Reading, path: Path) -> None:
    from accel.digits.annotation import annotated

    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        annotated(image, reading).save(draft, "PNG", compress_level=1)


def _pieces(
    model: DigitClassifier, stack: Stack
) -> Iterator[tuple[list[Picture], list[Callable[[], np.ndarray]]]]:
    """Some pictures at a time, each with a way to get its pixels again."""
    shape = model.image_shape_
    if stack.files:
        for span in spans_of(stack.count, _PIECE_FILES):
            originals = [partial(read_image, path) for path in stack.files[span]]
            shares = share_out(lambda own: [Picture(model, get()) for get in own], originals)
            yield [picture for share in shares for picture in share], list(originals)
        return
    if stack.count == 1 and stack.size[1] == math.prod(shape):
        raise InputError(
            f"{stack.path} has shape {stack.size}, as if each row were an image; need "
            f"(count, {shape[0]}, {shape[1]})"
        )
    for images in stack.pieces(max(1, _PIECE_PIXELS // math.prod(stack.size))):
        # The classifier takes arrays of its own size as it took those that it learnt from.
        framed = np.full(len(images), stack.size == shape)
        if stack.kind == "npy" and model.reads_ink_:
            framed &= ~_on_light_paper(images)
        pictures = [Picture(model, *pair) for pair in zip(images, framed.tolist(), strict=True)]
        yield pictures, [image.view for image in images]


def _on_light_paper(images: np.ndarray) -> np.ndarray:
    low, high = (end(images, axis=(1, 2)).astype(float) for end in (np.min, np.max))
    return np.median(1.0 * images[:, [0, 0, -1, -1], [0, -1, 0, -1]], axis=1) > (low + high) / 2
