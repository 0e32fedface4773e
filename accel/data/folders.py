"""A data set from a folder: IDX files, or one folder of images for each class."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from accel._errors import InputError
from accel.data.images import (
    MNIST_SHAPE,
    FilePath,
    list_files,
    printable,
    read_image,
    warn_about,
    warn_skipped,
)
from accel.data.mnist import Dataset, load_mnist

TEST_SHARE = 0.2
_SAMPLE = 40  # images, that tell characters from photographs
_IDX_NAME = re.compile(r"[^.].*[-._]idx\d[-_].*", re.I)
_TRAIN = ("train", "training")
_TEST = ("test", "testing", "val", "valid", "validation")  # the first that is there


def load_dataset(
    directory: FilePath, shape: tuple[int, int] = MNIST_SHAPE, random_state: int = 0
) -> Dataset:
    """Read IDX files as `load_mnist` does, or else one folder of images for each class.

    Characters are brought to `shape` by `frame`, and blank ones are left out. If most images are
    photographs instead, all are resized whole, in grey.

    Parameters
    ----------
    directory : path
        It holds the class folders, and a fifth of each is drawn for the test; or they stand in its
        subfolders `train` and `test`. Labels are the folders' names, as text.
    shape : tuple of int, default=(28, 28)
        Height and width, for image files.
    random_state : int, default=0
        For the draw.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> from pathlib import Path
    >>> from PIL import Image
    >>> from accel.data import load_dataset
    >>> from accel.digits import drawn_digits
    >>> for k, (image, label) in enumerate(zip(*drawn_digits(50))):
    ...     Path(f"digits/{label}").mkdir(parents=True, exist_ok=True)
    ...     Image.fromarray(image).save(f"digits/{label}/{k}.png")
    >>> load_dataset("digits").test_images.shape
    (10, 28, 28)
    """
    folder = Path(directory)
    if holds_idx(folder):
        return load_mnist(folder)
    train, test = _subfolder(folder, _TRAIN), _subfolder(folder, _TEST)
    is_split = train is not None and _has_classes(train)
    read = partial(
        _read_classes,
        shape=shape,
        is_ink=_shows_ink(train if train and is_split else folder, shape),
    )
    if train and is_split:
        images, labels = read(train, least=2)
        if test and _has_classes(test):
            return Dataset(images, labels, *read(test, least=1))
        warn_about([test] if test else [], "not used, as it has no class folders")
    else:  # "train" may be a class, beside "bus" and "car"
        images, labels = read(folder, least=2)
    held = _held_out(labels, np.random.default_rng(random_state))
    if not held.any():
        raise InputError(f"{folder} has one image of each class; need more, to test on some")
    return Dataset(images[~held], labels[~held], images[held], labels[held])


def holds_idx(folder: Path) -> bool:
    return any(_IDX_NAME.fullmatch(path.name) for path in folder.iterdir())


def _subfolder(folder: Path, names: tuple[str, ...]) -> Path | None:
    found = {path.name.lower(): path for path in sorted(folder.iterdir()) if path.is_dir()}
    return next((found[name] for name in names if name in found), None)


def _has_classes(folder: Path) -> bool:
    return any(path.parent != folder for path in list_files(folder)[0])


def _shows_ink(folder: Path, shape: tuple[int, int]) -> bool:
    """Whether most of a sample of the images are characters, or blank paper."""
    from accel.data.framing import is_writing  # needs SciPy, which is slow to import

    paths = list_files(folder)[0]
    votes = [is_writing(read_image(path), shape) for path in paths[:: 1 + len(paths) // _SAMPLE]]
    return 2 * sum(votes) >= len(votes)


def _read_classes(
    folder: Path, shape: tuple[int, int], is_ink: bool, least: int
) -> tuple[np.ndarray, np.ndarray]:
    from accel.data.framing import frame, read_each, resized

    found, others = list_files(folder)
    paths = [path for path in found if path.parent != folder]
    labels = np.array([printable(path.relative_to(folder).parts[0]) for path in paths], str)
    if len(set(labels)) < least:
        raise InputError(
            f"{folder} has no IDX files (like train-images-idx3-ubyte), and {len(set(labels))} "
            f"folder(s) of images; need one folder for each class, and at least {least} classes"
        )
    warn_skipped(others)
    warn_about([path for path in found if path.parent == folder], "skipped as in no class folder")
    images = read_each(frame if is_ink else resized, paths, shape)
    if not is_ink:
        return images, labels
    inked = images.any(axis=(1, 2))
    if empty := sorted(set(labels.tolist()) - set(labels[inked].tolist())):
        raise InputError(f"every image in {folder / empty[0]} is blank; need ink on plain paper")
    warn_about([paths[k] for k in np.flatnonzero(~inked)], "left out as blank")
    return images[inked], labels[inked]


def _held_out(labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A share of each class: at least one image, unless that is the only one."""
    held = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        members = random.permutation(np.flatnonzero(labels == label))
        held[members[: min(max(1, round(TEST_SHARE * len(members))), len(members) - 1)]] = True
    return held
