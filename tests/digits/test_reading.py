"""Reading whole pictures."""

import io
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from skimage import data as photographs

from accel.digits import read
from tests import pictures as p


def lined(ink, strength, squared=False):
    lines = np.zeros_like(ink := np.pad(ink, 100))
    lines[::47] = lines[1::47] = strength
    lines[:, ::47] += strength * squared
    return np.maximum(ink, lines.clip(0, strength))


def in_boxes(digits):
    ink = np.zeros((220, 120 + 100 * len(digits)), "float32")
    ink[60:162, 60:-58] = 1
    for k, digit in enumerate(digits):
        ink[62:160, 62 + 100 * k : 160 + 100 * k] = np.pad(p.thin(digit, 84, 3), 7)
    return ink


def underlined(ink):
    ink[np.flatnonzero(ink.max(axis=1) > 0.3)[-1] + 5, 5:-5] = 1
    return ink


def cropped(ink):
    return ink[ndimage.find_objects(1 * (ink > 0.3))[0]]


SCENES = {
    "photographed": lambda x, r: p.page_of(p.written(x, r), r),
    "tiles": lambda x, r: np.hstack(x),
    "chalk": lambda x, r: 255 - p.page_of(p.written(x, r), r),
    "close crop": lambda x, r: p.printed(cropped(p.written(x, r))),
    "small on a large page": lambda x, r: p.page_of(p.written(x, r, 60), r, 3),
    "ruled": lambda x, r: p.printed(lined(p.written(x, r, pen=4), 0.3)),
    "squared": lambda x, r: p.printed(lined(p.written(x, r, pen=4), 0.3, squared=True)),
    "boxes": lambda x, r: p.page_of(in_boxes(x), r, 0.1),
    "underlined": lambda x, r: p.page_of(underlined(p.written(x, r, pen=4)), r),
    "on a table": lambda x, r: p.on_table(p.printed(np.pad(p.written(x, r), 40), 235), r, 60),
}


@pytest.mark.parametrize("scene", SCENES)
def test_a_number(reader, clear, scene):
    random = np.random.default_rng(0)
    for text in ("72104", "13856"):
        assert read(reader, SCENES[scene](clear(text), random)).label == text


def test_lines_spaces_and_boxes(reader, clear):
    page, places = np.full((260, 520), 255, "uint8"), [(20, 30), (24, 80), (28, 330), (160, 60)]
    for digit, (top, left) in zip(clear("4096"), places, strict=True):
        page[top : top + 56, left : left + 56] &= p.printed(p.enlarged(digit, 56).clip(0, 1))
    reading = read(reader, page)
    assert reading.label == reading.guess == "40 9\n6"
    assert [character.label for character in reading.characters] == [4, 0, 9, 6]
    assert reading.confidence == min(character.confidence for character in reading.characters)
    for character, (top, left) in zip(reading.characters, places, strict=True):
        rows, columns = ndimage.find_objects(1 * (page[top : top + 56, left : left + 56] < 200))[0]
        box = left + columns.start, top + rows.start, left + columns.stop, top + rows.stop
        np.testing.assert_allclose(character.box, box, atol=3)


@pytest.mark.parametrize("text", ["3.14", "-25", "1,5", "2027-01", "7"])
def test_print_with_signs(reader, text):
    page = Image.new("L", (400, 120), 255)
    for k, character in enumerate(text):
        ImageDraw.Draw(page).text((40 + 45 * k, 85), character, 0, ImageFont.load_default(64), "ms")
    assert read(reader, np.asarray(page)).label == (text if len(text) > 1 else int(text))


@pytest.mark.parametrize("size", [15, 40])
@pytest.mark.parametrize("text", ["-42", "2008", "3.14", ".55", "12:30", "120 345", "2024-01-15"])
def test_print_as_it_is_set(reader, text, size):
    page, font = Image.new("L", (12 * size, 3 * size), 255), findfont("DejaVu Sans")
    ImageDraw.Draw(page).text((size, size), text, 0, ImageFont.truetype(font, size))
    assert read(reader, np.asarray(page)).guess == text


def test_small_print_cropped_close(reader):
    page = Image.new("L", (100, 40))
    ImageDraw.Draw(page).text((9, 9), "1047", 255, ImageFont.truetype(findfont("DejaVu Sans"), 20))
    assert read(reader, 255 - np.asarray(page.crop(page.getbbox()))).guess == "1047"


def test_the_rules_of_a_cropped_row_are_no_ones(reader, clear):
    ink = np.hstack([np.pad(p.enlarged(x, 56), 12).clip(0, 1) for x in clear("345")])
    ink[:, 1::79] = ink[:, 2::79] = 1
    assert read(reader, p.printed(ink)).label == "345"


def test_touching_digits_are_split_or_unsure(reader, clear):
    random, labels = np.random.default_rng(0), {}
    for text in map(str, range(20, 100, 3)):
        labels[text] = read(
            reader, p.printed(p.written(clear(text), random, gaps=(-0.1, -0.05)))
        ).label
    assert sum(label not in (text, None) for text, label in labels.items()) <= 2
    assert sum(label == text for text, label in labels.items()) > len(labels) / 2


@pytest.mark.parametrize("strength", [0.15, 0.8])
@pytest.mark.parametrize("side", range(4))
def test_a_sliver_of_a_box_is_no_ink(reader, clear, side, strength):
    ink = strength * np.pad(p.thin(clear("3")[0], 70, 3), ((35, 35), (10, 10)))
    np.rot90(ink, side)[2:5] = 1
    np.rot90(ink, side + 1)[:2, :25] = 1
    assert read(reader, p.through_jpeg(p.printed(ink), 90)).label == 3


@pytest.mark.parametrize(
    "name", ["astronaut", "camera", "chelsea", "clock", "coins", "horse", "moon"]
)
def test_a_photograph_gets_no_label(reader, name):
    assert read(reader, getattr(photographs, name)()).label is None


@pytest.mark.parametrize("blur", [0, 1, 4])
@pytest.mark.parametrize("side", [28, 150])
def test_noise_gets_no_label(reader, side, blur):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).random((side, side)), blur)
    assert read(reader, (noise - noise.min()) / np.ptp(noise)).label is None


def test_the_threshold_and_a_blank_page(reader, clear):
    page = p.printed(p.written(clear("5"), np.random.default_rng(0)))
    sure, doubting = read(reader, page), read(reader, page, 1)
    assert (sure.label, doubting.label, doubting.characters[0].label) == (5, None, None)
    assert (doubting.guess, doubting.confidence) == (5, sure.confidence)
    assert read(reader, np.full((50, 50), 200)) == (None, None, None, [])


@settings(max_examples=150)
@given(arrays.arrays(bool, st.tuples(st.integers(1, 12), st.integers(1, 24))), st.integers(1, 9))
def test_any_picture_gives_a_reading(reader, pixels, zoom):
    pixels = np.kron(pixels, np.ones((zoom, zoom)))
    for character in read(reader, pixels).characters:
        left, top, right, bottom = character.box
        assert 0 <= left < right <= pixels.shape[1] and 0 <= top < bottom <= pixels.shape[0]
        assert 0 <= character.confidence <= 1


@pytest.mark.parametrize(("name", "step"), [("forms", 8), ("printed", 3)])
def test_real_digits(reader, reference_data, name, step):
    with zipfile.ZipFile(reference_data / "digits" / f"{name}.zip") as archive:
        files = {path: archive.read(path) for path in archive.namelist()[::step]}
    pictures = (np.asarray(Image.open(io.BytesIO(x)).convert("RGB")) for x in files.values())
    guesses = [read(reader, picture).guess for picture in pictures]
    assert (
        np.mean([guess == int(path[0]) for guess, path in zip(guesses, files, strict=True)]) > 0.94
    )
