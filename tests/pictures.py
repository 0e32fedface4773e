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
    image = Image.fromarray(page)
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
