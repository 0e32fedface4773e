"""Watched descent, and putting figures in files and windows."""

import os
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageSequence

from accel.models import ConvergenceWarning, DivergenceError, LinearRegression
from accel.models.linear.replay import MAX_FRAMES, record_descent
from accel.plots import display
from accel.plots.descent import watch_descent

TEN = np.arange(10.0)[:, None]
BOWL = np.array([8.0, 10, 6, 4, 6, 5, 7, 9, 12, 13])
CASES = {
    "line": (TEN, BOWL, {}),
    "exact": (100 * TEN, 200 * TEN[:, 0] + 1, {}),
    "far from zero": (TEN + 2000, BOWL + 1e9, {"degree": 2}),
    "tiny": (TEN, BOWL * 1e-30, {}),
    "degree 7": (TEN, BOWL, {"degree": 7}),
    "collinear": (np.hstack([TEN, 10 * TEN]), BOWL, {}),
    "ridge through the origin": (TEN, BOWL, {"alpha": 30.0, "fit_intercept": False}),
    "constant": (TEN, np.full(10, 3.0), {}),
    "roomy max_iter": (TEN, BOWL, {"max_iter": 500}),
}


def descent(**options):
    return LinearRegression(solver="gradient", **options)


def watched(model, X, y, **options):
    frames = []
    assert watch_descent(model, X, y, on_frame=lambda *f: frames.append(f), **options) is model
    return frames


@pytest.mark.parametrize("case", CASES)
def test_default_descent_starts_at_zero_moves_visibly_and_ends_right(case):
    X, y, options = CASES[case]
    model = descent(**options)
    frames = record_descent(model, X, y)
    curves = np.array([frame.model.predict(X) for frame in frames])
    size = np.ptp(y) or y[0]
    assert not curves[0].any()
    assert model.converged_
    assert_allclose(curves[-1], LinearRegression(**options).fit(X, y).predict(X), atol=1e-6 * size)
    in_sight = np.abs(curves[1:] - y).min(axis=1) <= size
    moved = np.abs(np.diff(curves, axis=0)).max(axis=1) > size / 400  # about a pixel
    assert np.count_nonzero(in_sight & moved) >= 30
    assert len(frames) <= MAX_FRAMES
    penalty = [model.alpha * np.sum(frame.model.coef_**2) for frame in frames]
    losses = (((curves - y) ** 2).sum(axis=1) + penalty) / (2 * len(y))
    assert_allclose([frame.loss for frame in frames], losses, rtol=1e-5, atol=1e-12 * size**2)


def test_frames_carry_the_equation_in_every_place(xp):
    model = descent(degree=2)
    frames = watched(model, xp.asarray(TEN), xp.asarray(BOWL), names=["day"], target="price")
    assert frames[0] == (0, pytest.approx(np.mean(BOWL**2) / 2), "price = 0")
    assert frames[-1][2] == "price = 9.3091 - 2.1621(day) + 0.2955(day)²"
    assert len({equation for *_, equation in frames}) >= 30


def test_textbook_frames_are_the_update_that_a_course_teaches():
    model = descent(scale=False, momentum=0, learning_rate=0.01, max_iter=40)
    with pytest.warns(ConvergenceWarning):
        frames = record_descent(model, TEN, BOWL)
    design, theta = np.hstack([np.ones_like(TEN), TEN]), np.zeros(2)
    assert [frame.step for frame in frames] == list(range(41))
    for frame in frames:
        assert_allclose([frame.model.intercept_, *frame.model.coef_], theta, atol=1e-12)
        assert frame.loss == pytest.approx(np.mean((design @ theta - BOWL) ** 2) / 2)
        theta = theta - 0.01 * design.T @ (design @ theta - BOWL) / 10


@pytest.mark.filterwarnings("ignore:the fit has not converged")
@pytest.mark.parametrize(
    "options",
    [
        {"learning_rate": 0.01, "momentum": 0},
        {"max_iter": 1, "degree": 2},
        {"scale": False},
        {"batch_size": 4, "max_iter": 20, "random_state": 0},
    ],
    ids=str,
)
def test_given_options_show_the_models_own_steps(options):
    model, alone = descent(**options), descent(**options).fit(TEN, BOWL)
    frames = watched(model, TEN, BOWL)
    assert len(frames) <= MAX_FRAMES
    assert frames[-1][0] == alone.n_iter_
    assert all(loss == alone.loss_curve_[step - 1] for step, loss, _ in frames if step)
    assert_array_equal(model.coef_, alone.coef_)


@pytest.mark.parametrize("inputs", [1, 2, 3, 4])
def test_the_animation_moves_in_the_picture_itself(tmp_path, inputs):
    rng = np.random.default_rng(0)
    X, path = rng.standard_normal((20, inputs)), tmp_path / "descent.gif"
    frames = watched(descent(), X, X.sum(axis=1) + rng.normal(2, 0.3, 20), animate=path)
    with Image.open(path) as gif:
        box = (0, 40, gif.width * 6 // 10, gif.height)  # without the equation and the loss
        pictures = [each.convert("RGB").crop(box) for each in ImageSequence.Iterator(gif)]
    assert len(pictures) == len(frames)
    assert len({picture.tobytes() for picture in pictures}) >= 30
    assert pictures[0].getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize("y", [np.zeros(10), TEN[:, 0]], ids=["zero", "exact"])
def test_a_loss_of_zero_can_be_drawn(tmp_path, y):
    frames = watched(descent(learning_rate=1, momentum=0), TEN, y, animate=tmp_path / "a.gif")
    assert frames[-1][1] == pytest.approx(0, abs=1e-12)
    assert watched(descent(), TEN, y)[-1][2] == frames[-1][2]


def test_a_failed_descent_leaves_the_earlier_animation(tmp_path):
    path = tmp_path / "a.gif"
    path.write_text("earlier")
    with pytest.raises(DivergenceError):
        watch_descent(descent(learning_rate=50), TEN, BOWL, animate=path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


@pytest.fixture
def no_display(monkeypatch):
    if sys.platform != "linux":
        pytest.skip("only on Linux do variables say whether there is a display")
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": LinearRegression()}, "solver='gradient'"),
        ({"y": np.ones((10, 2))}, "need one target"),
        ({"animate": "a.mp4"}, r"end the name 'a.mp4' in \.gif"),
        ({"precision": -1}, "precision is -1"),
        ({"show": True}, "no display"),
    ],
)
def test_bad_input_is_refused_before_the_fit(no_display, change, message):
    arguments = {"model": descent(), "X": TEN, "y": BOWL} | change
    with pytest.raises(ValueError, match=message):
        watch_descent(**arguments)
    assert not hasattr(arguments["model"], "coef_")


def test_show_needs_a_display(no_display):
    assert not display.has_display()
    with pytest.raises(ValueError, match="write the figure to a file"):
        display.show(Figure())


def test_a_display_is_no_use_without_a_toolkit():
    code = "from accel.plots.display import has_display; print(has_display())"
    environment = os.environ | {"DISPLAY": "none", "MPLBACKEND": "agg"}
    run = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert run.stdout.strip() == b"False"


@pytest.mark.parametrize(("name", "start"), [("a.PNG", b"\x89PNG"), ("a.pdf", b"%PDF")])
def test_save_goes_by_the_suffix(tmp_path, name, start):
    display.save(Figure(), tmp_path / name)
    assert [file.read_bytes()[:4] for file in tmp_path.iterdir()] == [start]


def test_a_failed_save_loses_nothing(tmp_path):
    with pytest.raises(ValueError, match=r"a\.txt'; end it in one of \.png"):
        display.save(Figure(), tmp_path / "a.txt")
    figure, path = Figure(), tmp_path / "a.svg"
    path.write_text("earlier")
    figure.suptitle(r"$\broken{$")
    with pytest.raises(ValueError, match="broken"):
        display.save(figure, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
