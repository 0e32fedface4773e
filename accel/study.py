"""The main job: features of every image, four classifiers, and their scores on the test set."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from accel import evaluation
from accel._background import as_ink, look_like_ink
from accel._errors import InputError
from accel.backends import Array, asarray, computing, selected, to_numpy
from accel.data import Dataset, load_mnist
from accel.digits.classifier import DigitClassifier, image_stack
from accel.digits.description import RECIPES
from accel.digits.quadratic import ALPHA, N_PRODUCTS, TOL, QuadraticRecipe
from accel.evaluation import Subsampling, Summary
from accel.extraction import MOMENTS
from accel.features import deskew, direction_histograms, hog, normalized_moments, shape_features
from accel.models import LeastSquaresClassifier, NaiveBayes

T = TypeVar("T")

# Settings, chosen on held-out training digits by benchmarks/choose_settings.py.
HOG_CELLS = 5  # along each side
BINS = 16
CLASSIC_FLOOR = 0.3
BAYES_COMPONENTS = 50
BAYES_FLOOR = 1.0

CLASSIC = ("arc_length", "enclosed_area", "contour_count", "hog", "moments")
DRAWS, DRAW_SIZE = 100_000, 1000


@dataclass(frozen=True, eq=False)
class Outcome:
    """How one model did on the test images. Classes run in the order of `Study.classes`."""

    predicted: np.ndarray  # a label for each test image
    margin: np.ndarray  # the winner's lead over the runner-up: the larger, the more confident
    probabilities: np.ndarray | None  # (images, classes); least squares has none
    confusion: np.ndarray  # (true class, predicted class)
    accuracy: float
    accuracy_interval: tuple[float, float]  # 95%, for a test set of this size
    certainty: float | None
    information_gain: np.ndarray  # for each class
    subsampling: Subsampling | None = None  # always set in a finished study


@dataclass(frozen=True, eq=False)
class Study:
    """All that the study found. Arrays are on the host."""

    backend: str
    device: str
    data: Dataset  # the images and labels as they were read
    classes: np.ndarray  # sorted labels, numbers or text
    # The five classic features of the deskewed test images: "arc_length", "enclosed_area" and
    # "contour_count" are (images,); "hog" and "moments" are (images, values).
    features: dict[str, np.ndarray]
    hog_options: dict[str, Any]  # `hog(deskew(images), **hog_options)` gives `features["hog"]`
    information_gain: dict[str, np.ndarray]  # for each class, of naive Bayes on one feature alone
    # "naive_bayes_classic", "naive_bayes", "normal_equation", "gradient_descent", "kernel"
    models: dict[str, Outcome]
    seconds: dict[str, float]  # by stage, in order
    kernel: DigitClassifier | None = None

    @cached_property
    def classifier(self) -> DigitClassifier:
        """The "kernel" model, or else that of "normal_equation", which is then fitted again."""
        return self.kernel or DigitClassifier().fit(*self.data[:2])

    @property
    def images(self) -> int:
        return len(self.data.train_images) + len(self.data.test_images)

    def summary(self) -> dict[str, Any]:
        """The figures without the per-image arrays: what `accel mnist --json` prints."""
        return {
            "backend": self.backend,
            "device": self.device,
            "images": self.images,
            "classes": self.classes,
            "seconds": self.seconds,
            "models": {name: _figures(outcome) for name, outcome in self.models.items()},
            "information_gain": self.information_gain,
        } | ({"recipe": self.kernel.recipe} if self.kernel else {})


def _figures(outcome: Outcome) -> dict[str, Any]:
    names = ("accuracy", "accuracy_interval", "confusion", "certainty", "information_gain")
    drawn = outcome.subsampling._asdict() if outcome.subsampling else {}
    drawn = {k: v._asdict() if isinstance(v, Summary) else v for k, v in drawn.items()}
    return {name: getattr(outcome, name) for name in names} | {"subsampling": drawn}


def run_study(
    data: Dataset | Callable[[], Dataset] | None = None,
    announce: Callable[[str], Any] | None = None,
    *,
    best: bool = False,
) -> Study:
    """Train on the training images and test on the others, on the selected backend.

    Parameters
    ----------
    data : Dataset or callable, default=None
        A data set, or a function that reads one. None is MNIST.
    announce : callable, default=None
        It is given the name of each stage, as that begins.
    best : bool, default=False
        Add the "kernel" model. With the default `data` it also learns from drawn digits; with
        other data it chooses its recipe on held-out training images.

    Returns
    -------
    Study
        Each model's predictions and scores under `models`, the classic `features` of the test
        images, the `seconds` of each stage, and the most accurate model as `classifier`.

    Examples
    --------
    >>> from accel.data import Dataset
    >>> from accel.digits import drawn_digits
    >>> from accel.study import run_study
    >>> study = run_study(Dataset(*drawn_digits(100), *drawn_digits(20, random_state=1)))
    >>> list(study.models)
    ['naive_bayes_classic', 'naive_bayes', 'normal_equation', 'gradient_descent']
    """
    clock, source = _Clock(announce or (lambda stage: None)), load_mnist if data is None else data
    data = clock.run("load", lambda: _checked(source() if callable(source) else source))
    classes, shape = np.union1d(data.train_labels, data.test_labels), data.train_images.shape[1:]
    judge = _Judge(data.train_labels, data.test_labels, classes)

    # Each of these is a pair, for training and for test, and stays on the device.
    upright = clock.run(
        "deskew",
        lambda: [deskew(asarray(as_ink(x))) for x in (data.train_images, data.test_images)],
    )
    models, features, gains = _classic_study(clock, judge, upright)
    directions, grid, _ = RECIPES["ink"]
    histograms = clock.run(
        "directions",
        lambda: [direction_histograms(x, directions, grid, deskew=False) for x in upright],
    )
    upright.clear()

    recipe = clock.run("pca", lambda: QuadraticRecipe.of(histograms[0], N_PRODUCTS))
    models["naive_bayes"] = clock.run("naive_bayes", lambda: _best_bayes(judge, recipe, histograms))
    terms = clock.run("quadratic_terms", lambda: [recipe.terms(x) for x in histograms])
    histograms.clear()
    for name, solver in (("normal_equation", "normal"), ("gradient_descent", "gradient")):
        models[name] = clock.run(name, partial(judge.least_squares, solver, terms))
    terms.clear()

    kernel = None
    if best:
        kernel = clock.run("kernel", partial(_kernel_model, data, source is load_mnist))
        models["kernel"] = clock.run("kernel_test", partial(judge.scored, kernel, data.test_images))
    models = clock.run("subsampling", partial(judge.subsampled, models))
    backend = selected()
    return Study(
        backend=backend.name,
        device=backend.describe(),
        data=data,
        classes=classes,
        features=features,
        hog_options=hog_options(shape),
        information_gain=gains,
        models=models,
        kernel=kernel,
        seconds=clock.seconds,
    )


def _kernel_model(data: Dataset, is_mnist: bool) -> DigitClassifier:
    from accel.digits.training import best_recipe, digit_reader

    images, labels = data[:2]
    if is_mnist:
        return digit_reader(images, labels, "kernel")
    recipe = best_recipe(images, labels, "ink" if look_like_ink(images) else "photograph")
    return DigitClassifier(model="kernel", recipe=recipe).fit(images, labels)


class _Clock:
    def __init__(self, announce: Callable[[str], Any]) -> None:
        self.announce = announce
        self.seconds: dict[str, float] = {}

    def run(self, stage: str, work: Callable[[], T]) -> T:
        """Time `work`, until the device has finished any list of arrays that it returns."""
        self.announce(stage)
        start = time.perf_counter()
        result = work()
        for array in result if isinstance(result, list) else ():
            selected().wait(array)
        self.seconds[stage] = time.perf_counter() - start
        return result


def _checked(data: Dataset) -> Dataset:
    train = image_stack(to_numpy(data.train_images))
    test = image_stack(to_numpy(data.test_images), train.shape[1:])
    data = Dataset(train, to_numpy(data.train_labels), test, to_numpy(data.test_labels))
    for part, images, labels in (("training", *data[:2]), ("test", *data[2:])):
        if not len(images) or labels.shape != (len(images),):
            raise InputError(
                f"there are {len(images):,} {part} images and labels of shape {labels.shape}; "
                "need at least one image, and one label for each"
            )
    if len(np.unique(data.train_labels)) < 2:
        raise InputError("the training images are all of one class; need two classes or more")
    return data


def hog_options(shape: tuple[int, ...], cells: int = HOG_CELLS) -> dict[str, Any]:
    """The HOG that lays about `cells` x `cells` over an image of any size."""
    return {
        "orientations": 9,
        "pixels_per_cell": tuple(max(1, side // cells) for side in shape),
        "cells_per_block": tuple(min(2, side) for side in shape),
    }


def moment_columns(upright: Array) -> Array:
    """The seven normalised moments of orders two and three."""
    with computing(images=upright) as backend:
        moments = normalized_moments(upright)
        return backend.xp.stack([moments[:, p, q] for p, q in MOMENTS], axis=1)


def side_by_side(*parts: Array) -> Array:
    """Vectors and matrices as the columns of one float32 table."""
    with computing(parts=parts[0]) as backend:
        columns = [backend.astype(x[:, None] if x.ndim == 1 else x, "float32") for x in parts]
        return backend.xp.concat(columns, axis=1)


def classic_model(
    features: Sequence[str] = CLASSIC, bins: int = BINS, floor: float = CLASSIC_FLOOR
) -> NaiveBayes:
    """Naive Bayes for a table of these features, in the order of `CLASSIC`."""
    return NaiveBayes(
        bins={k: bins for k, name in enumerate(features) if name in CLASSIC[:2]},
        discrete=[k for k, name in enumerate(features) if name == "contour_count"],
        prior="flat",
        variance_floor=floor,
    )


def _classic_study(
    clock: _Clock, judge: "_Judge", upright: list[Array]
) -> tuple[dict[str, Outcome], dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Naive Bayes on the five features, their values for the test images, and the gain of each."""
    options = hog_options(upright[0].shape[1:])
    shapes = clock.run("shape", lambda: [x for images in upright for x in shape_features(images)])
    pairs = {name: shapes[k::3] for k, name in enumerate(CLASSIC[:3])}
    pairs["hog"] = clock.run("hog", lambda: [hog(x, **options) for x in upright])
    pairs["moments"] = clock.run("moments", lambda: [moment_columns(x) for x in upright])

    def outcome(*names: str) -> Outcome:
        tables = [side_by_side(*(pairs[name][part] for name in names)) for part in (0, 1)]
        return judge.bayes(classic_model(names), tables)

    together = clock.run("naive_bayes_classic", lambda: outcome(*CLASSIC))
    gains = clock.run("information_gain", lambda: {k: outcome(k).information_gain for k in CLASSIC})
    features = {name: to_numpy(pair[1]) for name, pair in pairs.items()}
    return {"naive_bayes_classic": together}, features, gains


def _best_bayes(judge: "_Judge", recipe: QuadraticRecipe, histograms: list[Array]) -> Outcome:
    """Principal components suit naive Bayes: unlike the histograms, they are uncorrelated."""
    # The last components of a small set fit its accidents, or only rounding noise.
    real = int((to_numpy(recipe.pca.explained_variance_ratio_) > 1e-6).sum())
    kept = max(1, min(BAYES_COMPONENTS, real, len(judge.train_labels) // 3))
    tables = [recipe.pca.transform(x)[:, :kept] for x in histograms]
    return judge.bayes(NaiveBayes(variance_floor=BAYES_FLOOR), tables)


@dataclass(frozen=True)
class _Judge:
    """Fits a model to the first of a pair of tables, and scores it on the second."""

    train_labels: np.ndarray
    test_labels: np.ndarray
    classes: np.ndarray

    def bayes(self, model: NaiveBayes, tables: list[Array]) -> Outcome:
        logs = to_numpy(model.fit(tables[0], self.train_labels).predict_log_proba(tables[1]))
        probabilities = np.zeros((len(logs), len(self.classes)))  # a class may be new in the test
        probabilities[:, np.searchsorted(self.classes, model.classes_)] = np.exp(logs)
        return self._outcome(model.classes_, logs, probabilities)

    def least_squares(self, solver: str, terms: list[Array]) -> Outcome:
        model = LeastSquaresClassifier(alpha=ALPHA, solver=solver, tol=TOL)
        return self.scored(model.fit(terms[0], self.train_labels), terms[1])

    def scored(self, model: Any, inputs: Array) -> Outcome:
        scores = to_numpy(model._apply(model._class_scores, inputs))
        return self._outcome(model.classes_, scores, None)

    def _outcome(
        self, known: np.ndarray, scores: np.ndarray, probabilities: np.ndarray | None
    ) -> Outcome:
        actual, predicted, classes = self.test_labels, known[scores.argmax(axis=1)], self.classes
        best = np.sort(scores, axis=1)
        return Outcome(
            predicted=predicted,
            margin=best[:, -1] - best[:, -2],
            probabilities=probabilities,
            confusion=evaluation.confusion_matrix(actual, predicted, classes),
            accuracy=evaluation.accuracy(actual, predicted),
            accuracy_interval=evaluation.accuracy_interval(actual, predicted),
            certainty=(
                None
                if probabilities is None
                else evaluation.certainty(actual, probabilities, classes)
            ),
            information_gain=evaluation.information_gain(actual, predicted, classes),
        )

    def subsampled(self, models: dict[str, Outcome]) -> dict[str, Outcome]:
        """Add the sub-sampling experiment. All models meet the same draws."""
        actual, scores = self.test_labels, {}
        for name, outcome in models.items():
            scores[name, "accuracy"] = outcome.predicted == actual
            if outcome.probabilities is not None:
                scores[name, "certainty"] = evaluation.true_class_probability(
                    actual, outcome.probabilities, self.classes
                )
        size = min(DRAW_SIZE, (len(actual) + 1) // 2)
        means = evaluation.subsample_means(
            list(scores.values()), draws=DRAWS, size=size, random_state=0
        )
        found = dict(zip(scores, map(Summary.of, means), strict=True))
        return {
            name: replace(
                outcome,
                subsampling=Subsampling(
                    found[name, "accuracy"], found.get((name, "certainty")), DRAWS, size
                ),
            )
            for name, outcome in models.items()
        }
