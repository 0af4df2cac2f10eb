"""Copies the patches that lie wholly inside their array, which is most of them.

They all have the same loops. So those are fused once for a block, and each patch is one call of a
leaf. For a small patch, fusing takes longer than the copy.
"""

from fastops._engine.border cimport Box, BoxAxis
from fastops._engine.mover cimport STREAMED_ROW, fuse_loops
from fastops._runtime.sizes cimport idx
from fastops._simd.table cimport MAX_LOOPS, Hints, Loop, leaves

cdef enum:
    LEAF_LOOPS = 3

ctypedef struct WholePatch:
    Loop loops[MAX_LOOPS]
    idx item
    Hints hints


cdef inline bint plan_whole(WholePatch* whole, const Box* box, Hints hints) noexcept nogil:
    """Tell whether one call of a leaf is the way to copy such a box, wherever its origin is."""
    cdef Loop loops[MAX_LOOPS]
    cdef int k
    if box.rows or box.cell_axes:
        return False
    for k in range(box.ndim):
        loops[k] = Loop(box.axes[k].extent, box.axes[k].source_stride, box.axes[k].target_stride)
    whole.item, whole.hints = box.item, hints
    k = fuse_loops(whole.loops, loops, box.ndim, &whole.item)
    whole.hints.stream &= whole.item >= STREAMED_ROW
    return k <= LEAF_LOOPS


cdef inline bint copy_whole(
    char* dst, const char* src, const Box* box, const WholePatch* whole
) noexcept nogil:
    """Copy a box if it lies wholly inside the array; tell whether it does."""
    cdef const BoxAxis* axis
    cdef int k
    for k in range(box.ndim):
        axis = box.axes + k
        if not 0 <= axis.origin <= axis.length - axis.extent:
            return False
        src += axis.origin * axis.source_stride
    leaves.move(dst, src, whole.item, whole.loops, &whole.hints)
    return True
