"""Sweep cases for the figures, each drawn and written to a PNG file in the folder given."""

from functools import partial

import numpy as np
import pytest
from matplotlib.figure import Figure

from accel import models, plots
from benchmarks.test_sweep_images import images_of
from benchmarks.test_sweep_tables import table


def written(ours, rivals, folder):
    """`ours()` returns a figure; a rival draws on the axes of one of the same size."""

    def theirs(draw, size):
        figure = Figure(size)
        draw(ax=figure.subplots())
        figure.savefig(folder / "theirs.png")

    rivals = {name: partial(theirs, f, ours().get_size_inches()) for name, f in rivals.items()}
    return lambda: plots.save(ours(), folder / "ours.png"), rivals


def regression(inputs, folder):
    display = pytest.importorskip("sklearn.metrics").PredictionErrorDisplay
    X, y, _ = table(inputs)
    theirs = pytest.importorskip("sklearn.linear_model").Ridge().fit(X, y)
    draw = partial(display.from_estimator, theirs, X, y, subsample=5000)  # as many as we draw
    ours = partial(plots.plot_fit, models.LinearRegression().fit(X, y), X, y)
    return written(ours, {display.__name__: draw}, folder)


def regions(folder):
    display = pytest.importorskip("sklearn.inspection").DecisionBoundaryDisplay
    X, _, labels = table("2,000 x 12")
    X = X[:, :2]
    theirs = pytest.importorskip("sklearn.linear_model").LogisticRegression().fit(X, labels)

    def draw(ax):
        display.from_estimator(theirs, X, ax=ax)
        ax.scatter(*X.T, c=labels)

    ours = partial(plots.plot_fit, models.LogisticRegression().fit(X, labels), X, labels)
    return written(ours, {display.__name__: draw}, folder)


def confusions(classes, folder):
    display = pytest.importorskip("sklearn.metrics").ConfusionMatrixDisplay
    counts = np.random.default_rng(0).integers(300, size=(classes, classes))
    draw = partial(display(counts).plot, colorbar=False)
    return written(partial(plots.plot_confusion, counts), {display.__name__: draw}, folder)


def glyphs(folder):
    hog, image = pytest.importorskip("skimage.feature").hog, images_of("30 of 37x53")[0]

    def draw(ax):
        ax.imshow(hog(image, 9, (4, 4), (1, 1), visualize=True)[1])

    return written(partial(plots.plot_hog, image), {"scikit-image": draw}, folder)


def bayesian(folder):
    X, y, _ = table("200,000 x 37")
    model = models.BayesianRegression(degree=3).fit(X[:, :1], y)
    return written(partial(plots.plot_bayesian, model, X[:, :1], y), {}, folder)


def of_images(figure, folder):
    images = images_of("3,000 of 37x53")
    actual, predicted = np.random.default_rng(0).integers(7, size=(2, len(images)))
    ink = images.mean(axis=(1, 2))
    arguments = {
        "plot_samples": (images, actual),
        "plot_shape": (images[:5],),
        "plot_mistakes": (images, actual, predicted, ink / 255),
        "plot_histograms": ({"ink": ink, "top": images[:, 0, 0]}, actual),
    }
    return written(partial(getattr(plots, figure), *arguments[figure]), {}, folder)


def animation(folder):
    X, y, _ = table("2,000 x 12")
    model = models.LinearRegression(solver="gradient")
    return partial(plots.watch_descent, model, X, y, animate=folder / "descent.gif"), {}


CASES = {
    "plot_fit: 200,000 x 37": partial(regression, "200,000 x 37"),
    "plot_fit: three classes, 2,000 x 2": regions,
    "plot_confusion: 7 classes": partial(confusions, 7),
    "plot_hog: one 37x53": glyphs,
    "plot_bayesian: 200,000 x 1": bayesian,
    "plot_samples: 3,000 of 37x53": partial(of_images, "plot_samples"),
    "plot_shape: 5 of 37x53": partial(of_images, "plot_shape"),
    "plot_mistakes: 3,000 of 37x53": partial(of_images, "plot_mistakes"),
    "plot_histograms: 3,000 x 2": partial(of_images, "plot_histograms"),
    "watch_descent: GIF, 2,000 x 12": animation,
}
