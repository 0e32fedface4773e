import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.feature import hog as oracle

from accel.features import hog


def check(xp, images, *args, **options):
    ours = xp.numpy(hog(xp.asarray(images), *args, **options))
    assert ours.dtype == ("float64" if images.dtype == "float64" else "float32")
    theirs = [oracle(image, *args, **options) for image in images]
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5)


def every_gradient():
    """3 x 3 images whose middle pixels have every gradient that 8 bits allow."""
    gy, gx = (g.ravel() for g in np.mgrid[-255:256, -255:256])
    images = np.zeros((len(gx), 3, 3), "uint8")
    images[:, 2, 1], images[:, 0, 1] = np.maximum(gy, 0), np.maximum(-gy, 0)
    images[:, 1, 2], images[:, 1, 0] = np.maximum(gx, 0), np.maximum(-gx, 0)
    return images, gy, gx


def test_digits(xp, mnist):
    check(xp, mnist.test_images[:200], 9, (4, 4), (2, 2))


def test_all_digits(mnist):
    """scikit-image is slow by the block and not by the pixel, so it gets one block of all cells.
    The benchmarks compare the usual geometries."""
    images = np.concatenate([mnist.train_images, mnist.test_images])
    options = (9, (7, 7), (4, 4))
    np.testing.assert_allclose(
        hog(images, *options), [oracle(x, *options) for x in images], atol=1e-5
    )


@pytest.mark.parametrize(
    ("dtype", "shape", "args", "options"),
    [
        ("uint8", (37, 53, 3), (8, (5, 7), (2, 3), "L1-sqrt"), {"channel_axis": -1}),
        ("uint8", (21, 40), (12, (20, 3), (1, 2), "L2"), {"transform_sqrt": True}),
        ("float64", (30, 25), (7, (4, 6), (3, 1), "L1"), {"feature_vector": False}),
    ],
)
def test_options(xp, dtype, shape, args, options):
    images = (np.random.default_rng(0).random((3, *shape)) * 256).astype(dtype)
    check(xp, images, *args, **options)


@given(st.data())
def test_random_sizes_and_options(data):
    pair = lambda most: (data.draw(st.integers(1, most)), data.draw(st.integers(1, most)))  # noqa: E731
    cell, block, spare = pair(6), pair(3), pair(9)
    shape = tuple(c * b + s - 1 for c, b, s in zip(cell, block, spare, strict=True))
    colour = data.draw(st.booleans())
    dtype = data.draw(st.sampled_from(["uint8", "uint16", "int64", "float32", "float64"]))
    rng = np.random.default_rng(data.draw(st.integers(0, 2**32 - 1)))
    images = (rng.random((2, *shape, *(3,) * colour)) * 255).astype(dtype)
    args = (
        data.draw(st.integers(1, 20)),
        cell,
        block,
        data.draw(st.sampled_from(["L1", "L1-sqrt", "L2", "L2-Hys"])),
    )
    options = {"transform_sqrt": data.draw(st.booleans()), "channel_axis": -1 if colour else None}
    theirs = [oracle(image, *args, **options) for image in images]
    np.testing.assert_allclose(hog(images, *args, **options), theirs, rtol=0, atol=1e-5)


@pytest.mark.parametrize("bins", [4, 7, 9, 14, 22, 28, 36])
def test_every_eight_bit_gradient_falls_as_in_scikit_image(bins):
    images, _, _ = every_gradient()
    sheet = images.reshape(511, 511, 3, 3).transpose(0, 2, 1, 3).reshape(1533, 1533)
    options = (bins, (3, 3), (511, 511), "L2")  # one block, so one vote astray shows
    np.testing.assert_allclose(hog(sheet, *options), oracle(sheet, *options), rtol=2e-3, atol=1e-12)


def test_gradients_on_bin_edges(xp):
    images, gy, gx = every_gradient()
    check(xp, images[(gx * gy == 0) | (abs(gx) == abs(gy))][::7], 4, (3, 3), (1, 1), "L1")


def test_a_stack_equals_single_calls(mnist):
    stack = mnist.test_images[:5]
    assert hog(stack).shape == (5, 81)
    np.testing.assert_allclose(hog(stack), [hog(image) for image in stack], atol=1e-6)


@pytest.mark.parametrize("scale", [np.uint8(255), True, 1.0])
def test_an_edge_in_any_type_and_channel(scale):
    edge = np.array([[1, 1, 0, 0]] * 4, type(scale)) * scale
    green = np.stack([edge & False if scale is True else edge * 0, edge, edge * False], axis=-1)
    for image, axis in ((edge, None), (green, -1), (np.moveaxis(green, -1, 0), 0)):
        ours = hog(image, 9, (4, 4), (1, 1), "L1", channel_axis=axis)
        np.testing.assert_allclose(ours, np.eye(9)[0], atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((16, 193), {}, "16 x 193.*at least 24 x 24"),
        ((64, 64, 3), {}, "channel_axis=-1"),
        ((64,), {}, r"\(64,\); need \(..., height, width\)"),
        ((28, 28), {"block_norm": "L3"}, "block_norm is 'L3'.*L2-Hys"),
        ((28, 28), {"orientations": 0}, "orientations is 0"),
        ((28, 28), {"pixels_per_cell": 8}, "pixels_per_cell is 8.*pair"),
        ((28, 28), {"cells_per_block": (2, 1.5)}, r"cells_per_block\[1\] is 1.5"),
        ((28, 28, 3), {"channel_axis": 3}, "channel_axis is 3"),
    ],
)
def test_bad_input(shape, options, message):
    with pytest.raises(ValueError, match=message):
        hog(np.zeros(shape), **options)
