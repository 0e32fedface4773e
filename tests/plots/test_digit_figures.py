"""The figures of the digit study show the numbers that they are given."""

import numpy as np
import pytest

from accel.plots import digits, scores

RING = np.pad(np.pad(np.zeros((2, 2)), 1, constant_values=9), 2)


def test_samples_have_one_class_to_a_row():
    images = np.arange(4.0)[:, None, None] * np.ones((2, 3))
    (axes,) = digits.plot_samples(images, ["b", "a", "b", "b"], per_class=2).axes
    assert [text.get_text() for text in axes.get_yticklabels()] == ["a", "b"]
    shown = axes.images[0].get_array().filled(-1)
    np.testing.assert_array_equal(shown[::2, ::3], [[1, -1], [0, 2]])


def test_shape_marks_the_hole_and_both_contours():
    (axes,) = digits.plot_shape(RING).axes
    assert axes.get_xlabel() == "arc length 12.0\nenclosed area 4\ncontours 2"
    np.testing.assert_array_equal(axes.images[1].get_array()[..., 3], np.pad(np.ones((2, 2)), 3))
    assert [len(lines.get_segments()) for lines in axes.collections] == [16, 8]


@pytest.mark.parametrize("slope", [1, -1])
def test_hog_glyphs_run_along_the_edge(slope):
    y, x = np.mgrid[-8:8, -8:8]
    (axes,) = digits.plot_hog(np.tanh(y - slope * x), 9, (16, 16)).axes
    dx, dy = max((b - a for a, b in axes.collections[0].get_segments()), key=np.linalg.norm)
    assert dy / dx == pytest.approx(slope, abs=0.2)


def test_mistakes_come_most_confident_first():
    images, actual = np.stack([RING] * 4), [0, 1, 2, 3]
    figure = digits.plot_mistakes(images, actual, [0, 5, 6, 7], [9, 1, 3, 2], count=2)
    assert [axes.get_title() for axes in figure.axes] == ["2 → 6", "3 → 7"]
    assert digits.plot_mistakes(images, actual, actual, actual).texts[0].get_text() == "No mistakes"


def test_histograms_count_each_class():
    features = {"holes": [0, 0, 1, 2], "constant": [0.5] * 4}
    axes, _ = scores.plot_histograms(features, list("aaab")).axes
    heights = [data.baseline - data.values for data in (x.get_data() for x in axes.patches)]
    np.testing.assert_allclose(heights / np.max(heights), [[1, 0.5, 0], [0, 0, 1]], atol=1e-12)


def test_confusion_has_true_classes_as_rows():
    (axes,) = scores.plot_confusion([[1_500_000, 1_000_000], [0, 1_500_000]]).axes
    assert {text.get_position(): text.get_text() for text in axes.texts}[1, 0] == "1000000"
    assert axes.get_title() == "75.00% correct"


def test_bars_and_boxes():
    (axes,) = scores.plot_information_gain({"a": [0.5, -0.1], "b": [1, 0]}, [3, 4]).axes
    assert [bar.get_height() for bar in axes.patches] == [0.5, -0.1, 1, 0]
    (axes,) = scores.plot_stage_times({"load": 2.0, "fit": 0.5}).axes
    assert [bar.get_width() for bar in axes.patches] == [2.0, 0.5]
    (axes,) = scores.plot_subsampling({"a": (0.5, 0.1, 0.3, 0.6, 0.7, 0.9)}).axes
    assert tuple(axes.patches[0].get_path().get_extents().intervalx) == (0.3, 0.7)
    assert tuple(axes.dataLim.intervalx) == (0.1, 0.9)


def test_dollars_in_names_are_not_mathematics():
    name = r"$\no{$"
    for figure in (
        scores.plot_histograms({name: [1]}, [name]),
        scores.plot_information_gain({name: [1]}, [name]),
        scores.plot_confusion({name: [[1]]}, [name]),
        scores.plot_subsampling({name: [1] * 6}),
        scores.plot_stage_times({name: 1}),
    ):
        figure.draw_without_rendering()  # as mathematics, the name does not parse
        assert figure.findobj(lambda x: hasattr(x, "get_text") and x.get_text() == name)


def test_wrong_shapes_are_named():
    with pytest.raises(ValueError, match=r"labels has shape \(2,\); need \(1\)"):
        digits.plot_samples([RING], [1, 2])
    with pytest.raises(ValueError, match="takes 1 to 100"):
        digits.plot_shape(np.zeros((500, 4, 4)))
