"""Large gathers whose indices form a pattern, and look-up tables, which have ways of their own."""

import numpy as np
import pytest

import fastops as fo

RNG = np.random.default_rng(0)
ORDERS = [
    [2, 1, 0],
    [2, 1, 0, 3],
    [0, 0, 0],
    [0, 0, 2, 2],
    [3, 1],
    [1],
    [0, 1, 1],
    [-1, 0, 1],
    [3, 0, 2],
]


@pytest.mark.parametrize("dtype", ["u1", "i2", ">f4", "f8"])
@pytest.mark.parametrize("order", ORDERS, ids=str)
def test_channels(order, dtype, instruction_set):
    x = RNG.integers(0, 255, (523, 509, 4)).astype(dtype)
    for source in (x, x[::-1], x.transpose(1, 0, 2)):
        expected = source.take(order, -1)
        result = fo.gather(source, order, -1)
        assert result.flags.owndata and result.flags.c_contiguous and result.dtype == x.dtype
        np.testing.assert_array_equal(result, expected)
        for out in (np.zeros_like(result), np.zeros_like(result, order="F")):
            assert fo.gather(source, order, 2, out=out) is out
            np.testing.assert_array_equal(out, expected)
    np.testing.assert_array_equal(
        fo.gather(x, order, -1, dtype="f8", scale=0.5), x.take(order, -1) * 0.5
    )


@pytest.mark.parametrize("dtype", ["u2", "i8", "u8"])
def test_columns(dtype):
    x, ramp = RNG.integers(0, 255, (700, 600, 3), "u1"), np.arange(600)
    nearly = np.where(ramp == 300, 7, ramp)
    for indices in (ramp[::-1], ramp[5::2], ramp[-2::-3], ramp.repeat(2), ramp // 7, nearly):
        np.testing.assert_array_equal(fo.gather(x, indices.astype(dtype), 1), x.take(indices, 1))


def test_a_pattern_changes_no_error_and_may_work_in_place():
    x = RNG.integers(0, 255, (400, 400, 4), "u1")
    for order in ([3, 2, 1, 0], [2, 1, 0, 3]):
        image = x.copy()
        np.testing.assert_array_equal(fo.gather(image, order, -1, out=image), x[..., order])
    with pytest.raises(IndexError, match=r"indices\[2\] is 4"):
        fo.gather(x, [2, 3, 4], -1)
    with pytest.raises(TypeError, match="out has dtype"):
        fo.gather(x, [2, 1, 0], -1, out=np.zeros((400, 400, 3), "f4"))
    np.testing.assert_array_equal(fo.gather(x, [2, 3, 4], -1, mode="wrap"), x[..., [2, 3, 0]])


@pytest.mark.parametrize("entry", [1, 2, 3, 4, 5, 8])
@pytest.mark.parametrize("count", [256, 257, 100_003])
def test_look_up_table(entry, count, instruction_set):
    tables = RNG.integers(0, 256, (2, 256, entry), "u1")
    indices = RNG.permutation(count).astype("u1")
    np.testing.assert_array_equal(fo.gather(tables, indices, 1), tables[:, indices])
    out = np.zeros((count + 1, entry), "u1")
    fo.gather(tables[0], indices, out=out[:-1])
    np.testing.assert_array_equal(out, np.vstack([tables[0, indices], [0] * entry]))
    with pytest.raises(IndexError):
        fo.gather(tables[0, :255], indices, out=out[:-1])
