"""Images of mixed sizes: letterbox them, pad, cut windows and fold them back, beside NumPy."""

import timeit

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import fastops as fo

rng = np.random.default_rng(0)
sizes = [(224, n) if n % 2 else (n, 224) for n in rng.integers(120, 224, 16)]
images = [rng.integers(0, 256, (*size, 3), np.uint8) for size in sizes]  # BGR pixels
scale = 1 / np.float32([58.4, 57.1, 57.4])[:, None, None]
shift = -np.float32([123.7, 116.3, 103.5])[:, None, None] * scale
grey = 114 * scale + shift  # a fill for each channel


def letterbox(images):
    planes = [image[..., ::-1].transpose(2, 0, 1) for image in images]  # RGB views
    return fo.pad_stack(
        planes, (3, 224, 224), align="center", constant_values=grey, scale=scale, shift=shift
    )


def letterbox_with_numpy(images):
    batch = np.empty((len(images), 3, 224, 224), np.float32)
    batch[...] = grey
    for image, slot in zip(images, batch):
        height, width, _ = image.shape
        top, left = (224 - height) // 2, (224 - width) // 2
        inside = slot[:, top : top + height, left : left + width]
        np.multiply(image[..., ::-1].transpose(2, 0, 1), scale, inside)
        inside += shift
    return batch


def fold_with_numpy(windows):
    sums = np.zeros((*windows.shape[:2], 226, 226), np.float32)
    for i, j in np.ndindex(3, 3):
        sums[..., i : i + 224, j : j + 224] += windows[..., i, j]
    return sums


steps = {
    "letterbox": (letterbox, letterbox_with_numpy),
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
