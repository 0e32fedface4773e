"""Find faces by sliding HOG windows over a pyramid: python find_faces.py [PICTURE [OUTPUT.png]]

It learns from the hundred small faces that come with scikit-image, which this script needs. So few
serve for upright faces seen from the front, and no others.
"""

import sys

import numpy as np
from matplotlib.cbook import get_sample_data
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image, ImageDraw, ImageOps
from skimage import data

from accel.features import hog
from accel.models import LogisticRegression, MLPClassifier

SIDE, CELL = 32, 4  # of a window and of a cell, in pixels
BLOCKS = SIDE // CELL - 1  # along a window's side
OPTIONS = {"pixels_per_cell": (CELL, CELL), "cells_per_block": (2, 2)}


def windows(picture):
    """The descriptor and the box of every window, at every scale."""
    grey = picture.convert("L")
    scales = [s for s in 1.15 ** np.arange(3, 40) if min(grey.size) / s >= SIDE]
    pyramid = [np.asarray(grey.resize([int(side / s) for side in grey.size])) for s in scales]
    # Neighbouring windows share their blocks, so one call describes the whole pyramid.
    for scale, blocks in zip(scales, hog(pyramid, **OPTIONS, feature_vector=False), strict=True):
        views = sliding_window_view(blocks, (BLOCKS, BLOCKS), axis=(0, 1))
        top, left = np.indices(views.shape[:2]).reshape(2, -1) * CELL
        descriptors = np.moveaxis(views, (-2, -1), (2, 3)).reshape(len(top), -1)
        yield descriptors, np.column_stack([left, top, left + SIDE, top + SIDE]) * scale


def face_descriptors(rng, turn=0):
    """Each face and its mirror image, a little moved and turned, as a window would meet them."""
    faces = [Image.fromarray(np.uint8(face[1:23, :22] * 255)) for face in data.lfw_subset()[:100]]
    framed = []  # with a cell on every side, since a window's rim has neighbours too
    for face in [*faces, *map(ImageOps.mirror, faces)] * 5:
        padded = np.pad(np.asarray(face.resize((SIDE, SIDE))), CELL, mode="edge")
        angle, shift = turn + rng.uniform(-10, 10), tuple(rng.uniform(-2, 2, 2))
        moved = Image.fromarray(padded).rotate(angle, Image.BILINEAR, translate=shift)
        framed.append(np.asarray(moved))
    blocks = hog(framed, **OPTIONS, feature_vector=False)
    return blocks[:, 1:-1, 1:-1].reshape(len(framed), -1)


def faceless_pictures():
    names = ("coffee", "rocket", "coins", "chelsea", "logo", "page", "retina", "clock")
    for pixels in [data.astronaut()[200:], *(getattr(data, name)() for name in names)]:
        picture = ImageOps.contain(Image.fromarray(pixels), (480, 480))
        yield from (picture, picture.rotate(90, expand=True))


def train(rng):
    """Faces on their sides are the first counter-examples. Then each faceless picture adds the
    windows that a quick model most takes for faces."""
    faces = face_descriptors(rng)
    X = np.concatenate([faces, *(face_descriptors(rng, turn)[::2] for turn in (90, 180, 270))])
    for picture in faceless_pictures():
        quick = LogisticRegression(C=0.1, tol=1e-3).fit(X, np.arange(len(X)) < len(faces))
        seen = np.concatenate([descriptors for descriptors, _ in windows(picture)])
        X = np.concatenate([X, seen[np.argsort(quick.decision_function(seen))[-300:]]])
    return MLPClassifier(64, random_state=0).fit(X, np.arange(len(X)) < len(faces))


def detect(model, picture):
    """The best box of each group that overlap, where several windows agree on a face."""
    found = [(model.predict_proba(x)[:, 1], boxes) for x, boxes in windows(picture)]
    scores, boxes = map(np.concatenate, zip(*found, strict=True))
    boxes = boxes[np.argsort(-scores)[: np.sum(scores > 0.5)]]
    while len(boxes):
        overlaps = ((boxes[:, :2] < boxes[0, 2:]) & (boxes[:, 2:] > boxes[0, :2])).all(axis=1)
        if overlaps.sum() >= 5:
            yield boxes[0].round().astype(int).tolist()
        boxes = boxes[~overlaps]


picture = Image.open(sys.argv[1] if sys.argv[1:] else get_sample_data("grace_hopper.jpg", False))
picture = ImageOps.exif_transpose(picture).convert("RGB")
for box in list(detect(train(np.random.default_rng(0)), picture)):
    ImageDraw.Draw(picture).rectangle(box, outline="lime", width=3)
    print("face at", *box)
picture.save(sys.argv[2] if sys.argv[2:] else "faces.png")
