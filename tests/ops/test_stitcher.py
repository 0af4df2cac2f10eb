import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal

import fastops as fo


@pytest.mark.parametrize("weights", ["gaussian", "hann"])
def test_named_weights(weights):
    origins = fo.tile_origins((20, 30), (8, 11), 5)
    patches = np.random.default_rng(0).random((len(origins), 2, 8, 11))
    stitcher = fo.Stitcher((2, 20, 30), "f8", weights=weights)
    stitcher.add(patches, origins)
    expected = reference.stitch((2, 20, 30), "f8", patches, origins, weights=weights)
    assert_allclose(stitcher.result(), expected)


@pytest.mark.parametrize(
    ("shape", "origins"),
    [
        ((2, 3, 2, 2), [[0, 0], [1, 1]]),
        ((2, 2, 2, 3), [[0, 0], [1, 1]]),
        ((2, 2, 2), [[0, 0], [1, 1]]),
        ((2, 2, 2, 2), [[0, 0]]),
        ((2, 2, 2, 2), [[0, 0, 0], [0, 1, 1]]),
        ((2, 2, 2, 2), [[0, 0], [9, 9]]),
    ],
)
def test_misfits_leave_the_canvas_alone(shape, origins):
    stitcher = fo.Stitcher((2, 4, 4), weights=np.ones((2, 2)))
    stitcher.add(np.ones((1, 2, 2, 2)), [[1, 1]])
    before = stitcher.result()
    with pytest.raises(ValueError, match=r"patches|origins"):
        stitcher.add(np.full(shape, 5), origins)
    assert_array_equal(stitcher.result(), before)


def test_tiles_of_several_sizes_and_dtypes():
    stitcher = fo.Stitcher((5,))
    stitcher.add(np.full((1, 2), 2, "u1"), [0])
    stitcher.add(np.full((1, 3), 5.0), [1])
    assert stitcher.result().tolist() == [2, 3.5, 5, 5, 0]
