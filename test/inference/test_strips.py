"""Columns are cut from images of any type, and wrap round."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lidar_sr_ros.inference.backend import Derived, strip


@given(st.integers(1, 40), st.integers(-90, 40), st.integers(1, 130))
def test_a_strip_has_the_columns_that_indexing_gives(width, start, length):
    random = np.random.default_rng(width)
    ranges = random.random((3, width), np.float32)
    slots = random.integers(2**60, size=(2, 3, width))
    flags = (random.random((4, width)) < 0.5)[::2]
    images = {"ranges": ranges, "flags": flags, "slots": Derived(np.add, (slots,), np.int64(1))}
    found = strip(images, start, start + length, closed=True)
    columns = np.arange(start, start + length) % width
    for name, whole in {"ranges": ranges, "flags": flags, "slots": slots + 1}.items():
        np.testing.assert_array_equal(found[name][0], whole[..., columns])
