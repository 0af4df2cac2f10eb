"""Work splits evenly for 64 threads, also when the batch is 1 or one axis holds everything."""

import modes
import numpy as np
import pytest

import fastops as fo
from fastops._plan.canvas import Layers
from fastops._runtime import team

pytestmark = pytest.mark.skipif(not team.openmp_version, reason="serial build")
N = 1 << 21
LINE = np.ones(N, "f4")
PLANE = LINE.reshape(1, 1, 1024, -1)
SHUFFLED = np.random.default_rng(0).permutation(N // 256)
ROWS = LINE.reshape(-1, 256)


def stitched(out):
    stitcher = fo.Stitcher(PLANE.shape)
    stitcher._canvas.layers = Layers(out, np.zeros(PLANE.shape[2:], "f4"))
    stitcher.add(PLANE[None], [[0, 0]])


CALLS = {
    "copy": (LINE.shape, lambda out: fo.to_plain(LINE, out=out)),
    "two long rows": ((N // 2, 2), lambda out: fo.transpose(LINE.reshape(2, -1), out=out)),
    "one image": (
        (1, 128, 256, 64),
        lambda out: fo.transpose(LINE.reshape(1, 64, 128, 256), (0, 2, 3, 1), out=out),
    ),
    "sum": (LINE.shape, lambda out: fo.add_n([LINE, LINE], out=out)),
    "many indices": (
        LINE.shape,
        lambda out: fo.gather(LINE, np.zeros(N, int), mode="clip", out=out),
    ),
    "one index": ((1, N), lambda out: fo.gather(LINE[None], [0], mode="clip", out=out)),
    "scatter by row": ((2048, 1024), lambda out: fo.scatter_add(out, SHUFFLED[SHUFFLED < 2048], 1)),
    "scatter to one row": ((1, N), lambda out: fo.scatter_add(out, [0], LINE[None])),
    "bags": (
        ROWS.shape,
        lambda out: fo.gather_sum(ROWS, SHUFFLED, np.arange(len(ROWS) + 1), out=out),
    ),
    "pad a signal": ((N + 2,), lambda out: fo.pad(LINE, 1, "edge", out=out)),
    "unpad a signal": ((N - 2,), lambda out: fo.pad_grad(LINE, 1, "edge", out=out)),
    "windows of a plane": (
        (*PLANE.shape, 1, 3),
        lambda out: fo.sliding_window(PLANE, (1, 3), padding=(0, 1), mode="edge", out=out),
    ),
    "fold a signal": (
        (N // 2 + 2,),
        lambda out: fo.sliding_window_transpose(
            LINE.reshape(-1, 4), N // 2 + 2, 4, stride=2, out=out
        ),
    ),
    "one patch": (
        (1, *PLANE.shape),
        lambda out: fo.extract_patches(PLANE, [[0, 0]], PLANE.shape[2:], out=out),
    ),
    "stitch one patch": (PLANE.shape, stitched),
}


@pytest.mark.parametrize("name", CALLS)
def test_no_part_gets_much_more_than_its_share(name):
    shape, call = CALLS[name]
    written = []
    with modes.always_parallel(64):
        try:
            for part in (0, 17, 40, 63):
                out = np.zeros(shape, "f4")
                team.rehearse(part)
                call(out)
                written.append(np.count_nonzero(out) / out.size * team.statistics()[1])
        finally:
            team.rehearse(-1)
    assert team.statistics()[1] >= 64
    assert 0.6 < min(written) <= max(written) < 1.5
