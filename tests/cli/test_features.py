"""`accel features`."""

import csv
import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage import feature, measure

from accel import extraction, features
from accel.data.framing import frame
from tests import pictures


@pytest.fixture
def digits(mnist, tmp_path, monkeypatch):
    """Also in digits.npy, and several pieces long."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(extraction, "_PIECE_BYTES", 50_000)
    np.save("digits.npy", mnist.train_images[:26])
    return mnist.train_images[:26]


def small_hog(images):
    return features.hog(images, 9, (4, 4), (2, 2))


def test_columns_hold_what_their_names_say(cli, digits):
    result = cli(
        "features", "digits.npy", "-o", "f.npz", "--features=hog,hu,shape,moments", "--json"
    )
    with np.load("f.npz") as file:
        columns = dict(zip(file["columns"].tolist(), file["features"].T, strict=True))
    assert json.loads(result.stdout)["columns"] == list(columns)
    for k, digit in enumerate(digits):
        moments = measure.moments_normalized(measure.moments_central(1.0 * digit))
        ink = digit > 0.08 * digit.max()
        expected = {
            "hog_2_3_0_1_4": feature.hog(digit, 9, (4, 4), (2, 2), feature_vector=False)[
                2, 3, 0, 1, 4
            ],
            "moment_21": moments[2, 1],
            "hu_2": measure.moments_hu(moments)[1],
            "enclosed_area": ndimage.binary_fill_holes(ink).sum() - ink.sum(),
        }
        assert {name: columns[name][k] for name in expected} == pytest.approx(expected, rel=1e-5)


def test_options_reach_the_features(cli, digits):
    options = ("--deskew", "--cell=7", "--block=3", "--orientations=6", "--block-norm=L1")
    cli("features", "digits.npy", "-o", "f.npy", "--features=directions,hog", *options)
    hog = features.hog(features.deskew(digits), 6, (7, 7), (3, 3), "L1")
    expected = np.hstack([features.direction_histograms(digits), hog])
    np.testing.assert_allclose(np.load("f.npy"), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["d-idx3-ubyte", "d-idx3-ubyte.gz"])
def test_idx_streams(cli, digits, tmp_path, name):
    pictures.write_idx(tmp_path / name, digits)
    cli("features", name, "-o", "f.npy", "--features=hog")
    np.testing.assert_allclose(np.load("f.npy"), small_hog(digits), atol=1e-5)


@pytest.mark.parametrize(
    "change",
    [
        np.asfortranarray,
        lambda x: x.astype(">f8"),
        lambda x: x[..., None],
        lambda x: x[:, None],
        lambda x: np.stack([x] * 3, axis=-1),
    ],
)
def test_layouts_of_npy(cli, digits, change):
    np.save("x.npy", change(digits))
    cli("features", "x.npy", "-o", "f.npy", "--features=hog")
    assert np.load("f.npy").dtype == "float32"
    np.testing.assert_allclose(np.load("f.npy"), small_hog(digits), atol=1e-5)


def test_jax_gives_the_same_file(cli, digits):
    pytest.importorskip("jax")
    np.save("x.npy", digits[:24])
    cli("features", "x.npy", "-o", "f.npy", "--features=hog", "--backend=jax")
    np.testing.assert_allclose(np.load("f.npy"), small_hog(digits[:24]), atol=1e-5)


def test_a_folder_to_csv_keeps_names_as_text(cli, digits, tmp_path):
    (tmp_path / "=in/@b").mkdir(parents=True)
    scan = pictures.scan(digits[0], np.random.default_rng(0))
    Image.fromarray(scan).save('=in/@b/a,"1".png')
    Image.new("L", (40, 30), 255).save("=in/blank.png")
    for k, digit in enumerate(digits[:8]):
        Image.fromarray(digit).save(f"=in/c{k}.png")
    (tmp_path / "=in/notes.txt").touch()
    result = cli("features", "=in", "-o", "f.csv", "--features=hog")
    assert "notes.txt" in result.stderr
    assert "blank.png" in result.stderr
    with open("f.csv", newline="") as file:
        head, *rows = csv.reader(file)
    assert head[:3] == ["input", "label", "hog_0_0_0_0_0"]
    assert [row[:2] for row in rows[:2]] == [['\'=in/@b/a,"1".png', "'@b"], ["'=in/blank.png", ""]]
    expected = small_hog([frame(scan), 0 * digits[0], *digits[:8]])
    np.testing.assert_allclose(np.array([row[2:] for row in rows], float), expected, atol=1e-5)


def test_no_frame_keeps_the_pixels(cli, digits, tmp_path):
    Image.fromarray(np.hstack(digits[:2])).save("a.png")
    cli("features", "a.png", "-o", "f.npz", "--features=hog", "--no-frame")
    with np.load("f.npz") as file:
        assert file["input"].tolist() == ["a.png"]
        np.testing.assert_allclose(file["features"][0], small_hog(np.hstack(digits[:2])), atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("digits.npy -o f.txt", ".npz, .csv or .npy"),
        ("digits.npy -o no/f.npy", "cannot be written"),
        ("digits.npy -o link.npy", "also the input"),
        ("digits.npy -o f.npy --features hog,sift", "need some of shape"),
        ("digits.npy -o f.npy --cell 20", "needs 40 each way"),
        ("flat.npy -o f.npy", "(count, height, width)"),
        ("line.npy -o f.npy", "has shape (5,)"),
        ("objects.npy -o f.npy", "not an array of numbers"),
        ("nan.npy -o f.npy", "image 25 holds NaN"),
        ("cut.npy -o f.npy", "cut off"),
        ("cut-idx -o f.npy", "only 25: it is cut off"),
        ("cut.gz -o f.npy", "cut off"),
        ("sizes -o f.npy --no-frame", "must all have one size"),
        ("broken.png -o f.npy", "broken.png is not an image"),
    ],
)
def test_bad_input_loses_nothing(cli, digits, tmp_path, arguments, words):
    np.save("flat.npy", np.zeros((1000, 784), "uint8"))
    np.save("line.npy", np.zeros(5))
    np.save("objects.npy", np.array([None]))
    np.save("nan.npy", digits * np.array([1] * 25 + [np.nan])[:, None, None])
    np.save("cut.npy", digits)
    for name in ("cut-idx", "cut.gz"):
        pictures.write_idx(tmp_path / name, digits)
    for name in ("cut.npy", "cut-idx", "cut.gz"):
        os.truncate(name, os.path.getsize(name) - 20)
    os.mkdir("sizes")
    for side in (9, 10):
        Image.new("L", (side, side)).save(f"sizes/{side}.png")
    os.symlink("digits.npy", "link.npy")
    for name in ("f.npy", "broken.png"):
        (tmp_path / name).write_text("earlier")
    before = {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}
    result = cli("features", *arguments.split())
    assert result.exit_code == 2
    assert words in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()} == before


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_keeps_the_earlier_file(tmp_path, stop):
    np.lib.format.open_memmap(tmp_path / "many.npy", "w+", "uint8", (1_000_000, 28, 28))  # sparse
    (tmp_path / "f.npy").write_text("earlier")
    # A shell starts background jobs with Ctrl-C ignored, and a child would inherit that.
    start = "import signal as s; s.signal(s.SIGINT, s.default_int_handler)\n"
    start += "from accel.cli import main; main()"
    command = [sys.executable, "-c", start, "features", tmp_path / "many.npy", "--features=hog"]
    environment = os.environ | {"ACCEL_KERNELS": "0"}
    with subprocess.Popen([*command, "-o", tmp_path / "f.npy"], env=environment) as process:
        while process.poll() is None and not any(p.stat().st_size for p in tmp_path.glob(".*")):
            time.sleep(0.01)
        process.send_signal(stop)
    assert process.returncode != 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["f.npy", "many.npy"]
    assert (tmp_path / "f.npy").read_text() == "earlier"


def test_a_cluster_gives_the_same_file(cli, digits):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    options["scheduler_kwargs"] = {"dashboard": False}
    with distributed.LocalCluster(n_workers=2, processes=False, **options) as cluster:
        address = cluster.scheduler_address
        cli("features", "digits.npy", "-o", "f.npy", "--features=hog", "--scheduler", address)
        assert sum(worker.state.executed_count for worker in cluster.workers.values()) > 1
    np.testing.assert_allclose(np.load("f.npy"), small_hog(digits), atol=1e-5)
