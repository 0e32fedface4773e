"""Sweep cases for the functions that read and write files. Each takes a folder to work in."""

import pickle
from functools import partial

import numpy as np
import pytest
from PIL import Image

import accel
from accel import data
from benchmarks import peers
from benchmarks.test_sweep_tables import WORK, table
from tests import pictures


def stored(work, inputs, loading, folder):
    joblib = pytest.importorskip("joblib")
    (model, rivals), (X, y, _) = WORK[f"{work}.fit"], table(inputs)
    ours, theirs = model.fit(X, y), next(iter(rivals.values())).fit(X, y)
    savers = [
        partial(accel.save, ours, folder / "ours"),
        partial(joblib.dump, theirs, folder / "joblib"),
        lambda: (folder / "pickle").write_bytes(pickle.dumps(theirs)),
    ]
    loaders = [
        partial(accel.load, folder / "ours"),
        partial(joblib.load, folder / "joblib"),
        lambda: pickle.loads((folder / "pickle").read_bytes()),
    ]
    for save in savers:
        save()
    fn, *others = loaders if loading else savers
    return fn, dict(zip(("joblib", "pickle"), others, strict=True))


def reading_image(name, size, folder):
    path, cv2 = folder / name, peers.opencv()
    coarse = np.random.default_rng(0).integers(256, size=(9, 9, 3), dtype="uint8")
    Image.fromarray(coarse).resize(size).save(path)
    return partial(data.read_image, path), {"OpenCV": partial(cv2.imread, str(path))}


def scans(count):
    random = np.random.default_rng(0)
    return [pictures.scan(digit, random) for digit in accel.load_mnist().train_images[:count]]


def framing(folder):
    return partial(data.frame, *scans(1)), {}


def loading_folders(folder):
    for k, scan in enumerate(scans(200)):
        (folder / str(k % 4)).mkdir(exist_ok=True)
        Image.fromarray(scan).save(folder / f"{k % 4}/{k}.jpg")
    return partial(data.load_dataset, folder), {}


CASES = {
    f"{verb}: {work}, {inputs}": partial(stored, work, inputs, verb == "load")
    for work, inputs in (("LinearRegression", "2,000 x 12"), ("MLPRegressor", "500 x 5,000"))
    for verb in ("save", "load")
} | {
    "read_image: PNG of 37x53": partial(reading_image, "image.png", (53, 37)),
    "read_image: JPEG of 3000x4000": partial(reading_image, "image.jpg", (4000, 3000)),
    "frame: one scan": framing,
    "load_dataset: 200 JPEG scans": loading_folders,
}
