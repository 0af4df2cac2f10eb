"""A batch of images: normalise, pad, cut windows and fold them back, beside NumPy."""

import timeit

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import fastops as fo

images = np.random.default_rng(0).integers(0, 256, (16, 224, 224, 3), np.uint8)  # BGR pixels
scale = 1 / np.float32([58.4, 57.1, 57.4])[:, None, None]
shift = -np.float32([123.7, 116.3, 103.5])[:, None, None] * scale


def normalise_with_numpy(x):
    planes = x[..., ::-1].transpose(0, 3, 1, 2).astype(np.float32, order="C")
    planes *= scale
    planes += shift
    return planes


def fold_with_numpy(windows):
    sums = np.zeros((*windows.shape[:2], 226, 226), np.float32)
    for i, j in np.ndindex(3, 3):
        sums[..., i : i + 224, j : j + 224] += windows[..., i, j]
    return sums


steps = {
    "normalise": (
        lambda x: fo.transpose(x[..., ::-1], (0, 3, 1, 2), scale=scale, shift=shift),
        normalise_with_numpy,
    ),
    "pad": (
        lambda x: fo.pad_spatial(x, [1, 1, 1, 1], "reflect"),
        lambda x: np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], "reflect"),
    ),
    "windows": (
        lambda x: fo.sliding_window(x, 3),
        lambda x: sliding_window_view(x, (3, 3), (2, 3)).copy(),
    ),
    "fold back": (lambda x: fo.sliding_window_transpose(x, (226, 226), 3), fold_with_numpy),
}


def milliseconds(step, x):
    return 1e3 * min(timeit.repeat(lambda: step(x), number=1, repeat=5))


x = images
print(f"{'step':10} {'result':24} {'fastops':>10} {'NumPy':>10}")
for name, (with_fastops, with_numpy) in steps.items():
    result = with_fastops(x)
    assert np.array_equal(result, with_numpy(x))
    ours, theirs = milliseconds(with_fastops, x), milliseconds(with_numpy, x)
    print(f"{name:10} {result.shape!s:24} {ours:7.2f} ms {theirs:7.2f} ms {theirs / ours:5.1f}x")
    x = result
print("Every result equals NumPy's, bit for bit.")
