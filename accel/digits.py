"""A digit recogniser: the feature recipe and its model, as one estimator over images."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np

from accel._background import as_ink
from accel._errors import InputError
from accel.backends import Array, Backend, computing, host_array, namespace_of, on_host
from accel.core import options, validation
from accel.core.state import Saved, State
from accel.estimator.classifier import Classifier
from accel.features import direction_histograms
from accel.models import PCA, LeastSquaresClassifier

MAX_PRODUCTS = 10_000
# These, and the defaults of `DigitClassifier`, come from benchmarks/choose_settings.py. A fitted
# model keeps its own, so a change here does not alter a saved one.
HISTOGRAMS: dict[str, Any] = {"directions": 12, "grid": (6, 6)}
# Products of components are small beside the histograms; times `GAIN`, they suit the same penalty.
GAIN = 4.0
# Products are ranked by `(i + HEAD_START) * (j + HEAD_START)`, which pairs a strong component
# with many weak ones before it pairs two weak ones.
HEAD_START = 10


def ranked_pairs(components: int, count: int, head_start: float = HEAD_START) -> np.ndarray:
    """The `count` most promising pairs of components, as two rows of indices."""
    pairs = np.array(np.triu_indices(components), "int32")
    return pairs[:, np.argsort((pairs + head_start).prod(axis=0), kind="stable")[:count]]


@dataclass(frozen=True, eq=False)
class QuadraticRecipe:
    """Adds products of principal components to the histograms."""

    pca: PCA
    pairs: np.ndarray  # (2, products)
    gain: float

    @classmethod
    def of(cls, histograms: Array, products: int, weights: Any = None) -> "QuadraticRecipe":
        options.integer("n_products", products, limit=MAX_PRODUCTS)
        weights = validation.sample_weights(weights, histograms.shape[0])
        count = histograms.shape[0] if weights is None else int(np.count_nonzero(weights))
        pairs = ranked_pairs(min(count, histograms.shape[1]), products)
        pca = PCA(int(pairs.max()) + 1).fit(histograms, None, weights)
        pca._statistics = None  # only partial_fit needs them, and they are most of its size
        return cls(pca, pairs, GAIN)

    def terms(self, histograms: Array) -> Array:
        """The histograms, then the products; float32."""
        with computing(histograms=histograms) as backend:
            return backend.map_blocks(
                _with_products,
                self.gain,
                [histograms, self.pca._apply(self.pca._transform, histograms)],  # never a frame
                self.pairs,
                row_bytes=8 * (histograms.shape[1] + self.pairs.shape[1]),
            )


def _with_products(
    backend: Backend, gain: float, histograms: Array, scores: Array, pairs: Array
) -> Array:
    # With the batch as the last axis, picking a factor copies one long row.
    scores = backend.astype(scores.T, "float32", contiguous=True)
    products = backend.take_rows(scores * gain, pairs[0, :])
    products *= backend.take_rows(scores, pairs[1, :])
    return backend.xp.concat([backend.astype(histograms, "float32"), products.T], axis=1)


class DigitClassifier(Classifier):
    """Classifies images `(count, height, width)` of ink on a plain background, in any range.

    Each image is deskewed and described by its direction histograms. A `LeastSquaresClassifier` is
    fitted to those, and to `n_products` products of two of their principal components. `alpha`,
    `solver` and `tol` are that classifier's.

    After `fit`: `classes_`, `image_shape_`, `histogram_options_`, `recipe_` and `model_`.
    """

    image_shape_: tuple[int, int]
    histogram_options_: Annotated[dict[str, Any], Saved(derived=True)]
    recipe_: Annotated[QuadraticRecipe, Saved(derived=True)]
    model_: Annotated[LeastSquaresClassifier, Saved(derived=True)]

    def __init__(
        self,
        *,
        n_products: int = 900,
        alpha: float = 0.03,
        solver: str = "normal",
        tol: float = 0.1,
    ) -> None:
        self.n_products = n_products
        self.alpha = alpha
        self.solver = solver
        self.tol = tol

    def fit(self, images: Any, y: Any, sample_weight: Any = None) -> Self:  # type: ignore[override]
        """Learn from images and one label, a number or a text, for each."""
        images = image_stack(images)
        if not images.shape[0] or np.shape(y)[:1] != images.shape[:1]:
            raise InputError(
                f"there are {images.shape[0]:,} images and labels of shape {np.shape(y)}; need at "
                "least one image, and one label for each"
            )
        histograms = direction_histograms(as_ink(images), **HISTOGRAMS)
        recipe = QuadraticRecipe.of(histograms, self.n_products, sample_weight)
        return self.fit_terms(recipe.terms(histograms), y, recipe, images.shape[1:], sample_weight)

    def decision_function(self, images: Any) -> Array:
        """`(count, classes)` scores, near 1 for the right class and near 0 for the others.

        A blank image has the same score for every class.
        """
        return self._apply(self._class_scores, images)

    def _query(self, backend: Backend, X: Any) -> Array:
        return image_stack(X, self.image_shape_)

    def _class_scores(self, backend: Backend, X: Array) -> Array:
        histograms = direction_histograms(as_ink(X), **self.histogram_options_)
        return self.score_terms(self.recipe_.terms(histograms))

    def _state(self) -> dict[str, Any]:
        return self.histogram_options_ | {
            "pca": self.recipe_.pca._to_record(resumable=False),
            "pairs": self.recipe_.pairs,
            "gain": self.recipe_.gain,
            "classifier": self.model_._to_record(resumable=False),
        }

    def _restore(self, state: State, resume: State | None) -> dict[str, Any]:
        pca = PCA._from_record(state.section("pca"))
        model = LeastSquaresClassifier._from_record(state.section("classifier"))
        state.require(pca.__sklearn_is_fitted__() and model.__sklearn_is_fitted__(), "classifier")
        shape, grid = state.items("image_shape", int), state.items("grid", int)
        directions, pairs = state.value("directions", int), state.array("pairs", "2 _", "i")
        state.require(len(shape) == len(grid) == 2 and min(*shape, *grid) > 0, "image_shape")
        state.size("inputs", math.prod(shape))
        state.size("classes", len(model.classes_))
        state.require(directions * math.prod(grid) == pca.n_features_in_, "grid")
        state.require(pca.n_features_in_ + pairs.shape[1] == model.n_features_in_, "pairs")
        state.require(np.isin(pairs, range(pca.n_components_)).all(), "pairs")
        return {
            "histogram_options_": {"directions": directions, "grid": tuple(grid)},
            "recipe_": QuadraticRecipe(pca, pairs, state.value("gain", float)),
            "model_": model,
        }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags

    def _held_per_row(self) -> int:
        return self.model_.n_features_in_

    # The last steps of those two, for a caller who shares the features among several models.

    def fit_terms(
        self,
        terms: Array,
        y: Any,
        recipe: QuadraticRecipe,
        shape: tuple[int, ...],
        sample_weight: Any = None,
    ) -> Self:
        """Fit to `recipe.terms(histograms)` of images whose size is `shape`."""
        model = LeastSquaresClassifier(alpha=self.alpha, solver=self.solver, tol=self.tol)
        model.fit(terms, y, sample_weight)
        model._statistics = None  # as for the PCA
        self._set_fitted(
            shape[0] * shape[1],
            None,
            image_shape_=tuple(shape),
            classes_=model.classes_,
            histogram_options_=dict(HISTOGRAMS),
            recipe_=recipe,
            model_=model,
        )
        return self

    def score_terms(self, terms: Array) -> Array:
        """`decision_function`, given the terms."""
        with computing(terms=terms) as backend:
            scores, xp = self.model_._class_scores(backend, terms), namespace_of(terms)
            histograms = terms[:, : self.recipe_.pca.n_features_in_]
            blank = xp.vecdot(histograms, histograms) == 0
            return xp.where(blank[:, None], 1 / len(self.classes_), scores)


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
