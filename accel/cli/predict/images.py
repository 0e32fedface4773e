"""`accel predict` with a model of images."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from accel._errors import InputError
from accel.cli._shared import print_json
from accel.data.framing import frame
from accel.data.images import printable
from accel.data.stacks import Stack, open_stacks

if TYPE_CHECKING:
    from accel.digits import DigitClassifier

_PIECE_PIXELS = 4_000_000


def predict_images(model: "DigitClassifier", inputs: tuple[Path, ...], as_json: bool) -> None:
    """Print the label of every image in these files and folders; a blank page has none."""
    from tqdm import tqdm

    shape = (model.image_shape_[0], model.image_shape_[1])
    stacks = open_stacks(inputs, shape)
    names = [name for stack in stacks for name in _names(stack)]
    labels: list[Any] = []
    with tqdm(total=len(names), unit=" images", disable=None, leave=False, delay=1) as progress:
        for stack in stacks:
            for images in _prepared(stack, shape):
                inked = images.max(axis=(1, 2)) > images.min(axis=(1, 2))
                found = model.predict(images).tolist()
                labels += [label if ink else None for label, ink in zip(found, inked, strict=True)]
                progress.update(len(images))
    results = zip(names, labels, strict=True)
    if as_json:
        print_json([{"input": name, "label": label} for name, label in results])
    else:
        click.echo("\n".join(f"{name}\t{'(blank)' if x is None else x}" for name, x in results))


def _names(stack: Stack) -> list[str]:
    if stack.files:
        return [printable(path) for path in stack.files]
    name = printable(stack.path)
    return [name] if stack.count == 1 else [f"{name}[{k}]" for k in range(stack.count)]


def _prepared(stack: Stack, shape: tuple[int, int]) -> Iterator[np.ndarray]:
    """Pieces in the form that the model learnt from. Image files come framed. An array of the
    model's size is in that form already, unless it is a .npy file of dark ink on light paper."""
    if stack.count == 1 and stack.size[1] == math.prod(shape) and not stack.files:
        raise InputError(
            f"{stack.path} has shape {stack.size}, as if each row were an image; need "
            f"(count, {shape[0]}, {shape[1]})"
        )
    for images in stack.pieces(max(1, _PIECE_PIXELS // math.prod(stack.size))):
        if stack.size != shape:
            yield np.stack([frame(image, shape) for image in images])
        elif stack.kind != "npy":
            yield images
        else:
            # Arrays are often normalised, but the model needs a background of zero.
            pixels = images.astype("float64" if images.dtype.itemsize > 2 else "float32")
            pixels -= pixels.min(axis=(1, 2), keepdims=True)
            ground = np.median(pixels[:, [0, 0, -1, -1], [0, -1, 0, -1]], axis=1)
            for k in np.flatnonzero(ground > pixels.max(axis=(1, 2)) / 2):
                pixels[k] = frame(images[k], shape)
            yield pixels
