"""Run a model over a large image, tile by tile. With a file name, also draw the seams."""

import sys

import numpy as np

import fastops as fo

rows, columns = np.mgrid[:1000, :1400]
image = np.stack([np.sin(rows / 90 + k) * np.cos(columns / 130) + 2 for k in range(3)], -1)
image = image.astype(np.float32)


def model(tiles):
    """Blur the mean channel. Like a real network, it sees zeros beyond the tile's edge."""
    grey = tiles.mean(-1)
    for axis in (1, 2):
        grey = fo.sliding_window(grey, 25, padding=12, axes=axis, order="columns").mean(axis)
    return grey


def predict(weights):
    origins = fo.tile_origins(image.shape[:2], 256, stride=176)
    stitcher = fo.Stitcher(image.shape[:2], weights=weights)
    for start in range(0, len(origins), 8):
        batch = origins[start : start + 8]
        stitcher.add(model(fo.extract_patches(image, batch, 256, axes=(0, 1))), batch)
    return stitcher.result()


whole = model(image[None])[0]
results = {"uniform": predict(None), "gaussian": predict("gaussian")}
errors = {name: np.abs(result - whole).max() for name, result in results.items()}
print(", ".join(f"largest error with {name} weights {error:.3f}" for name, error in errors.items()))
assert errors["gaussian"] < errors["uniform"] / 10

if len(sys.argv) > 1:
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, 2, figsize=(8, 3.2), layout="constrained")
    for panel, (name, result) in zip(panels, results.items()):
        panel.imshow(result, cmap="magma", vmin=1, vmax=2.8)
        panel.set_title(f"{name} weights")
        panel.set_axis_off()
    figure.savefig(sys.argv[1], dpi=100)
