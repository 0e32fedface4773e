"""`regionprops_table` against scikit-image's."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data, measure

import accel
from accel.features import regionprops_table
from accel.features.regions.measures import INTENSITY_PROPERTIES, SHAPE_PROPERTIES

ALL = SHAPE_PROPERTIES + INTENSITY_PROPERTIES
COINS = data.coins()[:150, :200]
LABELS = measure.label(COINS > 120).astype("int32")


def check(found, labels, intensity):
    with warnings.catch_warnings(action="ignore"):
        expected = measure.regionprops_table(labels, intensity, ALL)
    assert list(found) == list(expected)
    # A region with no major axis has no orientation, and one along a row has it at either end.
    elongated = expected["eccentricity"] > 1e-6
    turned = np.sin(found["orientation"] - expected["orientation"])
    assert_allclose(turned[elongated], 0, atol=1e-7)
    for name in expected.keys() - {"orientation"}:
        scale = 1e-9 * expected["moments_central-2-2"].max(initial=0) * ("central" in name)
        assert_allclose(found[name], expected[name], rtol=1e-9, atol=1e-6 + scale, err_msg=name)
        assert found[name].dtype == expected[name].dtype


def test_every_property(xp):
    table = regionprops_table(xp.asarray(LABELS), xp.asarray(COINS), ALL)
    check({name: xp.numpy(column) for name, column in table.items()}, LABELS, COINS)


@given(
    st.integers(0, 2**32 - 1),
    st.integers(1, 12),
    st.integers(1, 12),
    st.integers(1, 4),
    st.booleans(),
)
def test_scattered_touching_regions(seed, height, width, regions, colour):
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, regions + 1, (height, width)).astype("uint8")
    labels[0, 0] = 1
    intensity = 1e6 + rng.random((height, width, 2) if colour else (height, width))
    check(regionprops_table(labels, intensity, ALL), labels, intensity)


def test_symmetric_regions_have_scikit_images_orientation():
    labels = np.zeros((20, 20), int)
    labels[1:5, 1:5], labels[7, 2:9], labels[9:15, 3], labels[16, 16] = 1, 2, 3, 4
    labels[range(10, 14), range(10, 14)] = 5
    found, expected = (
        f(labels, None, ["orientation"]) for f in (regionprops_table, measure.regionprops_table)
    )
    assert_allclose(found["orientation"], expected["orientation"])


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_large_sparse_labels(dtype):
    largest = np.iinfo(dtype).max
    labels = np.array([[largest, 0, 7], [largest - 1, largest, 7]], dtype)
    table = regionprops_table(labels, properties=["label", "area"])
    assert (table["label"].tolist(), table["area"].tolist()) == (
        [7, largest - 1, largest],
        [2, 1, 2],
    )


def test_a_stack_is_separate_images(xp, monkeypatch):
    monkeypatch.setattr("accel.features.regions.table._BLOCK_PIXELS", 3 * LABELS.size)
    stack, names = (
        np.stack([LABELS, 0 * LABELS, LABELS[::-1], LABELS]),
        ["label", "perimeter", "bbox"],
    )
    table = regionprops_table(xp.asarray(stack), properties=names)
    each = [measure.regionprops_table(labels, properties=names) for labels in stack]
    assert_array_equal(xp.numpy(table["image"]), np.repeat([0, 2, 3], LABELS.max()))
    for name in each[0]:
        assert_allclose(xp.numpy(table[name]), np.concatenate([one[name] for one in each]))


@pytest.mark.parametrize("shape", [(4, 5), (2, 4, 5), (0, 4, 5)])
def test_no_regions(shape):
    table = regionprops_table(np.full(shape, -1), np.ones(shape), ALL)
    assert {len(column) for column in table.values()} == {0}
    assert "moments_hu-6" in table


def test_nan_stays_in_its_region():
    intensity = np.array([[np.nan, 1.0, np.nan, 2.0, 4.0]])
    table = regionprops_table(np.array([[1, 1, 0, 2, 2]]), intensity, INTENSITY_PROPERTIES[1:])
    assert_array_equal(np.array(list(table.values())), [[np.nan, x] for x in (3, 2, 4, 1)])


def test_refusals():
    with pytest.raises(accel.InputError, match="'solidity'; need some of label, area"):
        regionprops_table(LABELS, properties=["solidity"])
    with pytest.raises(accel.InputError, match="needs intensity_image"):
        regionprops_table(LABELS, properties=["intensity_mean"])
    with pytest.raises(accel.InputError, match="intensity_image has shape"):
        regionprops_table(LABELS, COINS.T)
    with pytest.raises(TypeError, match="number its regions"):
        regionprops_table(LABELS > 0)
