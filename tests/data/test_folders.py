"""Data sets from folders."""

import numpy as np
import pytest
from PIL import Image

from accel.data.folders import load_dataset
from accel.data.framing import read_framed
from tests import pictures


def fill(folder, images):
    folder.mkdir(parents=True)
    for k, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{k}.png")


def test_idx_files(tmp_path, mnist):
    for part in ("train", "t10k"):
        pictures.write_idx(tmp_path / f"{part}-images-idx3-ubyte", mnist.train_images[:5])
        pictures.write_idx(tmp_path / f"{part}-labels-idx1-ubyte.gz", mnist.train_labels[:5])
    np.testing.assert_array_equal(load_dataset(tmp_path).test_labels, mnist.train_labels[:5])


def test_each_class_is_split_and_keeps_its_images(tmp_path, mnist):
    classes = {"bus": mnist.train_images[:20], "train": mnist.train_images[20:30]}
    classes["07"] = mnist.train_images[30:31]
    for name, images in classes.items():
        fill(tmp_path / name, images)
    data = load_dataset(tmp_path)
    assert data.test_labels.tolist() == ["bus"] * 4 + ["train"] * 2
    images, labels = np.concatenate(data[::2]), np.concatenate(data[1::2])
    for name, expected in classes.items():
        assert sorted(map(bytes, images[labels == name])) == sorted(map(bytes, expected))
    np.testing.assert_array_equal(load_dataset(tmp_path).test_images, data.test_images)


def test_a_given_split_is_kept_and_framed_as_for_prediction(tmp_path, mnist):
    random = np.random.default_rng(0)
    for name in ("train/a", "train/b", "test/b"):
        fill(tmp_path / name, [pictures.scan(x, random) for x in mnist.train_images[:2]])
    data = load_dataset(tmp_path)
    assert (data.train_labels.tolist(), data.test_labels.tolist()) == (list("aabb"), list("bb"))
    files = sorted((tmp_path / "test/b").iterdir())
    np.testing.assert_array_equal(data.test_images, read_framed(files))


def test_blank_images_are_left_out_by_name(tmp_path, mnist):
    fill(tmp_path / "a", mnist.train_images[:2])
    fill(tmp_path / "b", [np.zeros((9, 9), "uint8"), mnist.train_images[2]])
    with pytest.warns(UserWarning, match=r"blank: .*b.0\.png"):
        assert load_dataset(tmp_path).train_labels.tolist() == ["a", "b"]


def test_unusable_folders_are_refused(tmp_path, mnist):
    fill(tmp_path / "a", mnist.train_images[:1])
    with pytest.raises(ValueError, match="at least 2 classes"):
        load_dataset(tmp_path)
    fill(tmp_path / "b", mnist.train_images[:1])
    with pytest.raises(ValueError, match="one image of each class"):
        load_dataset(tmp_path)
    fill(tmp_path / "c", [np.zeros((9, 9), "uint8")])
    with pytest.raises(ValueError, match="c is blank"):
        load_dataset(tmp_path)
    (tmp_path / "c/0.png").write_bytes(b"")
    with pytest.raises(ValueError, match=r"0\.png is not an image"):
        load_dataset(tmp_path)
