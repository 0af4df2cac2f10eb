"""`concatenate`, `stack` and `pad_stack`."""

import numpy as np

from reference.copies import to_plain
from reference.layouts import logical
from reference.pads import padded_positions
from reference.positions import pick_or_fill


def _promoted(arrays, dtype=None, scale=None, shift=None):
    arrays = [logical(x) for x in arrays]
    common = np.concatenate([np.empty(0, x.dtype) for x in arrays]).dtype
    if common == "f8" and np.dtype(dtype).kind in "iu" and scale is None and shift is None:
        return [to_plain(x, dtype=dtype) for x in arrays]
    return [x.astype(common) for x in arrays]


def concatenate(arrays, axis=0, **conversion):
    return to_plain(np.concatenate(_promoted(arrays, **conversion), axis), **conversion)


def stack(arrays, axis=0, **conversion):
    return to_plain(np.stack(_promoted(arrays, **conversion), axis), **conversion)


def padded_shape(arrays, shape):
    largest = [max(lengths) for lengths in zip(*[x.shape for x in arrays])]
    return tuple(largest if shape is None else map(_either, shape, largest))


def _either(wanted, largest):
    return largest if wanted is None else wanted


def _widths(length, wanted, align):
    """Return the padding before and after, which is negative for a crop."""
    room = wanted - length
    before = {"start": 0, "center": abs(room) // 2 * np.sign(room), "end": room}[align]
    return before, room - before


def pad_stack(
    arrays, shape=None, *, align="start", crop=False, mode="constant", constant_values=None,
    **conversion,
):  # fmt: skip
    arrays = _promoted(arrays, **conversion)
    shape = padded_shape(arrays, shape)
    align = [align] * len(shape) if isinstance(align, str) else align
    positions, first = np.full((len(arrays), *shape), -1), 0
    for k, x in enumerate(arrays):
        if x.size and positions.size:
            own = padded_positions(x.shape, [*map(_widths, x.shape, shape, align)], mode)
            positions[k] = np.where(own < 0, -1, own + first)
        first += x.size
    everything = np.concatenate(arrays, None)
    return pick_or_fill(everything, positions, constant_values, **conversion)
