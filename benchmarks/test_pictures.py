"""`accel predict` on photos, and `accel features` from file to file."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import accel
from accel.cli import main
from accel.data.feature_files import Layout, writer_for
from accel.data.stacks import open_stack
from accel.digits import DigitClassifier
from accel.extraction import Recipe, rows_by_piece
from benchmarks import peers
from tests import pictures

PREDICT = "accel predict, 10,000 JPEG files"
FEATURES = "accel features, HOG of 70,000 digits, file to file"
LARGE = "HOG of 700,000 digits, from a file"

# Runs the command and prints its peak memory. `ru_maxrss` would start from the parent's.
MEASURED = """
import atexit, pathlib, re
from accel.cli import main
status = pathlib.Path("/proc/self/status")
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", status.read_text())[1]))
main()
"""


def command(place, *arguments):
    """Run in this process, on the backend that `ours` has entered."""
    if place.resident:
        pytest.skip("files are read on the host")
    backend = accel.backends.selected()
    device = backend.describe().split()[0]
    arguments = [*map(str, arguments), "--backend", backend.name, "--device", device]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def photos(mnist, tmp_path_factory):
    """The saved model, and the test digits enlarged, inverted, moved and saved as JPEG."""
    folder, random = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    accel.save(DigitClassifier().fit(mnist.train_images, mnist.train_labels), folder / "model")
    (folder / "jpeg").mkdir()
    for k, digit in enumerate(mnist.test_images):
        Image.fromarray(pictures.scan(digit, random)).save(folder / f"jpeg/{k}.jpg")
    return folder / "model", folder / "jpeg"


@pytest.fixture(scope="module")
def digit_file(digits, tmp_path_factory):
    path = tmp_path_factory.mktemp("features") / "digits.npy"
    np.save(path, digits)
    yield path
    path.with_name("hog.npy").unlink(missing_ok=True)


@pytest.mark.large
def test_predict_photos(ours, place, benchmark, photos, mnist):
    rows = json.loads(ours(PREDICT, lambda: command(place, "predict", *photos, "--json")))
    right = np.mean([r["guess"] == y for r, y in zip(rows, mnist.test_labels, strict=True)])
    benchmark.extra_info["accuracy"] = right
    print(f"\n{right:.2%} of the JPEG files were recognised")
    assert right >= 0.98


def test_features(ours, place, digit_file, digits):
    output = digit_file.with_name("hog.npy")
    ours(FEATURES, lambda: command(place, "features", digit_file, "-o", output, "--features=hog"))
    expected = accel.features.hog(digits[::100], 9, (4, 4), (2, 2))
    np.testing.assert_allclose(np.load(output, mmap_mode="r")[::100], expected, atol=1e-5)


def test_features_scikit_image(peer, digit_file):
    """Every 14th digit, with the time scaled up."""
    hog = pytest.importorskip("skimage.feature").hog

    def script():
        some = np.load(digit_file, mmap_mode="r")[::14]
        rows = peers.loop(lambda x: hog(x, 9, (4, 4), (2, 2)), some)
        np.save(digit_file.with_name("hog.npy"), rows.astype("float32"))

    peer(FEATURES, "scikit-image script", script, scale=14)


@pytest.fixture(scope="module")
def large_file(digits, tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "digits.npy"
    np.save(path, np.tile(digits, (10, 1, 1)))
    yield path
    for file in path.parent.iterdir():
        file.unlink()


@pytest.mark.large
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_large_file_memory(large_file, digits, note):
    output = large_file.with_name("hog.npy")
    arguments = ["features", large_file, "-o", output, "--features=hog", "--backend=numpy"]
    printed = subprocess.check_output([sys.executable, "-c", MEASURED, *arguments], text=True)
    megabytes = int(printed.split()[-1]) * 1024 / 1e6
    note("Peak memory, HOG of 700,000 digits file to file", f"{megabytes:.0f} MB with mapped files")
    assert megabytes < 500
    rows = np.load(output, mmap_mode="r")
    assert len(rows) == 10 * len(digits)
    expected = accel.features.hog(digits[::100], 9, (4, 4), (2, 2))
    np.testing.assert_allclose(rows[-len(digits) :: 100], expected, atol=1e-5)


@pytest.mark.large
def test_large_file_rate(ours, place, large_file, digits, note):
    """The command's own steps, writing to the null device so as to leave out the disk."""
    if place.resident:
        pytest.skip("files are read on the host")
    recipe, stack = Recipe(("hog",)), open_stack(large_file, None)
    layout = Layout(stack.count, recipe.columns(stack.size), recipe.dtype, {})

    def streamed():
        pieces = stack.pieces(recipe.piece_rows(stack.size, len(layout.columns)))
        with open(os.devnull, "wb") as sink:
            writer_for(large_file)(sink, layout, rows_by_piece(recipe, pieces))

    def seconds(run):
        start = time.perf_counter()
        run()
        return time.perf_counter() - start

    ours(LARGE, streamed)
    with place.entered():
        held = min(seconds(lambda: accel.features.hog(digits, 9, (4, 4), (2, 2))) for _ in range(4))
        share = 10 * held / min(seconds(streamed) for _ in range(2))
    note(f"HOG from a file, {place.name}, without disk time", f"{share:.0%} of the in-memory rate")
    assert share >= 0.8
