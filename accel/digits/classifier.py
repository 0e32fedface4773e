"""`DigitClassifier`: a description of each image, a model of those, and its calibration."""

import math
from functools import partial
from typing import Annotated, Any, ClassVar, Self

import numpy as np

from accel._background import look_like_ink
from accel._errors import InputError
from accel.backends import Array, Backend, backend_of, host_array, namespace_of, on_host
from accel.core import options, validation
from accel.core.labels import checked_labels
from accel.core.state import Saved, State
from accel.digits import calibration
from accel.digits.calibration import Calibration
from accel.digits.description import RECIPES, Description
from accel.digits.quadratic import ALPHA, N_PRODUCTS, TOL, QuadraticRecipe
from accel.estimator.classifier import Classifier, ScoreClassifier
from accel.models import KernelClassifier, LeastSquaresClassifier

_CALIBRATION_IMAGES = 16_000  # at most
_CALIBRATION_CENTRES = 2000
_MIN_STRANGE = 200


class DigitClassifier(Classifier):
    """Classifies small images of one size, such as MNIST's, and says how sure it is.

    Parameters
    ----------
    model : {"quadratic", "kernel"}, default="quadratic"
        A `LeastSquaresClassifier` on the features and on products of their principal components;
        or a `KernelClassifier` on the features, which is slower and more accurate.
    recipe : {"ink", "photograph"}, default="ink"
        For ink, light or dark on a plain background, the features are the direction histograms of
        the deskewed image. For photographs they are finer histograms, and brightness.
    n_products : int, default=900
        Of the quadratic model; at most 10,000. More are slower and slightly better.
    alpha : float, default=0.03
        The quadratic model's ridge penalty.
    solver : {"normal", "gradient"}, default="normal"
        As for `LeastSquaresClassifier`.
    tol : float, default=0.1
        Of the gradient solver.
    n_centres : int, default=10000
        Of the kernel model.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The sorted labels, numbers or text.
    image_shape_ : tuple of int
        Height and width.
    reads_ink_ : bool
        Whether the training images were characters. If not, `read` resizes a picture whole.
    histogram_options_ : dict
        As given to `direction_histograms`.
    recipe_ : object or None
        The quadratic model's principal components, and the pairs that it multiplies.
    model_ : LeastSquaresClassifier or KernelClassifier

    Examples
    --------
    >>> from accel.digits import DigitClassifier, drawn_digits
    >>> images, labels = drawn_digits(200)
    >>> model = DigitClassifier(n_products=10).fit(images, labels)
    >>> model.predict(images[:3]).tolist()
    [0, 1, 2]
    >>> model.predict_proba(images[:3]).shape
    (3, 10)
    """

    image_shape_: tuple[int, int]
    reads_ink_: Annotated[bool, Saved(derived=True)]
    histogram_options_: Annotated[dict[str, Any], Saved(derived=True)]
    recipe_: Annotated[QuadraticRecipe | None, Saved(derived=True)]
    model_: Annotated[ScoreClassifier, Saved(derived=True)]
    _description: Description
    _screen: ScoreClassifier | None  # tells characters from other things
    _calibration: Calibration

    _checks: ClassVar = {
        "model": options.one_of("quadratic", "kernel"),
        "recipe": options.one_of(*RECIPES),
    }

    def __init__(
        self,
        *,
        model: str = "quadratic",
        recipe: str = "ink",
        n_products: int = N_PRODUCTS,
        alpha: float = ALPHA,
        solver: str = "normal",
        tol: float = TOL,
        n_centres: int = 10_000,
    ) -> None:
        self.model = model
        self.recipe = recipe
        self.n_products = n_products
        self.alpha = alpha
        self.solver = solver
        self.tol = tol
        self.n_centres = n_centres

    def fit(self, images: Any, y: Any, sample_weight: Any = None) -> Self:  # type: ignore[override]
        """Learn from labelled images.

        Parameters
        ----------
        images : array of shape (count, height, width)
            In any range of values.
        y : array of shape (count,)
            Labels, as numbers or text.
        sample_weight : array of shape (count,), default=None

        Returns
        -------
        self
        """
        return self._fit_images(images, y, sample_weight)

    def decision_function(self, images: Any) -> Array:
        """Score each class: near 1 for the right one, and near 0 for the others.

        Parameters
        ----------
        images : array of shape (count, height, width)

        Returns
        -------
        array of shape (count, n_classes)
            Also with two classes. A blank image has the same score for all.
        """
        return self._apply(self._class_scores, images)

    def predict_proba(self, images: Any) -> Array:
        """Give each class a probability, calibrated on held-out training images.

        Parameters
        ----------
        images : array of shape (count, height, width)

        Returns
        -------
        array of shape (count, n_classes)
            Rows add up to 1. For a blank image, or one that is unlike any class, they are even.
        """
        return self._apply(self._probabilities, images)

    def _fit_images(
        self, images: Any, y: Any, weights: Any = None, strange: np.ndarray | None = None
    ) -> Self:
        """`strange`: more images that belong to no class."""
        self._checked()
        images = image_stack(images)
        if not images.shape[0] or np.shape(y)[:1] != images.shape[:1]:
            raise InputError(
                f"there are {images.shape[0]:,} images and labels of shape {np.shape(y)}; need at "
                "least one image, and one label for each"
            )
        description, recipe = RECIPES[self.recipe], None
        terms = description.of(images)
        if self.model == "quadratic":
            recipe = QuadraticRecipe.of(terms, self.n_products, weights)
            terms = recipe.terms(terms)
        model = self._fitted_model(terms, y, weights, self.solver, self.n_centres)
        del terms

        # The rest needs only some of the images, and takes them on the host.
        random, count = np.random.default_rng(0), images.shape[0]
        weights = validation.sample_weights(weights, count)
        weights = np.ones(count) if weights is None else weights
        some = np.sort(random.permutation(np.flatnonzero(weights))[:_CALIBRATION_IMAGES])
        sample = validation.thinned(backend_of(images), images, 1, some)
        codes = np.searchsorted(model.classes_, checked_labels(y, count)[some])
        reads_ink = look_like_ink(sample)
        strange_images = [_non_characters(sample, reads_ink, random)]
        strange_images += [] if strange is None else [strange]
        centres = min(self.n_centres, _CALIBRATION_CENTRES)
        calibrated, screen = calibration.calibrate(
            partial(self._fitted_model, solver="normal", centres=centres),
            _terms(description, recipe, sample),
            codes,
            weights[some],
            np.concatenate([_terms(description, recipe, x) for x in strange_images]),
        )
        self._set_fitted(
            math.prod(images.shape[1:]),
            None,
            image_shape_=tuple(images.shape[1:]),
            classes_=model.classes_,
            reads_ink_=reads_ink,
            histogram_options_=description.histogram_options,
            recipe_=recipe,
            model_=model,
            _description=description,
            _screen=screen,
            _calibration=calibrated,
        )
        return self

    def _fitted_model(
        self, terms: Array, y: Any, weights: Any, solver: str, centres: int
    ) -> ScoreClassifier:
        if self.model == "kernel":
            return KernelClassifier(n_centres=centres).fit(terms, y, weights)
        model = LeastSquaresClassifier(alpha=self.alpha, solver=solver, tol=self.tol)
        model.fit(terms, y, weights)
        model._statistics = None  # only partial_fit needs them, and they are most of its size
        return model

    def _query(self, backend: Backend, X: Any) -> Array:
        return image_stack(X, self.image_shape_)

    def _class_scores(self, backend: Backend, X: Array) -> Array:
        terms = _terms(self._description, self.recipe_, X)
        return self._if_blank(
            terms, 1 / len(self.classes_), self.model_._class_scores(backend, terms)
        )

    def _probabilities(self, backend: Backend, X: Array) -> Array:
        """The chance that an image is no character is spread evenly over the classes."""
        found = self._confidences(backend, X)
        xp = namespace_of(found)
        return found + xp.maximum(1 - xp.sum(found, axis=1, keepdims=True), 0.0) / found.shape[1]

    def _confidences(self, backend: Backend, X: Array) -> Array:
        terms = _terms(self._description, self.recipe_, X)
        scores = self.model_._class_scores(backend, terms)
        screen = scores[:, 0] if self._screen is None else self._screen._decisions(backend, terms)
        found = calibration.probabilities(backend_of(scores), self._calibration, scores, screen)
        return self._if_blank(terms, 0.0, found)

    def _if_blank(self, terms: Array, value: float, otherwise: Array) -> Array:
        xp, features = namespace_of(terms), terms[:, : self._description.size]
        return xp.where((xp.vecdot(features, features) == 0)[:, None], value, otherwise)

    def _needs_float64(self) -> bool:
        return any(model._needs_float64() for model in (self.model_, self._screen) if model)

    def _held_per_row(self) -> int:
        return self.model_.n_features_in_

    def _state(self) -> dict[str, Any]:
        return {
            **self._description._asdict(),
            **(self.recipe_.to_state() if self.recipe_ else {}),
            "classifier": self.model_._to_record(resumable=False),
            "screen": self._screen and self._screen._to_record(resumable=False),
            "calibration": self._calibration._asdict(),
            "reads_ink": self.reads_ink_,
        }

    def _restore(self, state: State, resume: State | None) -> dict[str, Any]:
        description, shape = Description.from_state(state), state.items("image_shape", int)
        state.require(len(shape) == 2 and min(shape) > 0, "image_shape")
        state.size("inputs", math.prod(shape))
        recipe, width = None, description.size
        if "pca" in state:
            recipe = QuadraticRecipe.from_state(state)
            state.require(recipe.pca.n_features_in_ == width, "grid")
            width += recipe.pairs.shape[1]

        def model(key: str, classes: int) -> Any:
            kind = KernelClassifier if recipe is None else LeastSquaresClassifier
            found = kind._from_record(state.section(key))
            state.require(found.__sklearn_is_fitted__() and found.n_features_in_ == width, key)
            state.require(len(found.classes_) == classes, key)
            return found

        return {
            "reads_ink_": state.value("reads_ink", bool) if "reads_ink" in state else True,
            "histogram_options_": description.histogram_options,
            "recipe_": recipe,
            "model_": model("classifier", state.sizes["classes"]),
            "_description": description,
            "_screen": model("screen", 2) if "screen" in state else None,
            "_calibration": calibration.from_state(state),
        }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags


def _terms(description: Description, recipe: QuadraticRecipe | None, images: Array) -> Array:
    features = description.of(images)
    return features if recipe is None else recipe.terms(features)


def _non_characters(sample: np.ndarray, is_ink: bool, random: Any) -> np.ndarray:
    from accel.digits.strange import non_characters  # needs SciPy, which is slow to import

    return non_characters(sample, max(len(sample) // 2, _MIN_STRANGE), is_ink, random)


def image_stack(images: Any, size: tuple[int, ...] | None = None) -> Array:
    """`images`, checked to be `(count, *size)` and, on the host, finite."""
    images = host_array(images) if on_host(images) else images
    if images.ndim != 3 or (size is not None and tuple(images.shape[1:]) != size):
        wanted = "height, width" if size is None else f"{size[0]}, {size[1]}"
        raise InputError(f"images has shape {images.shape}; need (count, {wanted})")
    if on_host(images) and images.dtype.kind == "f":
        finite = np.isfinite(images).all(axis=(1, 2))
        if not finite.all():
            raise InputError(
                f"image {finite.argmin()} contains NaN or infinity; need finite pixels"
            )
    return images
