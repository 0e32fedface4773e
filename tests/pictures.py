"""Pictures of digits as people make them, for the tests and the benchmarks."""

import gzip
import io
import struct

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage


def enlarged(digit, side, resample=Image.Resampling.BICUBIC):
    """Ink from 0 to 1."""
    return np.asarray(Image.fromarray(digit).resize((side, side), resample)) / np.float32(255)


def thin(digit, side, pen):
    """The digit's middle line, drawn with a pen that many pixels wide."""
    from skimage.morphology import skeletonize

    line = skeletonize(enlarged(digit, side) > 0.4)
    return np.clip(pen / 2 + 0.5 - ndimage.distance_transform_edt(~line), 0, 1)


def moved(ink, shape, random):
    top, left = (random.integers(0, a - b + 1) for a, b in zip(shape, ink.shape, strict=True))
    page = np.zeros(shape, "float32")
    page[top : top + ink.shape[0], left : left + ink.shape[1]] = ink
    return page


def printed(ink, paper=255, pen=0):
    """Ink of one grey or colour on paper of another."""
    ink = ink[..., None] if np.ndim(paper) else ink
    return np.rint(np.add(paper, ink * np.subtract(pen, paper))).astype("uint8")


def photographed(page, random, noise=5, shadow=0.5):
    """Under light that fades to one side and to the corners, and a shadow with a soft edge."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, n, dtype="f4") for n in page.shape), indexing="ij")
    a, b = random.uniform(0, 2 * np.pi, 2)
    light = 0.85 + 0.1 * (x * np.cos(a) + y * np.sin(a)) - 0.1 * (x * x + y * y)
    edge = (x * np.cos(b) + y * np.sin(b) - random.uniform(-0.5, 0.5)) / random.uniform(0.02, 0.2)
    light *= 1 - shadow * (1 + np.tanh(edge)) / 2
    return np.clip(page * light + random.normal(0, noise, page.shape), 0, 255).astype("uint8")


def specked(page, random, count=12):
    image = Image.fromarray(page.copy())
    for y, x in random.uniform(0, page.shape, (count, 2)):
        ImageDraw.Draw(image).circle((x, y), random.uniform(0.5, 2), fill=40)
    return np.asarray(image)


def ruled(page, gap=30):
    lines = np.arange(len(page)) % gap < 2
    return np.where(lines[:, None], 0.75 * page, page).astype("uint8")


def on_table(page, random, margin):
    image = Image.fromarray(np.pad(page, margin, constant_values=60))
    return np.asarray(image.rotate(random.uniform(-5, 5), Image.Resampling.BILINEAR, fillcolor=60))


def through_jpeg(pixels, quality=75):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def scan(digit, random):
    """Enlarged 2 to 8 times, inverted, and moved about a page up to twice as large."""
    side = int(random.integers(56, 225))
    shape = tuple(int(side * random.uniform(1.1, 2)) for _ in range(2))
    return printed(moved(enlarged(digit, side), shape, random))


def write_idx(path, values):
    """uint8 values, gzipped if the name says so."""
    content = struct.pack(f">4B{values.ndim}I", 0, 0, 8, values.ndim, *values.shape)
    content += values.tobytes()
    path.write_bytes(gzip.compress(content, 1) if path.suffix == ".gz" else content)


def written(digits, random, side=70, gaps=(0.1, 0.5), pen=None):
    """A row of digits as ink, each a little larger or higher than the last. `gaps` are shares of
    the height, between their boxes; with a `pen`, they are drawn that many pixels wide."""
    row, left = np.zeros((2 * side, 2 * side * len(digits)), "float32"), side // 2
    for digit in digits:
        size = int(side * random.uniform(0.9, 1.1))
        ink = thin(digit, size, pen) if pen else enlarged(digit, size).clip(0, 1)
        columns = np.flatnonzero(ink.max(axis=0) > 0.3)
        top, start = int(side * random.uniform(0.4, 0.55)), max(left - columns[0], 0)
        place = row[top : top + size, start : start + size]
        np.maximum(place, ink, out=place)
        left = start + columns[-1] + 1 + int(random.uniform(*gaps) * side * 5 / 7)
    return row[:, : left + side // 2]


def page_of(ink, random, margin=0.5):
    """Dark ink somewhere on a page, photographed a little askew."""
    shape = tuple(int(side + margin * max(ink.shape)) for side in ink.shape)
    page = Image.fromarray(printed(moved(ink, shape, random), 235, 40))
    page = page.rotate(random.uniform(-4, 4), Image.Resampling.BILINEAR, True, fillcolor=235)
    return through_jpeg(photographed(np.asarray(page), random, 4, 0.3))


def textures(count, random, side=28):
    """Stand-ins for photographs, of two classes: clouds streaked one way or the other."""
    labels = np.arange(count) % 2
    blurs = np.array([[1, 4], [4, 1]])[labels] * side / 28
    clouds = np.array([ndimage.gaussian_filter(random.normal(size=(side, side)), x) for x in blurs])
    return np.clip(128 + 40 * clouds / clouds.std(), 0, 255).astype("uint8"), labels
