"""Image files that cameras, scanners and data sets really produce."""

import gzip
import struct
import tracemalloc

import cv2
import numpy as np
import pytest
from PIL import Image

import accel
from accel.data import frame, read_image
from accel.data.stacks import open_stack


def idx(shape, data=b""):
    return bytes([0, 0, 8, len(shape)]) + struct.pack(f">{len(shape)}I", *shape) + data


def test_emnist_is_read_upright(tmp_path, mnist):
    images = mnist.test_images[:4]
    for part in ("train", "test"):
        stored = tmp_path / f"emnist-digits-{part}-images-idx3-ubyte"
        stored.write_bytes(idx(images.shape, images.mT.tobytes()))
        (tmp_path / f"emnist-digits-{part}-labels-idx1-ubyte").write_bytes(idx([4], bytes(4)))
    np.testing.assert_array_equal(accel.load_mnist(tmp_path).train_images, images)
    np.testing.assert_array_equal(next(open_stack(stored, None).pieces(4)), images)


@pytest.mark.parametrize("count", [2**32 - 1, 60_000])
def test_headers_that_disagree_are_refused_before_the_data(tmp_path, count):
    images = gzip.compress(idx([count, 28, 28], bytes(60_000 * 784)), 1)
    for part in ("train", "t10k"):
        (tmp_path / f"{part}-images-idx3-ubyte.gz").write_bytes(images)
        (tmp_path / f"{part}-labels-idx1-ubyte").write_bytes(idx([10], bytes(10)))
    tracemalloc.start()
    with pytest.raises(ValueError, match=r"cut off|one label for each"):
        accel.load_mnist(tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6


@pytest.mark.parametrize("suffix", [".png", ".tiff"])
@pytest.mark.parametrize("channels", [3, 4])
def test_every_level_of_deep_colour(tmp_path, mnist, suffix, channels):
    page = np.pad(np.kron(mnist.test_images[0], np.ones((3, 3), "uint16")), 20)
    pixels = np.stack([1023 - 4 * page] * 3 + [np.full_like(page, 65535)] * (channels - 3), -1)
    cv2.imwrite(str(tmp_path / f"deep{suffix}"), pixels)
    found = read_image(tmp_path / f"deep{suffix}")
    np.testing.assert_array_equal(found, pixels)
    assert np.abs(frame(found) - 1.0 * frame((255 - page).astype("uint8"))).mean() < 1


def test_deep_colour_that_cannot_be_read_is_refused(tmp_path):
    cv2.imwrite(str(tmp_path / "deep.ppm"), np.full((8, 8, 3), 1000, "uint16"))
    with pytest.raises(ValueError, match="more than 8 bits"):
        read_image(tmp_path / "deep.ppm")


def test_exif_with_a_mistyped_tag(tmp_path):
    # A quarter turn, and a resolution that is text where it should be a fraction.
    tags = struct.pack("<HHIHH", 0x0112, 3, 1, 6, 0) + struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    Image.new("L", (30, 20)).save(tmp_path / "photo.jpg", exif=exif)
    assert read_image(tmp_path / "photo.jpg").shape == (30, 20)


def test_a_damaged_avif_is_named(tmp_path):
    path = tmp_path / "photo.avif"
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64), "uint8")).save(path)
    content = path.read_bytes()
    start = content.index(b"mdat") + 4
    path.write_bytes(content[:start] + bytes(len(content) - start))
    with pytest.raises(ValueError, match=r"photo\.avif"):
        read_image(path)
