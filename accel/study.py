"""The main job: features of every digit, both least-squares solvers, and their test scores."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from accel.backends import selected
from accel.data import load_mnist
from accel.features import deskew, hog, normalized_moments
from accel.models import LeastSquaresClassifier


def run_study(directory: Path | None, announce: Callable[[str], None]) -> dict[str, Any]:
    seconds: dict[str, float] = {}

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        announce(name)
        start = time.perf_counter()
        yield
        seconds[name] = time.perf_counter() - start

    with stage("load"):
        data = load_mnist(directory)
        images, split = (
            np.concatenate([data.train_images, data.test_images]),
            len(data.train_images),
        )
    with stage("deskew"):
        upright = deskew(images)
    with stage("hog"):
        cell = max(1, min(images.shape[1:]) // 7)
        gradients = hog(upright, 9, (cell, cell), (2, 2))
    with stage("moments"):
        moments = normalized_moments(upright).reshape(len(images), -1)
        table = np.concatenate([gradients, moments], axis=1, dtype="float32")
    models = {}
    for name, solver in (("normal_equation", "normal"), ("gradient_descent", "gradient")):
        with stage(name):
            model = LeastSquaresClassifier(alpha=1.0, solver=solver, tol=1e-3)
            predicted = model.fit(table[:split], data.train_labels).predict(table[split:])
        classes = np.union1d(model.classes_, data.test_labels)
        confusion = np.zeros((len(classes),) * 2, int)
        np.add.at(confusion, tuple(np.searchsorted(classes, (data.test_labels, predicted))), 1)
        models[name] = {"accuracy": confusion.trace() / confusion.sum(), "confusion": confusion}
    backend = selected()
    where = {"backend": backend.name, "device": backend.describe()}
    return where | {"images": len(images), "seconds": seconds, "models": models}
