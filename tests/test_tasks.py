"""Each call in docs/tasks.md does what its task says, by plain NumPy."""

from types import SimpleNamespace

import manual
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view as windows

import fastops as fo

CALLS = dict(manual.rows("tasks.md"))

rng = np.random.default_rng(0)
n, h, w = 2, 6, 10
x = rng.uniform(-1.1, 1.1, (n, 8, h, w)).astype("f4")
images = [rng.integers(0, 256, (*size, 3), np.uint8) for size in [(48, 64), (64, 20)]]
image, corners = images[0], [(3, 40), (11, 0)]
token_lists = [[5, 6, 7], [8]]
columns = rng.random((n, 8, 3, 3, h, w))
grid, signal, hann, frames = (
    rng.random((30, 41)),
    rng.random(720),
    np.hanning(400),
    rng.random((3, 400)),
)
table, steps, weights = rng.random((6, 4)), rng.random((3, 4)), rng.random(6)
ids, padded_ids, offsets = [4, 0, 4], [[1, 2, -1], [5, -1, -1]], [0, 4, 6]
groups = np.array([3, 0, 3, 1, 0, 3])
csr = SimpleNamespace(indices=[5, 0, 2], indptr=[0, 1, 3], data=[2.0, 3.0, 4.0])
source, target = np.array([1, 2, 3, 4, 5, 0, 0]), np.array([5, 4, 3, 2, 1, 0, 5])
order, starts = np.array([5, 4, 3, 2, 1, 0, 6]), np.array([0, 1, 2, 3, 4, 5, 7])


def model(tiles):
    """It is right only if it sees two elements beyond the part that is kept."""
    return np.roll(tiles, 2, -1) + np.roll(tiles, -2, -2)


def added_at(shape, places, terms):
    total = np.zeros(shape)
    for place, term in zip(places, terms, strict=True):
        total[place] += term
    return total


def pixel_shuffle():
    result = np.empty((n, 2, 2 * h, 2 * w))
    for i, j in np.ndindex(2, 2):
        result[:, :, i::2, j::2] = x[:, 2 * i + j :: 4]
    return result


def col2im():
    taps = list(np.ndindex(3, 3))
    places = [np.s_[..., i : i + h, j : j + w] for i, j in taps]
    terms = [columns[:, :, i, j] for i, j in taps]
    return added_at((n, 8, h + 2, w + 2), places, terms)[..., 1:-1, 1:-1]


QUARTERS = np.stack([x[..., i::2, j::2] for i, j in np.ndindex(2, 2)], 2)
NEIGHBOURHOODS = windows(np.pad(grid, 2, "edge"), (5, 5))
SUMS = added_at((4, 4), groups, table)
# By the task's first words.
EXPECTED = {
    "HWC to CHW": np.stack([image[..., c] / 255 for c in (2, 1, 0)]),
    "Letterbox": [
        np.pad(images[0], [(8, 8), (0, 0), (0, 0)], constant_values=114),
        np.pad(images[1], [(0, 0), (22, 22), (0, 0)], constant_values=114),
    ],
    "Centre crop or pad": [images[0][8:40, 16:48], np.pad(images[1][16:48], [(0,), (6,), (0,)])],
    "Collate": [[5, 6, 7], [-1, -1, 8]],
    "Random crops": [image[i : i + 8, j : j + 8] for i, j in corners],
    "Pixel shuffle": pixel_shuffle(),
    "Pixel unshuffle": QUARTERS.reshape(n, 32, 3, 5),
    "Quantise": np.rint(x * 127).clip(-128, 127),
    "Blocked channels for oneDNN": x,
    "Class map from logits": x.argmax(1),
    "im2col": windows(np.pad(x, [(0,), (0,), (1,), (1,)]), (h, w), (2, 3)),
    "col2im": col2im(),
    "Max-pool": QUARTERS.max(2),
    "Average pool": QUARTERS.mean(2),
    "Box blur": NEIGHBOURHOODS.mean((2, 3)),
    "Dilate": NEIGHBOURHOODS.max((2, 3)),
    "Rolling mean": [signal[max(i - 19, 0) : i + 1].mean() for i in range(720)],
    "STFT": [np.fft.rfft(signal[i : i + 400] * hann) for i in (0, 160, 320)],
    "Overlap-add": added_at(720, [np.s_[i : i + 400] for i in (0, 160, 320)], frames * hann),
    "Halo": np.pad(grid, 1, "wrap"),
    "Tiled inference with a halo": model(np.pad(grid, 2, "reflect"))[2:-2, 2:-2],
    "Embedding lookup": table[ids],
    "Embedding bag": [table[1:3].mean(0), table[5]],
    "Sparse update of embeddings": table + added_at(table.shape, ids, steps),
    "Segment sum": SUMS,
    "Group-by mean": SUMS / [[2], [1], [np.nan], [3]],
    "Bincount": np.bincount(groups),
    "Weighted bincount": np.bincount(groups, weights),
    "Sum of runs": np.add.reduceat(table, offsets[:-1]),
    "Sparse times dense": [[0, 0, 0, 0, 0, 2], [3, 0, 4, 0, 0, 0]] @ table,
    "Edge list to CSR": [order, starts],
    "Message passing": [table[source[target == node]].max(0) for node in range(6)],
}


@pytest.mark.parametrize("task", CALLS)
def test_task(task):
    result = eval(CALLS[task], globals() | {"fo": fo, "table": table.copy()})
    expected = EXPECTED[task.split(",")[0]]
    for ours, theirs in zip(result, expected) if type(result) is tuple else [(result, expected)]:
        assert np.shape(ours) == np.shape(theirs)
        np.testing.assert_allclose(ours, theirs, atol=1e-6)
