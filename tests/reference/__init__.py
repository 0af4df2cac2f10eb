"""The whole API in plain, slow NumPy. It assumes valid arguments; see `validity`.

A blocked array is read through its `.data`, and a blocked result is a `Blocked` tuple.
"""

from reference.copies import add_n, reorder, to_plain, transpose
from reference.dtypes import arithmetic, is_half, native, same_kind, usual_dtype, wide
from reference.gathers import (
    batch_gather,
    batch_gather_grad,
    gather,
    gather_grad,
    scatter,
    scatter_add,
)
from reference.joins import concatenate, pad_stack, padded_shape, stack
from reference.layouts import ORDERS, Blocked, block, logical, physical_index
from reference.pads import pad, pad_grad, pad_spatial
from reference.pools import argmax, argmin, window_reduce, window_reduce_grad
from reference.segments import (
    Bounds,
    gather_reduce,
    gather_reduce_grad,
    gather_sum,
    group_indices,
    group_reduce,
)
from reference.tiles import default_stride, extract_patches, map_tiles, stitch, tile_origins
from reference.windows import kernel_axes_of, sliding_window, sliding_window_transpose
