import gzip
import hashlib
import struct

import numpy as np
import pytest

import accel
from accel.data import read_idx


def idx_bytes(array, code=0x08):
    return struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape) + array.tobytes()


def test_the_shipped_digits_have_the_published_sums(mnist):
    assert [hashlib.md5(idx_bytes(part)).hexdigest() for part in mnist] == [
        "6bbc9ace898e44ae57da46a324031adb",
        "a25bea736e30d166cdddb491f175f624",
        "2646ac647ad5339dbf082846283269ea",
        "27ae3e4e09519cfbb04c329615203637",
    ]


@pytest.mark.parametrize(("code", "dtype"), [(0x09, "i1"), (0x0B, ">i2"), (0x0E, ">f8")])
def test_types(tmp_path, code, dtype):
    array = np.arange(-3, 3).reshape(2, 3).astype(dtype)
    (tmp_path / "x").write_bytes(idx_bytes(array, code))
    np.testing.assert_array_equal(read_idx(tmp_path / "x"), array)


GOOD = idx_bytes(np.arange(24, dtype="uint8").reshape(2, 3, 4))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not an IDX file"),
        (b"<html>", "not an IDX file"),
        (GOOD[:9], "cut off"),
        (GOOD[:-1], "24 bytes.*only 23"),
        (GOOD + b"\0", "more than that"),
        (gzip.compress(GOOD)[:-6], "cut off"),
        (GOOD[:4] + b"\xff" * 12, "only 0"),
    ],
)
def test_bad_files(tmp_path, content, message):
    (tmp_path / "x").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read_idx(tmp_path / "x")


@pytest.mark.parametrize(
    ("pattern", "test", "pack"),
    [
        ("{}-{}-idx{}-ubyte", "t10k", bytes),
        ("{}-{}.idx{}-ubyte", "t10k", bytes),
        ("{}-{}-idx{}-ubyte.gz", "t10k", bytes),  # unpacked by a browser
        ("emnist-letters-{}-{}-idx{}-ubyte.gz", "test", gzip.compress),
    ],
)
def test_usual_names(tmp_path, pattern, test, pack):
    images, labels = np.ones((2, 3, 4), "uint8"), np.array([7, 8], "uint8")
    with pytest.raises(FileNotFoundError, match="train-images-idx3-ubyte"):
        accel.load_mnist(tmp_path)
    for part in ("train", test):
        (tmp_path / pattern.format(part, "images", 3)).write_bytes(pack(idx_bytes(images)))
        (tmp_path / pattern.format(part, "labels", 1)).write_bytes(pack(idx_bytes(labels)))
    data = accel.load_mnist(tmp_path)
    assert (data.train_images.shape, data.test_labels.tolist()) == ((2, 3, 4), [7, 8])
    (tmp_path / pattern.format(test, "labels", 1)).write_bytes(idx_bytes(labels[:1]))
    with pytest.raises(ValueError, match="one label for each of the 2"):
        accel.load_mnist(tmp_path)


@pytest.mark.parametrize("count", [7, 8, 9, 100])
def test_the_buffer_grows_with_the_data(count, tmp_path, monkeypatch):
    monkeypatch.setattr("accel.data.idx._FIRST_BYTES", 8)
    path, values = tmp_path / "labels", bytes(range(count))
    path.write_bytes(b"\0\0\x08\x01" + count.to_bytes(4) + values)
    assert read_idx(path).tobytes() == values
    path.write_bytes(b"\0\0\x08\x02" + (2**31).to_bytes(4) * 2 + values)
    with pytest.raises(ValueError, match=f"only {count}: it is cut off"):
        read_idx(path)
