"""MNIST, and any data set that is laid out like it."""

import os
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from accel._errors import InputError
from accel.backends.cores import worker_count
from accel.backends.threads import start
from accel.data.idx import idx_shape, read_idx

_SHIPPED = Path(__file__).parent / "digits"


class Dataset(NamedTuple):
    """Labelled images for training and testing, a named tuple.

    Attributes
    ----------
    train_images, test_images : ndarray of shape (n_images, height, width)
    train_labels, test_labels : ndarray of shape (n_images,)
    """

    train_images: np.ndarray
    train_labels: np.ndarray
    test_images: np.ndarray
    test_labels: np.ndarray


def load_mnist(directory: str | os.PathLike[str] | None = None) -> Dataset:
    """Load the 60,000 training and 10,000 test digits that ship with accel.

    Parameters
    ----------
    directory : str or path, default=None
        Read the four IDX files there instead, gzipped or not, under their usual names, such as
        `train-images-idx3-ubyte`, `t10k-labels-idx1-ubyte` or `emnist-digits-test-images-...`.

    Returns
    -------
    `Dataset`

    Examples
    --------
    >>> import accel
    >>> accel.load_mnist().test_images.shape
    (10000, 28, 28)
    """
    folder = _SHIPPED if directory is None else Path(directory)
    train, train_size = _checked_files(folder, "train")
    test, test_size = _checked_files(folder, "t10k|test")
    if train_size != test_size:
        raise InputError(
            f"{folder}: the training images are {train_size} but the test images are "
            f"{test_size}; both must have one size"
        )
    if worker_count() == 1:
        return Dataset(*map(read_idx, (*train, *test)))
    others = start(lambda: [read_idx(path) for path in (train[1], *test)])
    return Dataset(read_idx(train[0]), *others.result())


def _checked_files(folder: Path, part: str) -> tuple[tuple[Path, Path], tuple[int, ...]]:
    """The files of images and of labels, whose headers agree; and the size of an image."""
    image_file, label_file = _find(folder, part, "images", 3), _find(folder, part, "labels", 1)
    images, labels = idx_shape(image_file), idx_shape(label_file)
    if len(images) != 3 or 0 in images:
        raise InputError(f"{image_file} has shape {images}; need (count, height, width)")
    if labels != images[:1]:
        raise InputError(
            f"{label_file} has shape {labels}; need one label for each of the "
            f"{images[0]:,} images in {image_file.name}"
        )
    return (image_file, label_file), images[1:]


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
