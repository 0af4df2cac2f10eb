"""Segment a zarr volume with an ONNX Runtime model. With a file name, also draw the result."""

import sys
import tempfile

import numpy as np
import onnxruntime
import zarr
from onnx import TensorProto, helper, numpy_helper
from tqdm import tqdm

import fastops as fo

SHAPE, LEVELS, BLUR = (60, 150, 210), np.float32([0, 1, 2, 3]), 5


def build_model():
    """Blur, then score each class by how near its level is: 2 * level * x - level**2."""
    constants = {
        "kernels": np.multiply.outer(2 * LEVELS, np.full((1, *[BLUR] * 3), BLUR**-3.0, "f4")),
        "biases": -(LEVELS**2),
    }
    graph = helper.make_graph(
        [helper.make_node("Conv", ["tiles", *constants], ["scores"], pads=[BLUR // 2] * 6)],
        "segmenter",
        [helper.make_tensor_value_info("tiles", TensorProto.FLOAT, [None] * 5)],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, [None] * 5)],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return lambda tiles: session.run(None, {"tiles": tiles})[0]


def make_scan():
    """Return the labels of some nested balls, and a noisy scan of them."""
    z, y, x = np.ogrid[tuple(map(slice, SHAPE))]
    truth = np.zeros(SHAPE, np.uint8)
    for row, column, radius in [(70, 60, 52), (50, 160, 36), (118, 150, 22)]:
        distance = np.sqrt((z - 30) ** 2 + (y - row) ** 2 + (x - column) ** 2) / radius
        truth += np.digitize(distance, [1, 0.7, 0.35]).astype(np.uint8)
    return truth, np.random.default_rng(0).normal(LEVELS[truth], 1).astype(np.float32)[None]


truth, scan = make_scan()
with tempfile.TemporaryDirectory() as folder:
    volume = zarr.create_array(f"{folder}/scan", data=scan, chunks=(1, 16, 64, 64))
    labels = zarr.create_array(f"{folder}/labels", shape=SHAPE, chunks=(16, 64, 64), dtype="u1")
    fo.map_tiles(
        build_model(), volume, (24, 54, 57), margin=BLUR // 2, argmax=0, out=labels, progress=tqdm
    )
    found = labels[:]

print(f"{(found == truth).mean():.1%} of the voxels have the right label")
assert (found == truth).mean() > 0.97

if len(sys.argv) > 1:
    import matplotlib.pyplot as plt

    figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3.2), layout="constrained")
    left.imshow(scan[0, 30], cmap="gray")
    right.imshow(found[30], cmap="viridis", interpolation="nearest")
    for panel, title in [(left, "a slice of the scan"), (right, "its labels")]:
        panel.set_title(title)
        panel.set_axis_off()
    figure.savefig(sys.argv[1], dpi=80)
