"""A picture of a digit, however it was made, comes out close to the digit itself."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image, ImageDraw
from scipy import ndimage

from accel.data.framing import frame
from tests import pictures as p

PAGE = (240, 320)


def bold(digit, random):
    return p.moved(p.enlarged(digit, 140), PAGE, random)


def fine(digit, random):
    return p.moved(p.thin(digit, 160, 2.5), PAGE, random)


def transparent(ink, colour):
    return np.dstack([np.full((*ink.shape, 3), colour, "uint8"), p.printed(ink, 0, 255)])


def cropped(ink):
    return ink[ndimage.find_objects(1 * (ink > 0.3))[0]]


def card(ink):
    alpha = np.pad(np.full(ink.shape, 255, "uint8"), 20)
    return np.dstack([np.pad(p.printed(ink), 20)] * 3 + [alpha])


SCENES = {
    "scan": lambda x, r: p.through_jpeg(p.scan(x, r)),
    "chalk": lambda x, r: p.printed(bold(x, r), 50, 220),
    "small": lambda x, r: p.printed(p.moved(p.enlarged(x, 28), PAGE, r)),
    "close crop": lambda x, r: p.printed(cropped(p.enlarged(x, 112))),
    "yellow on white": lambda x, r: p.printed(bold(x, r), (255, 255, 255), (255, 255, 60)),
    "red on equally bright green": lambda x, r: p.printed(bold(x, r), (0, 130, 0), (255, 0, 0)),
    "dark on transparent": lambda x, r: transparent(bold(x, r), 0),
    "light on transparent": lambda x, r: transparent(bold(x, r), 255),
    "card on transparent": lambda x, r: card(bold(x, r)),
    "16 bits": lambda x, r: p.printed(bold(x, r)) * np.uint16(257),
    "12 bits": lambda x, r: p.printed(bold(x, r)) * np.uint16(16),
    "floats": lambda x, r: 1 - bold(x, r),
    "booleans": lambda x, r: bold(x, r) > 0.5,
    "shadow and specks": lambda x, r: p.photographed(p.specked(p.printed(bold(x, r), 235), r), r),
    "faint pencil": lambda x, r: p.photographed(p.printed(fine(x, r), 235, 160), r, 3, 0.4),
    "ruled paper": lambda x, r: p.photographed(p.ruled(p.printed(fine(x, r), 235)), r, 3, 0.3),
    "box of a form": lambda x, r: np.pad(np.pad(p.scan(x, r), 2), 6, constant_values=255),
    "sheet on a table": lambda x, r: p.on_table(p.printed(fine(x, r), 235), r, 60),
}


def likeness(a, b):
    return np.corrcoef(*(ndimage.gaussian_filter(1.0 * x, 1).ravel() for x in (a, b)))[0, 1]


@pytest.mark.parametrize("scene", SCENES)
def test_the_digit_is_recovered(mnist, scene):
    random = np.random.default_rng(0)
    for digit in mnist.train_images[:6]:
        assert likeness(frame(SCENES[scene](digit, random)), digit) > 0.85


def test_a_thin_pen_on_a_large_photo_is_widened(mnist):
    random, digit = np.random.default_rng(0), mnist.train_images[0]
    page = p.printed(p.moved(p.thin(digit, 400, 3), (2000, 2700), random), 230, 50)
    framed = frame(p.photographed(page, random))
    assert likeness(framed, digit) > 0.85
    assert 0.7 < framed.sum() / digit.sum() < 1.3


def test_a_small_digit_on_a_large_scan_is_no_speck(mnist):
    random, digit = np.random.default_rng(0), mnist.train_images[0]
    page = p.printed(p.moved(p.enlarged(digit, 50), (2000, 3000), random))
    assert likeness(frame(page), digit) > 0.9
    assert not frame(p.specked(np.full_like(page, 255), random)).any()


def test_a_framed_digit_is_left_alone(mnist):
    for digit in mnist.train_images[:500]:
        np.testing.assert_array_equal(frame(digit), digit)
        np.testing.assert_array_equal(frame(255 - digit), digit)


@pytest.mark.parametrize("shape", [(28, 28), (56, 56), (32, 48)])
def test_the_box_and_the_centre_of_mass(mnist, shape):
    framed = frame(p.scan(mnist.train_images[1], np.random.default_rng(0)), shape)
    assert (framed.shape, framed.dtype, framed.max()) == (shape, "uint8", 255)
    np.testing.assert_allclose(ndimage.center_of_mass(framed), np.divide(shape, 2), atol=0.2)
    assert max(np.divide(cropped(framed / 255).shape, shape)) == pytest.approx(5 / 7, abs=0.04)


@pytest.mark.parametrize("figure", ["rectangle", "ellipse"])
def test_a_solid_figure_is_ink(figure):
    page = Image.new("L", (100, 100), 255)
    getattr(ImageDraw.Draw(page), figure)((10, 20, 80, 90), fill=0)
    assert frame(np.asarray(page))[8:20, 8:20].min() > 240


@pytest.mark.parametrize("noise", [0, 2, 8, 20])
def test_a_blank_page_is_blank(noise):
    random, paper = np.random.default_rng(noise), np.full(PAGE, 235, "uint8")
    for page in (paper, p.specked(paper, random), p.on_table(paper, random, 15), paper // 8):
        assert not frame(p.through_jpeg(p.photographed(page, random, noise, 0.3))).any()
        assert not frame(page).any()
    assert not frame(p.ruled(paper)).any()


@pytest.mark.parametrize("shape", [(28, 28), (1, 1), (1, 900), (50, 50, 3), (50, 50, 4)])
def test_one_colour_is_blank(shape):
    for value in (0, 100, 255):
        assert not frame(np.full(shape, value, "uint8")).any()


@given(arrays.arrays("uint8", st.tuples(st.integers(1, 40), st.integers(1, 40))))
def test_any_pixels_give_a_frame(pixels):
    before = pixels.copy()
    assert frame(pixels).shape == (28, 28)
    np.testing.assert_array_equal(pixels, before)


def test_bad_arrays_are_refused():
    with pytest.raises(ValueError, match=r"shape \(5, 28, 28\); need"):
        frame(np.zeros((5, 28, 28)))
    with pytest.raises(ValueError, match="NaN"):
        frame(np.full((9, 9), np.nan))


@pytest.mark.parametrize(
    ("shape", "box"), [("rectangle", (50, 215, 350, 217)), ("ellipse", (120, 70, 280, 230))]
)
def test_an_answer_line_or_a_ring_is_left_out(mnist, shape, box):
    for digit in mnist.train_images[:5]:
        page = Image.new("L", (400, 300), 255)
        page.paste(Image.fromarray(255 - digit).resize((112, 112)), (144, 94))
        alone = frame(np.asarray(page))
        getattr(ImageDraw.Draw(page), shape)(box, outline=0, width=3)
        assert np.abs(frame(np.asarray(page)) - alone.astype(int)).mean() < 3
