"""<f(x), y> equals <x, f*(y)> exactly, in wrapping integer arithmetic."""

import random

import awkward
import calls
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastops as fo

ADJOINTS = {
    "gather": lambda y, x, indices, axis, **options: fo.gather_grad(
        y, indices, x.shape, axis, **options
    ),
    "pad": lambda y, x, widths, mode: fo.pad_grad(y, widths, mode),
    "sliding_window": lambda y, x, kernel, **options: fo.sliding_window_transpose(
        y, [x.shape[axis] for axis in options["axes"]], kernel, **options
    ),
    "transpose": lambda y, x, axes: fo.transpose(y, np.argsort(axes)),
}


@pytest.mark.parametrize("name", ADJOINTS)
@given(seed=st.integers(0, 2**32))
def test_adjoint_identity(name, seed):
    draw = random.Random(seed)
    (first, *args), options = calls.DRAWS[name](draw)
    options = {
        k: v for k, v in options.items() if k not in ("constant_values", "dtype", "scale", "shift")
    }
    x = awkward.values(draw, first.shape, np.dtype("u8"))
    forward = getattr(fo, name)(x, *args, **options)
    y = awkward.values(draw, forward.shape, x.dtype)
    assert np.vdot(forward, y) == np.vdot(x, ADJOINTS[name](y, x, *args, **options))


def test_batch_gather_adjoint():
    x, y, indices = np.arange(24).reshape(2, 4, 3), np.arange(30).reshape(2, 5, 3), [3, 0, 3, 1, -1]
    back = fo.batch_gather_grad(y, indices, x.shape)
    assert np.vdot(fo.batch_gather(x, indices), y) == np.vdot(x, back)
