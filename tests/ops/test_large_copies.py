"""The ways of copying that only larger arrays take: narrow tiles, and the relay."""

import random
import sys

import modes
import numpy as np
import plans
import pytest

import fastops as fo

DTYPES = ["u1", "u2", "u4", "u8", "V3", "V20"]


def _noise(rng, shape, dtype):
    size = np.dtype(dtype).itemsize * int(np.prod(shape))
    return rng.integers(1, 256, size, "u1").view(dtype).reshape(shape)


def _amid_zeros(shape, dtype, offset):
    """Return an array that starts at any byte of a cache line, and the memory around it."""
    size = np.dtype(dtype).itemsize * int(np.prod(shape))
    memory = np.zeros(size + 128, "u1")
    return memory[offset : offset + size].view(dtype).reshape(shape), memory


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
def test_transposes_of_any_sides(dtype, large, instruction_set, threads):
    draw, rng = random.Random(f"{dtype} {large} {threads}"), np.random.default_rng(0)
    for _ in range(25):
        lengths = [draw.randint(1, 3), draw.randint(2, draw.choice([17, 70, 300]))]
        lengths += [draw.randint(1, 4), draw.randint(70, 700)]
        draw.shuffle(lengths)
        x = _noise(rng, lengths, dtype)[..., :: draw.choice([1, 1, 1, -1, 2])]
        axes = draw.sample(range(4), 4)
        expected = x.transpose(axes)
        out, memory = _amid_zeros(expected.shape, dtype, draw.randrange(64))
        with modes.as_if_large(large):
            assert fo.transpose(x, axes).tobytes() == expected.tobytes()
            assert fo.transpose(x, axes, out=out).tobytes() == expected.tobytes()
        assert np.count_nonzero(memory) == out.nbytes


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("dtype", DTYPES[:4])
@pytest.mark.parametrize("tag", ["nChw8c", "nChw16c"])
def test_ragged_blocks_keep_their_lanes_zero(tag, dtype, large, instruction_set):
    rng, block = np.random.default_rng(0), int(tag[4:-1])
    for channels in range(1, 2 * block + 2):
        x = _noise(rng, (2, channels, 13, 23 + channels), dtype)
        padded = np.pad(x, [(0, 0), (0, -channels % block), (0, 0), (0, 0)])
        expected = padded.reshape(2, -1, block, *x.shape[2:]).transpose(0, 1, 3, 4, 2)
        with modes.as_if_large(large):
            blocked = fo.reorder(x, tag)
            assert np.array_equal(blocked.data, expected)
            assert np.array_equal(fo.to_plain(blocked), x)


def test_rows_that_end_within_a_line_are_relayed():
    x = np.arange(1500 * 1301, dtype="u4").reshape(1500, 1301)
    with modes.as_if_large(), modes.instruction_set(modes.isa.current):
        result, description = plans.run_and_describe(fo.transpose, x)
    assert "relayed" in description
    assert np.array_equal(result, x.T)


@pytest.mark.skipif(sys.platform != "linux", reason="needs mprotect")
def test_narrow_rows_are_not_read_past_a_gap():
    code = """
        import ctypes, mmap, numpy as np, fastops as fo
        page = mmap.PAGESIZE
        memory = np.frombuffer(mmap.mmap(-1, 16 * page), "u1").reshape(8, -1)
        for row in memory:
            ctypes.CDLL(None).mprotect(ctypes.c_void_p(row.ctypes.data + page), page, 0)
        print(fo.transpose(memory[:, page - 3900 : page].reshape(8, 300, 13), (2, 0, 1)).any())
    """
    assert modes.run_python(code) == "False"
