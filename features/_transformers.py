"""The features as steps of a scikit-learn pipeline."""

import math
from typing import Any, Self

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend, computing, is_dask, namespace_of
from accel.core import options, validation
from accel.core.frames import column_labels
from accel.core.sparse import is_sparse
from accel.core.state import State
from accel.estimator.transformer import Transformer
from accel.features._hog import hog
from accel.features._moments import central_moments, hu_moments, normalized_moments, raw_moments
from accel.features._shape import Shape, shape_features


class _ImageTransformer(Transformer):
    """Takes a stack of images, or one flattened image in each row. It learns only their shape.

    Rows are folded into `image_shape`, in which one side may be -1; square images need none.
    """

    image_shape: tuple[int, ...] | None
    image_shape_: tuple[int, ...]
    n_features_out_: int

    def _features(self, images: Array) -> Array:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]
        """Check the options, and learn the shape of the images.

        Parameters
        ----------
        X : array of shape (n_samples, height, width) or (n_samples, n_pixels)
            A stack of images, or one flattened image in each row.
        y : default=None
            Ignored.

        Returns
        -------
        self
        """
        names = column_labels(X)
        with computing(X=X) as backend:
            X = X if is_dask(X) else _pixels(backend, X)
        validation.check_matrix_shape(
            X.shape if X.ndim < 3 else (X.shape[0], math.prod(X.shape[1:]))
        )
        shape = self._shape_of(X.shape[1:])
        outputs = self._features(np.zeros((1, *shape), "uint8")).shape[1]
        self._set_fitted(math.prod(shape), names, image_shape_=shape, n_features_out_=outputs)
        return self

    def _restore(self, state: State, resume: State | None) -> dict[str, Any]:
        shape = state.items("image_shape", int)
        state.require(len(shape) >= 2 and min(shape) > 0, "image_shape")
        state.size("inputs", math.prod(shape))
        # An empty batch shows the length of a row, and checks the options, at no cost.
        try:
            outputs = self._features(np.empty((0, *shape), "uint8")).shape[1]
        except (TypeError, ValueError):
            outputs = None
        state.require(outputs == state.value("n_features_out", int), "n_features_out")
        return {}

    def _shape_of(self, given: tuple[int, ...]) -> tuple[int, ...]:
        size = math.prod(given)
        if self.image_shape is not None:
            known = max(1, abs(math.prod(self.image_shape)))
            shape = tuple(size // known if side == -1 else side for side in self.image_shape)
        else:
            shape = given if len(given) > 1 else (math.isqrt(size),) * 2
        if math.prod(shape) != size or (len(given) > 1 and given != shape):
            raise InputError(
                f"X has {size} feature(s) in each row, shaped {given}, which are not images of "
                f"shape {shape}; pass image_shape=(height, width)"
            )
        return shape

    def _query(self, backend: Backend, X: Any) -> Array:
        names, X = column_labels(X), _pixels(backend, X)
        if X.ndim < 3:
            validation.check_matrix_shape(X.shape, min_rows=0)
            self._check_columns(X.shape[1], names)
        elif X.shape[1:] != self.image_shape_:
            raise InputError(f"X has images of shape {X.shape[1:]}; fit saw {self.image_shape_}")
        return X

    def _transform(self, backend: Backend, X: Array) -> Array:
        return self._features(namespace_of(X).reshape(X, (X.shape[0], *self.image_shape_)))

    def _output_names(self) -> list[str]:
        return [f"{type(self).__name__.lower()}_{k}" for k in range(self.n_features_out_)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        return tags


def _pixels(backend: Backend, X: Any) -> Array:
    if is_sparse(X):
        return validation.matrix(backend, X, min_rows=0)
    return validation.numeric(backend, "X", X)


def _flat(features: Array) -> Array:
    return namespace_of(features).reshape(
        features, (features.shape[0], math.prod(features.shape[1:]))
    )


class HOG(_ImageTransformer):
    """`hog` as a scikit-learn transformer.

    Parameters
    ----------
    orientations, pixels_per_cell, cells_per_block, block_norm, transform_sqrt
        As for `hog`.
    channel_axis : int, default=None
        The axis of colour, counted within one image.
    image_shape : tuple of int, default=None
        The shape into which flattened rows are folded; one side may be -1. Stacks and square
        images need none.

    Attributes
    ----------
    image_shape_ : tuple of int
    n_features_out_ : int

    Examples
    --------
    >>> from accel.features import HOG
    >>> rows = np.random.default_rng(0).random((10, 784))
    >>> HOG(9, (7, 7), (2, 2)).fit_transform(rows).shape
    (10, 324)
    """

    def __init__(
        self,
        orientations: int = 9,
        pixels_per_cell: tuple[int, int] = (8, 8),
        cells_per_block: tuple[int, int] = (3, 3),
        block_norm: str = "L2-Hys",
        *,
        transform_sqrt: bool = False,
        channel_axis: int | None = None,
        image_shape: tuple[int, ...] | None = None,
    ) -> None:
        self.orientations = orientations
        self.pixels_per_cell = pixels_per_cell
        self.cells_per_block = cells_per_block
        self.block_norm = block_norm
        self.transform_sqrt = transform_sqrt
        self.channel_axis = channel_axis
        self.image_shape = image_shape

    def _features(self, images: Array) -> Array:
        chosen = {k: v for k, v in self.get_params().items() if k != "image_shape"}
        if self.channel_axis is not None and self.channel_axis >= 0:
            chosen["channel_axis"] += 1
        return _flat(hog(images, **chosen))


class Moments(_ImageTransformer):
    """Image moments as a scikit-learn transformer.

    Parameters
    ----------
    kind : {"hu", "raw", "central", "normalized"}, default="hu"
    order
        As for `raw_moments`. "hu" ignores it.
    image_shape
        As for `HOG`.

    Attributes
    ----------
    image_shape_, n_features_out_
        As for `HOG`.

    Examples
    --------
    >>> from accel.features import Moments
    >>> Moments("central", order=2).fit_transform(np.ones((10, 8, 8))).shape
    (10, 9)
    """

    def __init__(
        self, kind: str = "hu", order: int = 3, *, image_shape: tuple[int, ...] | None = None
    ) -> None:
        self.kind = kind
        self.order = order
        self.image_shape = image_shape

    def _features(self, images: Array) -> Array:
        kinds = {"raw": raw_moments, "central": central_moments, "normalized": normalized_moments}
        if options.choice("kind", self.kind, "hu", *kinds) == "hu":
            return _flat(hu_moments(images))
        return _flat(kinds[self.kind](images, self.order))


class ShapeFeatures(_ImageTransformer):
    """`shape_features` as a scikit-learn transformer, with a column for each of the three.

    Parameters
    ----------
    threshold, min_size
        As for `shape_features`.
    image_shape
        As for `HOG`.

    Attributes
    ----------
    image_shape_, n_features_out_
        As for `HOG`.

    Examples
    --------
    >>> from accel.features import ShapeFeatures
    >>> ShapeFeatures().fit_transform(np.ones((1, 3, 3)))
    array([[8., 0., 1.]])
    """

    def __init__(
        self,
        *,
        threshold: float | None = None,
        min_size: int = 2,
        image_shape: tuple[int, ...] | None = None,
    ) -> None:
        self.threshold = threshold
        self.min_size = min_size
        self.image_shape = image_shape

    def _features(self, images: Array) -> Array:
        length, *counts = shape_features(images, threshold=self.threshold, min_size=self.min_size)
        xp = namespace_of(length)
        return _flat(xp.stack([length, *(xp.astype(x, length.dtype) for x in counts)], axis=1))

    def _output_names(self) -> list[str]:
        return list(Shape._fields)
