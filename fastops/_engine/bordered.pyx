"""What the readers of pads, patches and windows share: their borders, and their fills.

One plain fill is written as the block is read. Any other must wait: until the block has been
converted, since fills are stored as given, or because it varies from place to place. Then the
read leaves zeros outside the source, and `fill` overwrites them.
"""

from fastops._engine.blocks cimport (
    EXTRA, FILL, INDICES, SOURCE, TARGET, array_view, loop_along, offset_of, stride_in, strides_of,
)
from fastops._engine.mover cimport move_loops
from fastops._runtime.sizes cimport ceil_div
from fastops._simd.table cimport MAX_LOOPS, Hints, Loop
from fastops._simd.vector cimport read_index

cdef idx FARTHEST = <idx>1 << 60  # an origin that has passed its check is nearer


cdef class BorderReader(Reader):
    def __init__(self, borders, int mode, idx item, bint fills_late):
        """Where the fills of two `borders` meet, the later one's wins."""
        cdef int k
        self.mode, self.count, self.fills_late = mode, len(borders), fills_late
        self.storage = bytearray(self.count * sizeof(Border))
        self.borders = <Border*><char*>self.storage
        for k, (length, stride, column, fill_before, fill_after) in enumerate(borders):
            self.borders[k] = Border(length, stride, column, fill_before, fill_after)
        self.zero = bytes(item)
        self.zero_item = self.zero

    cdef int border_along(self, const Grid* grid, int loop) noexcept nogil:
        """Find the border whose coordinate a loop moves, or -1."""
        cdef int border
        for border in range(self.count):
            if strides_of(grid, EXTRA + border)[loop]:
                return border
        return -1

    cdef idx coordinate(self, const Block* block, int border, idx patch) noexcept nogil:
        """Return where a block starts on a border; `patch` is an offset among the origins."""
        cdef idx column = self.borders[border].column, origin = 0
        if column >= 0:
            origin = read_index(
                block.call.data[INDICES] + offset_of(block, INDICES) + patch + column * sizeof(idx),
                sizeof(idx),
            )
        # Another thread may have changed the origin since its check.
        return offset_of(block, EXTRA + border) + min(max(origin, -FARTHEST), FARTHEST)

    cdef void start_box(self, const Block* block, Box* box) noexcept nogil:
        """Set all but a box's axes."""
        box.mode, box.item = self.mode, block.grid.item[SOURCE]
        box.cell, box.cell_axes = <void*>self.cell, self.cell_axes  # 0 if there is none
        box.rows = NULL if self.rows is None else <void*>self.rows
        box.fill = self.zero_item if self.fills_late else block.call.data[FILL]

    cdef void _fill_border(self, Block* block, int border, View result) noexcept nogil:
        """Fill what lies beyond one border. Two loops may move along it: a kernel and positions."""
        cdef const Grid* grid = block.grid
        cdef const Border* axis = self.borders + border
        cdef const idx* steps = strides_of(grid, EXTRA + border)
        cdef View fills = array_view(block, FILL, block.call.data[FILL])
        cdef idx first = self.coordinate(block, border, 0), last = first
        cdef int longer = -1, shorter = -1, loop
        cdef Loop loops[MAX_LOOPS]
        for loop in range(grid.ndim):
            loops[loop] = Loop(block.extent[loop], stride_in(fills, loop), stride_in(result, loop))
            if steps[loop]:
                last += (block.extent[loop] - 1) * steps[loop]
                longer, shorter = loop, longer
        if first >= 0 and last < axis.length:
            return
        if shorter >= 0 and block.extent[shorter] > block.extent[longer]:
            longer, shorter = shorter, longer
        # A loop that is missing has one step, and a spare place in the list.
        cdef idx step = steps[longer] if longer >= 0 else 1
        cdef idx across = steps[shorter] if shorter >= 0 else 0
        longer, shorter = (
            longer if longer >= 0 else grid.ndim, shorter if shorter >= 0 else grid.ndim
        )
        loops[grid.ndim] = Loop(1, 0, 0)
        cdef Loop inner = loops[longer], outer = loops[shorter]
        cdef idx _step, inside_from, outside_from
        loops[shorter].count = 1
        for _step in range(outer.count):
            inside_from = min(ceil_div(-first, step), inner.count)
            outside_from = max(ceil_div(axis.length - first, step), 0)
            if inside_from > 0:
                loops[longer].count = inside_from
                move_loops(
                    result.data, fills.data + axis.fill_before, grid.item[TARGET], loops, grid.ndim,
                    Hints(False, 0, 0),
                )
            if outside_from < inner.count:
                loops[longer].count = inner.count - outside_from
                move_loops(
                    result.data + outside_from * inner.dst,
                    fills.data + outside_from * inner.src + axis.fill_after, grid.item[TARGET],
                    loops,
                    grid.ndim, Hints(False, 0, 0),
                )
            first, result.data, fills.data = (
                first + across, result.data + outer.dst, fills.data + outer.src
            )

    cdef void fill(self, Block* block, View result) noexcept nogil:
        cdef int along_patches = loop_along(block.grid, INDICES), border
        if along_patches < 0:
            for border in range(self.count):
                self._fill_border(block, border, result)
            return
        cdef idx first = block.start[along_patches], patches = block.extent[along_patches], patch
        block.extent[along_patches] = 1
        for patch in range(first, first + patches):
            block.start[along_patches] = patch
            for border in range(self.count):
                self._fill_border(block, border, result)
            result.data += stride_in(result, along_patches)
        block.start[along_patches], block.extent[along_patches] = first, patches
