"""Tiled segmentation: cut overlapping tiles, run the model, blend its scores, and pick labels.

The rivals add up weighted scores and never divide by the weights, which cannot change a label.
"""

import functools

import numpy as np
from peers import jax, torch

import fastops as fo
from steps.stopwatch import matmul, untimed

BATCH = 8


def tiled_segmentation(draw, scale):
    classes, size = draw.length((5, 12)), 32 * max(1, round(8 * scale**0.5))
    shape = tuple(draw.length((5 * size, 7 * size)) for _ in range(2))
    draw.note(f"3x{shape[0]}x{shape[1]}, tiles of {size}, {classes} classes")
    # Scores are whole numbers plus a fraction for each class: no two of a pixel are so
    # close that rounding decides between them, and labels can be compared exactly.
    image = draw.rng.integers(0, 8, (3, *shape)).astype(np.float32)
    mixer = draw.rng.integers(-4, 5, (classes, 3)).astype(np.float32)
    image[-1], mixer[:, -1] = 1, np.arange(classes) / classes
    bell = np.exp(-0.5 * ((np.arange(size) - (size - 1) / 2) / (size / 8)) ** 2)
    weights = np.outer(bell, bell).astype(np.float32)
    stride = size * 3 // 4
    origins = fo.tile_origins(shape, (size, size), stride)
    batches = [origins[start : start + BATCH] for start in range(0, len(origins), BATCH)]

    def places(batch):
        return [
            np.s_[:, row : row + size, column : column + size] for row, column in batch.tolist()
        ]

    def model(tiles):
        with untimed:
            scores = matmul(mixer, tiles.reshape(len(tiles), 3, -1))
            return scores.reshape(len(tiles), classes, size, size)

    def with_fastops():
        return (
            fo.map_tiles(model, image, (size, size), stride=stride, batch_size=BATCH, argmax=0),
        )

    def with_argmax_after():
        means = fo.map_tiles(model, image, (size, size), stride=stride, batch_size=BATCH)
        return (fo.argmax(means, 0, dtype=np.uint8),)

    def first_largest(total):
        """Return argmax(0), which NumPy and torch take several times longer to find themselves."""
        best, labels = total[0], np.zeros(shape, np.uint8)
        for label in range(1, classes):
            np.maximum(labels, (total[label] > best) * np.uint8(label), out=labels)
            np.maximum(best, total[label], out=best)
        return labels

    def with_numpy():
        total = np.zeros((classes, *shape), np.float32)
        for batch in map(places, batches):
            for place, scores in zip(batch, model(np.stack([image[place] for place in batch]))):
                scores *= weights
                total[place] += scores
        return (first_largest(total),)

    def with_torch():
        x, taper = torch.from_numpy(image), torch.from_numpy(weights)
        total = torch.zeros(classes, *shape)
        for batch in map(places, batches):
            output = model(torch.stack([x[place] for place in batch]))
            for place, scores in zip(batch, output):
                total[place].addcmul_(scores, taper)
        return (first_largest(total.numpy()),)

    forms = {
        "fastops": with_fastops,
        "fastops, argmax after": with_argmax_after,
        "NumPy": with_numpy,
    }
    if torch:
        forms["torch"] = with_torch
    if jax:
        lax, on_device = jax.lax, jax.device_put(image)
        label = jax.jit(lambda total: total.argmax(0).astype(np.uint8))

        @jax.jit
        def cut(x, batch):
            return jax.vmap(lambda at: lax.dynamic_slice(x, (0, *at), (3, size, size)))(batch)

        @functools.partial(jax.jit, donate_argnums=0)
        def blend(total, output, batch):
            for scores, at in zip(output, batch):
                so_far = lax.dynamic_slice(total, (0, *at), scores.shape)
                total = lax.dynamic_update_slice(total, so_far + scores * weights, (0, *at))
            return total

        def with_jax():
            total = jax.numpy.zeros((classes, *shape))
            for batch in batches:
                output = model(cut(on_device, batch).block_until_ready())
                total = blend(total, output, batch).block_until_ready()
            return (np.asarray(label(total)),)

        forms["jax.jit"] = with_jax
    return forms
