"""Reading image files, and finding them in folders."""

import numpy as np
import pytest
from PIL import Image

from accel.data.images import image_files, read_image, to_grey

RAMP = np.arange(48, dtype="uint8").reshape(6, 8) * 5


@pytest.mark.parametrize("suffix", ["png", "bmp", "gif", "tif", "pgm"])
def test_grey_is_read_exactly(tmp_path, suffix):
    Image.fromarray(RAMP).save(tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(to_grey(read_image(tmp_path / f"a.{suffix}")), RAMP)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "LA", "CMYK"])
def test_every_mode_gives_the_same_grey(tmp_path, mode):
    Image.fromarray(RAMP).convert(mode).save(tmp_path / "a.tif")
    np.testing.assert_array_equal(to_grey(read_image(tmp_path / "a.tif")), RAMP)


@pytest.mark.parametrize("channels", [(), (3,), (4,)])
@pytest.mark.parametrize("size", [(701, 803), (2, 300_000)])
def test_a_large_picture_is_read_exactly(tmp_path, size, channels):
    pixels = np.random.default_rng(0).integers(256, size=size + channels, dtype="uint8")
    if channels == (4,):
        pixels[..., 3] = 255
    Image.fromarray(pixels).save(tmp_path / "a.tif")
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), pixels)
    np.testing.assert_array_equal(to_grey(pixels), Image.fromarray(pixels).convert("L"))


@pytest.mark.parametrize(("suffix", "dtype"), [("png", "<u2"), ("tif", ">u2"), ("tif", "f4")])
def test_deep_greys_are_not_clipped(tmp_path, suffix, dtype):
    deep = (RAMP * np.uint16(257)).astype(dtype)
    Image.fromarray(deep).save(tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(read_image(tmp_path / f"a.{suffix}"), deep)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, -1)])
def test_exif_turns_the_picture(tmp_path, suffix, orientation, turns):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(np.rot90(RAMP, turns)).save(tmp_path / f"a.{suffix}", exif=exif)
    np.testing.assert_array_equal(read_image(tmp_path / f"a.{suffix}"), RAMP)


def test_bad_files_are_named(tmp_path):
    Image.effect_noise((64, 64), 50).save(tmp_path / "whole.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:900])
    (tmp_path / "text.png").write_text("%!PS-Adobe-3.0 EPSF-3.0")
    (tmp_path / "huge.pgm").write_bytes(b"P5 50000 50000 255 ")
    Image.fromarray(np.full((4, 4), np.nan, "f4")).save(tmp_path / "nan.tif")
    for name, words in (
        ("cut.jpg", "is a damaged image"),
        ("text.png", "is not an image"),
        ("huge.pgm", "is too large"),
        ("nan.tif", "holds NaN"),
    ):
        with pytest.raises(ValueError, match=f"{name} {words}"):
            read_image(tmp_path / name)


def test_a_folder_is_listed_in_natural_order(tmp_path):
    images = ["2.png", "10.PNG", "a/1.jpg", "B.jpeg"]
    for name in [*images, "._2.png", "notes.txt", ".cache/3.png"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/up").symlink_to(tmp_path)
    with pytest.warns(UserWarning, match=r"skipped.*\._2\.png.*\.cache.* and 1 more"):
        assert image_files(tmp_path) == [tmp_path / name for name in images]


def test_links_to_images_count_and_broken_ones_are_skipped(tmp_path):
    (tmp_path / "1.png").touch()
    for name, target in (("2.png", "1.png"), ("3.png", "gone.png"), ("4.png", "4.png")):
        (tmp_path / name).symlink_to(target)
    with pytest.warns(UserWarning, match=r"skipped.*3\.png.*4\.png"):
        assert image_files(tmp_path) == [tmp_path / "1.png", tmp_path / "2.png"]


def test_a_folder_without_images_is_refused(tmp_path):
    with pytest.raises(ValueError, match="holds no image files"):
        image_files(tmp_path)
