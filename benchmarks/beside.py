"""Time this checkout beside another one, through the public interface, in one run.

    python -m benchmarks.beside OTHER_CHECKOUT [--backend jax] [--only PATTERN]

Each checkout has a process of its own. They take turns on each workload, so that both meet the same
load on the machine, and each is given its best round.
"""

import argparse
import os
import re
import subprocess
import sys
import time
import warnings
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

TURNS = 4
TURN_SECONDS = 0.04
SMALL, MEDIUM, TALL, BROAD, WIDE = (20, 3), (2000, 12), (200_000, 37), (5000, 600), (300, 2000)
DESCENT = {"solver": "gradient"}
BATCHES = {"solver": "gradient", "batch_size": 256, "max_iter": 3, "random_state": 0}
NETWORK = {"hidden_layer_sizes": (64,), "max_iter": 3, "random_state": 0}
# An estimator, its options, the methods to time, and the shapes of table to time them on.
ESTIMATORS = [
    ("LinearRegression", {}, "fit predict", [SMALL, MEDIUM, TALL, BROAD, WIDE, (4_000_000, 1)]),
    ("LinearRegression", {}, "score partial_fit", [SMALL, TALL]),
    ("LinearRegression", {"degree": 3}, "fit predict", [(20, 1), (500_000, 2)]),
    ("LinearRegression", DESCENT, "fit", [SMALL, MEDIUM, BROAD]),
    ("LinearRegression", BATCHES, "fit", [MEDIUM, TALL, BROAD]),
    ("LeastSquaresClassifier", {"alpha": 1.0}, "fit predict", [MEDIUM, TALL, BROAD]),
    ("BayesianRegression", {}, "fit predict", [SMALL, TALL, WIDE]),
    ("BayesianRegression", {"degree": "auto"}, "fit", [(200, 1)]),
    ("LogisticRegression", {}, "fit predict_proba", [SMALL, MEDIUM, TALL, BROAD, WIDE]),
    ("LogisticRegression", DESCENT, "fit", [MEDIUM]),
    ("NaiveBayes", {}, "fit predict_proba", [SMALL, MEDIUM, TALL, BROAD]),
    ("NaiveBayes", {"bins": 8}, "fit predict", [(100_000, 10)]),
    ("PCA", {"n_components": 3}, "fit transform", [SMALL, MEDIUM, TALL, BROAD, WIDE]),
    ("MLPRegressor", NETWORK, "fit predict", [SMALL, MEDIUM, (30_000, 37), BROAD]),
    ("MLPClassifier", NETWORK, "fit predict_proba", [MEDIUM, BROAD]),
    ("SinusoidalRegression", {"n_components": 2}, "fit predict", [(200, 1), (100_000, 1)]),
]
FEATURES = ["hog", "hu_moments", "shape_features", "deskew", "direction_histograms"]


def aligned(X):
    """JAX copies an array unless it starts at a multiple of 64 bytes, so leave none to luck."""
    room = np.empty(X.nbytes + 64, "uint8")
    copy = room[-room.ctypes.data % 64 :][: X.nbytes].view(X.dtype).reshape(X.shape)
    copy[...] = X
    return copy


@lru_cache(maxsize=1)
def table(shape, dtype):
    """Correlated inputs with offsets, a noisy target, and three classes cut from it."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal(shape) + rng.standard_normal((shape[0], 1)) / 2
    y = X @ rng.standard_normal(shape[1]) / np.sqrt(shape[1]) + rng.standard_normal(shape[0])
    X = aligned((X + rng.uniform(-3, 3, shape[1])).astype(dtype))
    return X, y, np.digitize(y, np.quantile(y, [0.33, 0.67]))


def estimator_call(name, options, method, shape, dtype):
    from accel import models

    X, y, labels = table(shape, dtype)
    if name == "SinusoidalRegression":
        y = np.sin(9 * X[:, 0]) + np.sin(23 * X[:, 0]) / 2 + (y - X[:, 0]) / 10
    y = y if hasattr(getattr(models, name), "equation") or name == "MLPRegressor" else labels
    model = getattr(models, name)(**options).fit(X, y)
    return partial(
        getattr(model, method), *((X, y) if "fit" in method or method == "score" else [X])
    )


def many_call(solver, shape):
    from accel.models import least_squares

    rng = np.random.default_rng(0)
    return partial(least_squares, rng.normal(size=shape), rng.normal(size=shape[:2]), solver=solver)


def feature_call(name, count, dtype):
    import accel

    images = accel.load_mnist().train_images[:count].astype(dtype)
    return partial(getattr(accel.features, name), images)


def digits_call(method):
    import accel
    from accel.digits import DigitClassifier

    mnist = accel.load_mnist()
    images, labels = mnist.train_images[:10_000], mnist.train_labels[:10_000]
    model = DigitClassifier().fit(images, labels)
    return partial(model.fit, images, labels) if method == "fit" else partial(model.predict, images)


def workloads():
    """Each workload's name, and a function that prepares its call."""
    found = {}
    for name, options, methods, shapes in ESTIMATORS:
        shown = ",".join(list(options)[:2])
        for shape in shapes:
            for dtype in ["float64", "float32"] if shape == BROAD else ["float64"]:
                for method in methods.split():
                    title = f"{name}({shown}).{method} {shape[0]}x{shape[1]} {dtype}"
                    found[title] = partial(estimator_call, name, options, method, shape, dtype)
    for solver in ("normal", "gradient"):
        for shape in ((10, 20, 3), (10_000, 50, 5), (2000, 4, 6)):
            found[f"least_squares({solver}) {shape}"] = partial(many_call, solver, shape)
    for name in FEATURES:
        for count, dtype in ((1, "uint8"), (10_000, "uint8"), (10_000, "float64")):
            found[f"{name} {count} {dtype}"] = partial(feature_call, name, count, dtype)
    for method in ("fit", "predict"):
        found[f"DigitClassifier.{method}"] = partial(digits_call, method)
    return found


def serve():
    """For each name that is read, take one turn and write the best round's seconds."""
    warnings.simplefilter("ignore")
    listed = workloads()
    prepared = lru_cache(maxsize=1)(lambda name: listed[name]())
    for line in sys.stdin:
        call, rounds = prepared(line.strip()), []
        while sum(rounds) < TURN_SECONDS:
            start = time.perf_counter()
            call()
            rounds.append(time.perf_counter() - start)
        time.sleep(0.02)  # BLAS's threads spin for a while, and would slow the other process
        print(min(rounds), flush=True)


def worker(checkout, backend):
    environment = {"PYTHONPATH": str(checkout), "ACCEL_BACKEND": backend, "ACCEL_KERNELS": "always"}
    return subprocess.Popen(
        [sys.executable, __file__, "--serve"],
        env=os.environ | environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def turn(process, name):
    print(name, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("other", type=Path)
    parser.add_argument("--backend", default="numpy")
    parser.add_argument("--only", default="")
    options, ratios = parser.parse_args(), []
    here = Path(__file__).parents[1]
    with worker(options.other, options.backend) as other, worker(here, options.backend) as ours:
        for name in filter(partial(re.search, options.only), workloads()):
            turns = []
            # A workload that looks slower gets more turns: noise passes, and a real gap stays.
            for _ in range(4):
                turns += [(turn(other, name), turn(ours, name)) for _ in range(TURNS)]
                theirs, mine = np.min(turns, axis=0)
                if mine < 1.1 * theirs:
                    break
            ratios.append(mine / theirs)
            print(
                f"{ratios[-1]:5.2f} {1e3 * theirs:9.3f} ms {1e3 * mine:9.3f} ms  {name}", flush=True
            )
    mean = np.exp(np.mean(np.log(ratios)))
    print(f"{len(ratios)} workloads: geometric mean {mean:.3f}, worst {max(ratios):.2f}")


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["--serve"] else main()
