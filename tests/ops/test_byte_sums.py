"""Scaled sums of uint8 into uint8 have the bits of float32 arithmetic, rounded and saturated."""

import numpy as np
import pytest

import fastops as fo

SCALES = [
    [1], [0.5], [1, 1], [1, -1], [-1, 1], [0.5, 0.5], [0.3, 0.7], [1.7, -0.9], [1, 1, 1],
    [1, -1, -1], [1, 1, -1], [1, -1, 1], [1e9, -1e9], [3e38, -3e38], [np.inf, 1], [np.nan, 1],
    [0.13] * 8, [0.13] * 9, [1] * 9,
]  # fmt: skip


def expected(arrays, scales):
    with np.errstate(all="ignore"):
        total = sum(np.float32(scale) * x.astype("float32") for scale, x in zip(scales, arrays))
    return np.rint(np.nan_to_num(total)).clip(0, 255).astype("uint8")


@pytest.mark.parametrize("scales", SCALES, ids=str)
def test_every_pair_of_bytes(scales, instruction_set):
    others = np.random.default_rng(0).integers(0, 256, (7, 256, 256), "uint8")
    arrays = [*np.indices((256, 256), "uint8"), *others][: len(scales)]
    result = fo.add_n(arrays, scales, dtype="uint8")
    np.testing.assert_array_equal(result, expected(arrays, scales))


@pytest.mark.parametrize("scales", [[1, 1], [1, -1], [0.3, 0.9], [0.5, 0.25, 0.5]], ids=str)
@pytest.mark.parametrize("step", [1, -1, 3])
def test_ragged_rows_in_place(scales, step, instruction_set):
    rng = np.random.default_rng(0)
    for length in [*range(1, 9), 15, 17, 63, 64, 65, 131, 400]:
        base = rng.integers(0, 256, (len(scales), 3, length + 2), "uint8")
        arrays, wanted = list(base[:, :, 1:-1][..., ::step]), base.copy()
        wanted[-1, :, 1:-1][:, ::step] = expected(arrays, scales)
        fo.add_n(arrays, scales, out=arrays[-1])
        np.testing.assert_array_equal(base, wanted)


@pytest.mark.parametrize("scales", [[1, 1], [0.3, 0.9]], ids=str)
def test_a_large_sum_into_an_unaligned_out(scales, instruction_set):
    rows, repeats = np.random.default_rng(0).integers(0, 256, (2, 10_007), "uint8"), 3000
    out = np.zeros(rows.shape[1] * repeats + 3, "uint8")[3:]
    fo.add_n(np.tile(rows, repeats), scales, out=out)
    assert (out.reshape(repeats, -1) == expected(rows, scales)).all()
