import pickle

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union

from accel import features
from accel.features import HOG, Moments, ShapeFeatures
from accel.models import LeastSquaresClassifier
from tests.sklearn_checks import run_checks


def test_stacks_and_flat_rows_give_the_functions_values(xp, mnist):
    images = mnist.test_images[:4]
    pairs = (
        (HOG(9, (4, 4), (2, 2)), features.hog(images, 9, (4, 4), (2, 2))),
        (Moments(), features.hu_moments(images)),
        (ShapeFeatures(), np.stack(features.shape_features(images), axis=1)),
    )
    for transformer, expected in pairs:
        for X in (images, images.reshape(4, 784)):
            result = xp.numpy(transformer.fit_transform(xp.asarray(X)))
            np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-6)
        assert len(transformer.get_feature_names_out()) == expected.shape[1]


def test_colour_rows():
    images = np.random.default_rng(0).random((2, 3, 24, 32))
    transformer = HOG(channel_axis=0, image_shape=(3, 24, 32))
    np.testing.assert_array_equal(
        transformer.fit_transform(images.reshape(2, -1)), features.hog(images, channel_axis=1)
    )
    with pytest.raises(ValueError, match="image_shape"):
        HOG().fit(np.ones((2, 24 * 32)))


def test_in_a_grid_search_with_two_jobs(mnist):
    X, y = mnist.train_images[:900].reshape(900, -1), mnist.train_labels[:900]
    union = make_union(HOG(cells_per_block=(2, 2)), Moments("normalized"), ShapeFeatures())
    grid = {"featureunion__hog__pixels_per_cell": [(14, 14), (7, 7)]}
    search = GridSearchCV(
        make_pipeline(union, LeastSquaresClassifier(alpha=1.0)), grid, cv=2, n_jobs=2
    ).fit(X, y)
    assert search.best_params_ == {"featureunion__hog__pixels_per_cell": (7, 7)}
    restored = pickle.loads(pickle.dumps(search))
    assert restored.score(mnist.test_images[:300].reshape(300, -1), mnist.test_labels[:300]) > 0.9


@pytest.mark.parametrize(
    "transformer",
    [
        HOG(4, (1, 1), (1, 1), image_shape=(1, -1)),
        Moments("raw", image_shape=(1, -1)),
        ShapeFeatures(image_shape=(1, -1)),
    ],
    ids=repr,
)
def test_scikit_learns_checks(transformer):
    run_checks(transformer)
