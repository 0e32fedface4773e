import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from accel.data.framing._closing import closing


@given(
    arrays("uint8", array_shapes(min_dims=2, max_dims=2, max_side=24)),
    st.integers(0, 20),
    st.sampled_from(["edge", "maximum"]),
)
def test_equals_scipy_on_the_continued_page(pixels, half, beyond):
    window = 2 * half + 1
    whole = ndimage.grey_closing(np.pad(pixels, window, beyond), size=window)
    np.testing.assert_array_equal(
        closing(pixels, window, beyond), whole[window:-window, window:-window]
    )
