"""`accel predict` with a model of images."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data as photographs

import accel
from accel.digits import DigitClassifier
from tests import pictures


@pytest.fixture(scope="module")
def model(mnist):
    return DigitClassifier(n_products=20).fit(mnist.train_images[:2000], mnist.train_labels[:2000])


@pytest.fixture
def predict(cli, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    accel.save(model, "model")

    def run(*inputs):
        rows = json.loads(cli("predict", "model", *inputs, "--json").stdout)
        return {row["input"]: row["label"] for row in rows}

    return run


def test_photos_in_a_folder_and_a_blank_page(predict, cli, mnist, tmp_path):
    (tmp_path / "photos").mkdir()
    random, exif = np.random.default_rng(0), Image.Exif()
    exif[0x0112] = 6
    for k, digit in enumerate(mnist.train_images[:12]):
        turned = Image.fromarray(np.rot90(pictures.scan(digit, random)))
        turned.convert("CMYK" if k % 2 else "RGB").save(f"photos/{k}.jpg", exif=exif)
    Image.new("RGB", (300, 200), "ivory").save("blank.png")
    expected = [(f"photos/{k}.jpg", label) for k, label in enumerate(mnist.train_labels[:12])]
    assert list(predict("photos", "blank.png").items()) == [*expected, ("blank.png", None)]
    text = cli("predict", "model", "blank.png", "photos/0.jpg").stdout
    assert text == "blank.png\t(blank)\nphotos/0.jpg\t5\n"


def test_files_and_arrays_in_mnists_form_predict_as_the_array_does(predict, model, mnist, tmp_path):
    digits = mnist.test_images[:40]
    expected = model.predict(digits).tolist()
    for k, digit in enumerate(digits):
        Image.fromarray(digit).save(f"{k}.png")
    pictures.write_idx(tmp_path / "d.gz", digits)
    np.save("floats.npy", digits / 255)
    np.save("inverted.npy", 255 - digits)
    for inputs in ([f"{k}.png" for k in range(40)], ["d.gz"], ["floats.npy"], ["inverted.npy"]):
        assert list(predict(*inputs, "--min-confidence", 0).values()) == expected


def test_arrays_of_another_size_are_framed(predict, mnist):
    large = pictures.enlarged(mnist.train_images[0], 70)
    np.save("two.npy", [large, 0 * large])
    np.save("one.npy", large)
    assert predict("two.npy", "one.npy") == {"two.npy[0]": 5, "two.npy[1]": None, "one.npy": 5}


def test_bad_input_is_named(predict, cli, mnist, tmp_path):
    np.save("flat.npy", mnist.test_images[:40].reshape(40, -1))
    (tmp_path / "bad.jpg").write_text("no")
    for name, words in (("flat.npy", "need (count, 28, 28)"), ("bad.jpg", "bad.jpg is not")):
        result = cli("predict", "model", name)
        assert (result.exit_code, result.stdout) == (2, "")
        assert words in result.stderr


def test_normalised_and_inverted_arrays(predict, model, mnist):
    images = mnist.test_images[:12]
    mixed = (images / 255 - 0.1307) / 0.3081
    mixed[8:] = 255 - images[8:]
    np.save("digits.npy", mixed)
    assert list(predict("digits.npy").values()) == model.predict(images).tolist()


def test_a_number_a_doubt_and_their_annotated_copies(predict, cli, mnist, tmp_path):
    (tmp_path / "in/deep").mkdir(parents=True)
    page = pictures.printed(pictures.written(mnist.test_images[:5], np.random.default_rng(0)))
    for name in ("in/a.png", "in/a.jpg", "in/deep/a.png"):
        Image.fromarray(page).save(name)
    Image.fromarray(photographs.chelsea()).save("in/cat.png")
    number, _, cat, _ = json.loads(
        cli("predict", "model", "in", "--json", "--annotate", "out").stdout
    )
    assert number["label"] == number["guess"] == "72104"
    assert [found["label"] for found in number["characters"]] == [7, 2, 1, 0, 4]
    assert list(number["characters"][0]) == ["label", "guess", "confidence", "box"]
    assert cat["label"] is None and cat["guess"] is not None and cat["confidence"] < 0.1
    copies = sorted(path.relative_to("out").as_posix() for path in Path("out").rglob("*.png"))
    assert copies == ["a.png", "a.png.png", "cat.png", "deep/a.png"]
    assert np.ptp(np.asarray(Image.open("out/deep/a.png")), axis=2).any()  # it has colour
    assert cli("predict", "model", "in/cat.png").stdout == "in/cat.png\t(unsure)\n"
    assert predict("in/a.png", "--min-confidence", 1) == {"in/a.png": None}
    assert predict("in/cat.png", "--min-confidence", 0) == {"in/cat.png": cat["guess"]}
    result = cli("predict", "model", "in", "--annotate", "in")
    assert result.exit_code == 2 and "write over the input" in result.stderr
    np.testing.assert_array_equal(Image.open("in/a.png"), page)
