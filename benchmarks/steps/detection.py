"""A detector's step: letterbox a batch of BGR images, run the model, keep the confident boxes.

The images are already resized so that their longer side fits. The model gives YOLO's layout: four
box coordinates and a score for each class, by anchor. The step ends where suppression would start.
"""

import numpy as np
from peers import cv2, jax, torch

import fastops as fo
from steps.stopwatch import matmul, untimed

CLASSES, GREY = 80, 114
STRIDES = (8, 16, 32)  # of the model's three grids of anchors
CONFIDENT, CONFIDENT_SHARE = 0.25, 0.01  # the score that keeps an anchor, and how many reach it


def detector(draw, scale):
    count, side = draw.length((6, 12)), 32 * max(2, round(20 * scale**0.5))
    draw.note(f"{count} images to {side}x{side}, {CLASSES} classes")
    shapes = [draw.rng.permutation([side, draw.length((side // 2, side))]) for _ in range(count)]
    images = [draw.array((*map(int, shape), 3), "uint8") for shape in shapes]
    borders = [[((side - n) // 2, (side - n + 1) // 2) for n in x.shape[:2]] for x in images]
    places = [tuple(slice(before, side - after) for before, after in each) for each in borders]
    batch_shape = (count, 3, side, side)
    anchors = sum((side // stride) ** 2 for stride in STRIDES)
    head = draw.rng.random((count, 4 + CLASSES, anchors), np.float32) * np.float32(CONFIDENT)
    head[draw.rng.random(head.shape, np.float32) < CONFIDENT_SHARE / CLASSES] += 0.5
    mixer = draw.array((8, 3))

    def model(batch):
        """Stand in for a network: a matmul reads the batch, and the output is written afresh."""
        with untimed:
            matmul(mixer, batch.reshape(count, 3, -1))
            return head.copy()

    def confident(output, best):
        # Only the few anchors that are kept need their class, so NumPy's indexing is enough.
        image, anchor = np.divmod(np.flatnonzero(best > CONFIDENT), anchors)
        rows = output[image, :, anchor]
        return image, rows[:, :4], best[image, anchor], rows[:, 4:].argmax(1)

    def stacked():
        planes = [image[..., ::-1].transpose(2, 0, 1) for image in images]
        return fo.pad_stack(
            planes, batch_shape[1:], align="center", constant_values=GREY / 255, scale=1 / 255
        )

    def with_fastops():
        output = model(batch := stacked())
        best = fo.window_reduce(output[:, 4:], CLASSES, "max", axes=1)[:, 0]
        return batch, *confident(output, best)

    def finish_in_numpy(batch):
        output = model(batch)
        return batch, *confident(output, output[:, 4:].max(1))

    def with_numpy():
        boxed = np.full(batch_shape, GREY, np.uint8)
        for slot, image, place in zip(boxed, images, places):
            slot[(..., *place)] = image[..., ::-1].transpose(2, 0, 1)
        return finish_in_numpy(np.multiply(boxed, np.float32(1 / 255)))

    def letterboxed():
        for image, (rows, columns) in zip(images, borders):
            yield cv2.copyMakeBorder(image, *rows, *columns, cv2.BORDER_CONSTANT, value=[GREY] * 3)

    def with_blob():
        return finish_in_numpy(cv2.dnn.blobFromImages(list(letterboxed()), 1 / 255, swapRB=True))

    def with_split():
        batch = np.empty(batch_shape, np.float32)
        for slot, image in zip(batch, letterboxed()):
            for plane, colour in zip(slot[::-1], cv2.split(image)):
                np.multiply(colour, np.float32(1 / 255), out=plane)
        return finish_in_numpy(batch)

    def with_torch():
        boxed = torch.full(batch_shape, GREY, dtype=torch.uint8)
        for slot, image, place in zip(boxed, images, places):
            for colour, plane in enumerate(torch.from_numpy(image).unbind(2)):
                slot[2 - colour][place] = plane
        batch = boxed.float().mul_(1 / 255)
        output = model(batch)
        return batch, *confident(output, torch.from_numpy(output)[:, 4:].amax(1).numpy())

    forms = {
        "fastops": with_fastops,
        "fastops, NumPy's max": lambda: finish_in_numpy(stacked()),
        "NumPy": with_numpy,
    }
    if cv2:
        forms |= {"OpenCV, blobFromImages": with_blob, "OpenCV, split": with_split}
    if torch:
        forms["torch"] = with_torch
    if jax:
        jnp, on_device = jax.numpy, jax.device_put(images)
        best_scores = jax.jit(lambda output: output[:, 4:].max(1))

        @jax.jit
        def prepare(images):
            boxed = [
                jnp.pad(x, [*b, (0, 0)], constant_values=GREY) for x, b in zip(images, borders)
            ]
            return jnp.stack(boxed)[..., ::-1].transpose(0, 3, 1, 2) * np.float32(1 / 255)

        def with_jax():
            batch = prepare(on_device).block_until_ready()
            output = model(batch)
            with untimed:  # a JAX model's output would be on the device already
                held = jax.device_put(output).block_until_ready()
            return batch, *confident(output, np.asarray(best_scores(held)))

        forms["jax.jit"] = with_jax
    return forms
