"""MNIST, and any data set that is laid out like it."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from accel._errors import InputError
from accel.data.idx import read_idx

_SHIPPED = Path(__file__).parent / "digits"


class Dataset(NamedTuple):
    """Images of shape (count, height, width), and one label for each."""

    train_images: np.ndarray
    train_labels: np.ndarray
    test_images: np.ndarray
    test_labels: np.ndarray


def load_mnist(directory: str | os.PathLike[str] | None = None) -> Dataset:
    """The 60,000 training and 10,000 test digits that ship with accel.

    With `directory`, read the four IDX files there instead, gzipped or not, under their usual
    names: `train-images-idx3-ubyte`, `t10k-labels-idx1-ubyte`, `emnist-digits-test-images-...`.
    """
    folder = _SHIPPED if directory is None else Path(directory)
    with ThreadPoolExecutor(2) as pool:
        train, test = pool.map(partial(_read_part, folder), ("train", "t10k|test"))
    if train[0].shape[1:] != test[0].shape[1:]:
        raise InputError(
            f"{folder}: the training images are {train[0].shape[1:]} but the test images are "
            f"{test[0].shape[1:]}; both must have one size"
        )
    return Dataset(*train, *test)


def _read_part(folder: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    image_file, label_file = _find(folder, part, "images", 3), _find(folder, part, "labels", 1)
    images, labels = read_idx(image_file), read_idx(label_file)
    if images.ndim != 3 or images.size == 0:
        raise InputError(f"{image_file} has shape {images.shape}; need (count, height, width)")
    if labels.shape != images.shape[:1]:
        raise InputError(
            f"{label_file} has shape {labels.shape}; need one label for each of the "
            f"{len(images):,} images in {image_file.name}"
        )
    return images, labels


def _find(folder: Path, part: str, kind: str, axes: int) -> Path:
    pattern = re.compile(
        rf"((?:[^.].*[-_])?(?:{part}))[-_]{kind}[-._]idx{axes}[-_]\w+(\.gz)?", re.I
    )
    found = {}
    for path in sorted(folder.iterdir(), reverse=True):  # an unpacked copy wins over its archive
        if (match := pattern.fullmatch(path.name)) and path.is_file():
            found[match[1]] = path
    if not found:
        usual = f"{part.split('|')[0]}-{kind}-idx{axes}-ubyte"
        raise FileNotFoundError(f"{folder} has no file named like {usual} or {usual}.gz")
    if len(found) > 1:
        names = ", ".join(sorted(path.name for path in found.values()))
        raise InputError(f"{folder} holds several data sets ({names}); give each its own folder")
    return found.popitem()[1]
