"""The CuPy backend's Python, run on the host against a stand-in. These are not GPU tests."""

import sys
from importlib import import_module
from types import SimpleNamespace
from unittest import mock

import array_api_compat
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import accel
from accel import features, models
from accel.backends import selection
from accel.backends.kernels import Feature, Target
from accel.digits import DigitClassifier
from tests.backends import stand_in
from tests.backends.test_kernels import asked_by

pytestmark = pytest.mark.filterwarnings("ignore:the fit has not converged")
RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 20))
Y = X[:, 0] - X[:, 1] ** 2 + RNG.normal(0, 0.1, 120)
LABELS = np.digitize(Y, [-1, 0])
IMAGES = (RNG.random((2, 6, 7)) ** 3 * 255).astype("uint8")


@pytest.fixture(scope="module")
def cupy():
    """The stand-in takes CuPy's place, and accel's modules that import it are loaded afresh."""
    modules = stand_in.modules()

    def affected():
        ours = [name for name in sys.modules if name.startswith("accel.backends")]
        names = [*modules, *(name for name in ours if "cupy" in name or "cuda" in name)]
        return {name: sys.modules.pop(name) for name in names if name in sys.modules}

    real = affected()
    sys.modules.update(modules)
    selection._open.cache_clear()
    with (
        mock.patch.object(array_api_compat, "cupy", modules["array_api_compat.cupy"], create=True),
        mock.patch.dict(vars(accel.backends)),
        mock.patch.dict(vars(accel.backends.kernels)),
    ):
        for package in (accel.backends, accel.backends.kernels):
            for name in [name for name in vars(package) if "cupy" in name or "cuda" in name]:
                delattr(package, name)
        # Each lane is a Python thread, so they are few; and tiles are small, so they are many.
        import_module("accel.backends.kernels.cuda").TARGET = Target(lanes=2, tile_bytes=64)
        yield modules["cupy"]
    affected()
    sys.modules.update(real)
    selection._open.cache_clear()


@pytest.fixture(params=["host data", "arrays on cuda:1"])
def compare(request, cupy):
    """Check that `work(put)` gives NumPy's answer, and leaves it where its input was."""

    def run(work, **tolerance):
        expected, on_host = work(np.asarray), request.param == "host data"

        def put(x):
            with cupy.cuda.Device(1):  # which is not the current one during the call
                return np.asarray(x) if on_host else cupy.asarray(x)

        with accel.use_backend("cupy" if on_host else "numpy"):
            found = work(put)
        assert isinstance(found, np.ndarray) if on_host else found.device.id == 1
        assert_allclose(accel.to_numpy(found), expected, **{"atol": 1e-7} | tolerance)

    return run


def test_the_stand_in_is_strict(cupy):
    x = cupy.ones(3)
    for mistake in (
        lambda: np.asarray(x),
        lambda: x + np.ones(3),
        lambda: np.ones(3) * x,
        lambda: cupy.zeros(3, device="cpu"),
        lambda: cupy.vecdot(x, x),
    ):
        with pytest.raises((TypeError, AttributeError)):
            mistake()
    with cupy.cuda.Device(1), pytest.raises(ValueError, match="device 0"):
        x + 1


DESCENT = {"solver": "gradient", "random_state": 0}
MODELS = {
    "normal equation": lambda: models.LinearRegression(),
    "polynomial": lambda: models.LinearRegression(degree=2, interactions=False, alpha=1),
    "descent": lambda: models.LinearRegression(**DESCENT),
    "mini-batches": lambda: models.LinearRegression(**DESCENT, batch_size=10, max_iter=3),
    "Bayesian": lambda: models.BayesianRegression(),
    "network": lambda: models.MLPRegressor((4,), batch_size=10, max_iter=2, random_state=0),
    "classifier": lambda: models.LeastSquaresClassifier(),
    "Newton": lambda: models.LogisticRegression(solver="newton"),
    "L-BFGS": lambda: models.LogisticRegression(solver="lbfgs", max_iter=12),
    "logistic descent": lambda: models.LogisticRegression(solver="gradient", max_iter=40),
    "naive Bayes": lambda: models.NaiveBayes(bins={0: 3}),
    "kernel": lambda: models.KernelRegression(gamma=0.05, alpha=0.1),
    "kernel on centres": lambda: models.KernelClassifier(gamma=0.05, alpha=0.1, n_centres=20),
    "PCA": lambda: models.PCA(3),
}


@pytest.mark.parametrize("name", MODELS)
def test_models(compare, name):
    def work(put):
        model = MODELS[name]()
        y = Y if hasattr(model, "score") and "Regress" in type(model).__name__ else LABELS
        y = LABELS if isinstance(model, models.LogisticRegression) else y
        model.fit(put(X), put(y), 1 + LABELS)
        if hasattr(model, "score"):
            assert model.score(put(X), put(y)) == pytest.approx(model.score(X, y))
        methods = ("predict_proba", "predict", "transform")
        return next(getattr(model, m) for m in methods if hasattr(model, m))(put(X))

    compare(work)


def test_other_fits(compare):
    singular, large = X.reshape(6, 20, 20)[..., [0, 1, 1]], np.tile(X, 13)
    wave, digits = np.sin(5 * X[:, 0]), RNG.random((12, 8, 8))
    compare(lambda put: models.least_squares(put(singular), put(Y.reshape(6, 20))).coef)
    compare(lambda put: models.SinusoidalRegression().fit(put(X[:, :1].copy()), wave).periods_)
    compare(lambda put: models.PCA(2).fit(put(np.tile(large, (3, 1)))).explained_variance_)
    with mock.patch.dict("os.environ", ACCEL_KERNELS="0"):
        model = DigitClassifier(n_products=2).fit(digits, LABELS[:12])
        compare(lambda put: model.decision_function(put(digits)), atol=1e-4)


def test_a_loop_is_recorded_and_replayed(cupy):
    before = stand_in.log.graphs
    with accel.use_backend("cupy"):
        MODELS["mini-batches"]().fit(X, Y)
    assert stand_in.log.graphs > before


FEATURES = {
    "hog": lambda x: features.hog(x, 4, (3, 3), (1, 1)),
    "hog with ties": lambda x: features.hog(x, 4, (3, 3), (1, 1), transform_sqrt=True),
    "hu": features.hu_moments,
    "deskew": features.deskew,
    "directions": lambda x: features.direction_histograms(x, 3, (2, 2)),
    "shapes": lambda x: features.ShapeFeatures().fit_transform(x),
}


@pytest.mark.parametrize("kernels", ["0", "1"])
@pytest.mark.parametrize("name", FEATURES)
def test_features(compare, monkeypatch, name, kernels):
    monkeypatch.setenv("ACCEL_KERNELS", kernels)
    stand_in.log.launches.clear()
    compare(lambda put: FEATURES[name](put(IMAGES)), atol=1e-4, rtol=1e-5)
    assert bool(stand_in.log.launches) == (kernels == "1")


@pytest.mark.parametrize("name", FEATURES)
def test_many_images_take_turns_in_a_few_blocks(cupy, monkeypatch, name):
    monkeypatch.setattr(sys.modules["accel.backends.kernels.cuda"], "_BLOCKS", 2)
    images = np.concatenate([IMAGES, IMAGES[:, ::-1], IMAGES[:1] // 2])
    stand_in.log.launches.clear()
    found = FEATURES[name](cupy.asarray(images)).get()
    assert_allclose(found, FEATURES[name](images), atol=1e-4, rtol=1e-5)
    assert set(stand_in.log.launches) == {(2, 1)}


def test_one_image_is_shared_among_blocks(cupy):
    image = np.tile(IMAGES[0], (2, 2))
    stand_in.log.launches.clear()
    found = FEATURES["hog"](cupy.asarray(image)).get()
    assert_allclose(found, FEATURES["hog"](image), atol=1e-6)
    assert stand_in.log.launches == [(1, 16), (1, 8)]  # tiles of cells, then tiles of blocks


def test_jaxs_callback_launches_on_its_stream(cupy):
    pytest.importorskip("jax")
    from accel.backends.jax_backend.callback import _launch

    step, _, expected = asked_by(features.deskew, IMAGES[0])
    feature, out = Feature(None, step.options, 0, (step,)), np.empty((1, 2, 6, 7), "float32")
    arrays = stand_in.Foreign(out), stand_in.Foreign(IMAGES[None])
    _launch(feature, (6, 7), SimpleNamespace(stream=77), *arrays)
    assert_allclose(out[0, 0].ravel(), expected, atol=1e-4)
    assert stand_in.log.streams[-1].ptr == 77


def test_regions(compare):
    names = [
        "label",
        "perimeter",
        "euler_number",
        "centroid_weighted",
        "intensity_max",
        "intensity_std",
    ]
    for column in features.regionprops_table(IMAGES // 64, IMAGES, names):
        compare(
            lambda put, c=column: features.regionprops_table(put(IMAGES // 64), put(IMAGES), names)[
                c
            ]
        )


def test_a_memory_limit_shortens_blocks_and_launches(cupy, monkeypatch):
    images = np.tile(IMAGES, (3, 1, 1))
    expected = features.hu_moments(images)
    monkeypatch.setattr(stand_in.card, "limit", 8 * 256 + 1000)
    monkeypatch.setattr(stand_in.card, "used", 1000)
    stand_in.log.launches.clear()
    with accel.use_backend("cupy"):
        assert_allclose(features.hu_moments(images), expected, atol=1e-12)
        assert_allclose(
            models.LinearRegression().fit(np.tile(X, (5, 1)), np.tile(X[:, 0], 5)).r2_, 1
        )
    assert max(images for images, _ in stand_in.log.launches) == 2


@pytest.mark.parametrize(
    "layout",
    [np.asarray, np.asfortranarray, lambda x: x[::-1, ::2], lambda x: x.ravel()[::2]],
    ids=["packed", "fortran", "strided", "vector"],
)
def test_large_copies_go_through_pinned_memory(cupy, layout):
    x, before = layout(np.arange(40_001 * 101.0).reshape(-1, 101)), stand_in.log.pinned
    with accel.use_backend("cupy", "cuda:1"):
        there = accel.asarray(x)
    assert there.device.id == 1 and stand_in.log.pinned > before
    assert_array_equal(accel.to_numpy(there[::-1]), x[::-1], strict=True)


def test_arrays_on_two_devices_are_refused(cupy):
    with cupy.cuda.Device(1):
        y = cupy.asarray(Y)
    with pytest.raises(ValueError, match=r"X is on cupy cuda:0 \(stand-in\) but y is on"):
        models.LinearRegression().fit(cupy.asarray(X), y)


def test_tf32_is_off_during_a_call(cupy, monkeypatch):
    monkeypatch.setattr(stand_in.card, "compute_type", 7)
    seen = []
    model = models.LinearRegression(solver="gradient")
    model.fit(cupy.asarray(X), Y, callback=lambda _: seen.append(stand_in.card.compute_type))
    assert (set(seen), stand_in.card.compute_type) == ({1}, 7)


def test_dask_beside_device_arrays(cupy):
    da = pytest.importorskip("dask.array")
    on_host = da.from_array(X, chunks=(50, 20))
    model = models.LinearRegression().fit(on_host, cupy.asarray(Y))
    assert model.r2_ == pytest.approx(models.LinearRegression().fit(X, Y).r2_)
    on_device = da.from_array(X, chunks=-1).map_blocks(cupy.asarray, meta=X[:0])
    assert_array_equal(accel.to_numpy(on_device), X)
