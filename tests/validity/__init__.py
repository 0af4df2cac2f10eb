"""Decides from the user documentation alone whether a call is valid, and what it gives.

`judge` raises `Invalid`, or returns the call in the one spelling that the reference reads, with
the shape and dtype of its result. Sizes are Python integers, so nothing here overflows, and
nothing of the result's size is allocated. Where the documentation is silent, NumPy's rule holds.
"""

from validity.copies import add_n, blocked_array, reorder, to_plain, transpose
from validity.gathers import (
    batch_gather,
    batch_gather_grad,
    gather,
    gather_grad,
    scatter,
    scatter_add,
)
from validity.joins import concatenate, pad_stack, stack
from validity.pads import pad, pad_grad, pad_spatial
from validity.pools import argmax, argmin, window_reduce, window_reduce_grad
from validity.results import TooLarge, writable
from validity.segments import (
    gather_reduce,
    gather_reduce_grad,
    gather_sum,
    group_indices,
    group_reduce,
)
from validity.spellings import Invalid, is_addable, is_blocked, require
from validity.tiles import extract_patches, map_tiles, stitching, tile_origins
from validity.windows import sliding_window, sliding_window_transpose


def judge(name, args, options):
    """Raise `Invalid`, or return the `Call`; with `out`, that has its dtype and layout."""
    out = options.get("out")
    if out is not None:
        writable(out)
    call = globals()[name](*args, **options)
    if out is None:
        return call
    require(out.shape == call.shape, "out must have the result's shape")
    swapped = is_addable(call.dtype) and out.dtype == call.dtype.newbyteorder()
    require(out.dtype == call.dtype or swapped, "out must have the result's dtype")
    tag = out.layout.tag if is_blocked(out) else None
    require(tag == call.tag, "out must have the result's layout")
    return call._replace(dtype=out.dtype)
