"""Reads the gradients of reduced windows.

That of a sum is itself a sum of windows, with a stride of 1, over the incoming gradient spread
out among zeros. That of an extreme adds each term at its position, in the order of the terms.
"""

cimport cython

from fastops._engine.banded cimport BandReader, Window
from fastops._engine.blocks cimport (
    EXTRA, INDICES, SOURCE, TARGET, Block, Call, Grid, View, cut, footprint, loop_along, offset_of,
    product, stride_in, widen,
)
from fastops._engine.border cimport Box, read_box
from fastops._engine.mover cimport clear_bytes, move_loops
from fastops._engine.passes cimport Band, make_dense
from fastops._engine.stages cimport Check, Fitting, Reader
from fastops._engine.strided cimport clear_block
from fastops._runtime.sizes cimport ceil_div, idx
from fastops._simd.extremes cimport MEAN, SUM
from fastops._simd.pooling cimport Taps
from fastops._simd.table cimport MAX_LOOPS, Hints, Loop, leaves
from fastops._simd.vector cimport F32, F64, f32, f64, read_index, size_of, u64

cdef enum:
    ROUTED_BYTES = 32768  # of a block, which stays in L1 between its clearing and the additions
    LEAST_CHANNELS = 64  # of a block, so that the terms are read in whole lines


@cython.final
cdef class SpreadReader(BandReader):
    cdef bint counts_vary  # a mean leaves out padding

    def __init__(self, windows, source, accumulator, converter, int kind, bint skips_padding):
        BandReader.__init__(self, windows, source, accumulator, kind, converter)
        self.counts_vary = self.has_twins = skips_padding and kind == MEAN

    cdef void read(self, Block* block, View result, bint stream) noexcept nogil:
        cdef const char* source = block.call.data[SOURCE] + offset_of(block, SOURCE)
        cdef idx first[MAX_LOOPS]
        cdef Loop loops[MAX_LOOPS]
        cdef idx size, offset = 0, end
        cdef const Window* window
        cdef Band band, terms
        cdef Taps taps
        cdef Box box
        cdef int k
        self.describe(block.start, block.extent, &box)
        band.ndim, band.item = self.ndim, size_of(self.scalar_type)
        for k in range(self.ndim):
            band.extent[k] = box.axes[k].extent
        size = make_dense(&band)
        for k in range(self.ndim):  # Narrow the box to the terms that fall within it.
            first[k], loops[k].dst = 0, band.stride[k]
            if self.axes[k].window >= 0:
                window = self.windows + self.axes[k].window
                first[k] = max(ceil_div(box.axes[k].origin, window.step), 0)
                end = ceil_div(box.axes[k].origin + box.axes[k].extent, window.step)
                end = min(end, window.positions)
                if end <= first[k]:
                    clear_block(block, result, band.item, False)
                    return
                offset += (first[k] * window.step - box.axes[k].origin) * band.stride[k]
                loops[k].dst *= window.step if end - first[k] > 1 else 1
                box.axes[k].origin, box.axes[k].extent = first[k], end - first[k]
                box.axes[k].length = window.positions
        self.densify(&box, &terms)
        read_box(self.buffer(block, 1), source, &box, Hints(False, 0, 0))
        self.widen_terms(block, &terms)
        if self.counts_vary:
            leaves.divide_by_counts(
                terms.data, self.tabulate(block, &terms, first, self.scalar_type, 0),
                product(terms.extent, terms.ndim) * terms.item, self.scalar_type,
            )
        for k in range(self.ndim):
            loops[k].count, loops[k].src = terms.extent[k], terms.stride[k]
        band.data = self.buffer(block, 2)
        clear_bytes(band.data, size, False)
        move_loops(band.data + offset, terms.data, band.item, loops, self.ndim, Hints(False, 0, 0))
        taps.scalar_type, taps.divisor, taps.to_positions = self.scalar_type, self.kernel_items, 0
        taps.kind = SUM if self.counts_vary else self.kind
        if not self.reduce(block, &band, &taps, &result):
            self.deliver(block, result, band.data, stream)


ctypedef fused Term:
    f32
    f64
    u64

# One plane of terms, and where they go. Strides are in items for the terms, else in bytes.
ctypedef struct Routes:
    idx terms
    idx term_stride
    idx channels
    idx length
    idx position_stride
    idx channel_stride


cdef inline bint _route(
    char* sums, const Term* terms, const char* positions, Routes routes
) noexcept nogil:
    """Add the terms at their positions; tell whether those were all valid."""
    cdef idx term, channel, position
    cdef bint valid = True
    for term in range(routes.terms):
        for channel in range(routes.channels):
            position = read_index(positions + 8 * (term * routes.term_stride + channel), 8)
            if <size_t>position < <size_t>routes.length:
                (<Term*>(
                    sums + position * routes.position_stride + channel * routes.channel_stride
                ))[0] += terms[term * routes.term_stride + channel]
            elif position != -1:
                valid = False
    return valid


cdef inline bint _route_plane(
    char* sums, const Term* terms, const char* positions, Routes routes
) noexcept nogil:
    if routes.term_stride != 1:
        return _route(sums, terms, positions, routes)
    return _route(
        sums, terms, positions, Routes(routes.terms, 1, 1, routes.length, routes.position_stride, 0)
    )


@cython.final
cdef class RouteReader(Reader):
    """The extra tracks move along planes, flat positions and channels. A block has whole planes.

    The terms and their INDICES are contiguous, with `terms` times `channels` in each plane.
    """

    cdef int scalar_type
    cdef Routes routes

    def __init__(self, int scalar_type, idx terms, idx length, idx channels):
        self.scalar_type, self.keeps_order = scalar_type, True
        self.routes = Routes(terms, channels, channels, length, 0, 0)

    cdef int fit(self, Grid* grid, Fitting* fitting) except -1:
        cdef idx budget = ROUTED_BYTES // size_of(self.scalar_type)
        cdef int planes = loop_along(grid, EXTRA), channels = loop_along(grid, EXTRA + 2)
        if self.routes.length > 1:
            grid.extent[loop_along(grid, EXTRA + 1)] = self.routes.length
        grid.grain = 16
        if channels >= 0:
            widen(grid, channels, max(budget, LEAST_CHANNELS * self.routes.length), NULL, NULL)
        if planes >= 0:
            widen(grid, planes, budget, NULL, NULL)
        cut(grid, True)
        cdef idx terms = product(grid.count, grid.ndim) // self.routes.length * self.routes.terms
        fitting.traffic = footprint(grid, TARGET) + terms * (8 + size_of(self.scalar_type))
        fitting.effort = fitting.traffic + 32 * terms
        return 0

    cdef void read(self, Block* block, View result, bint stream) noexcept nogil:
        cdef int planes = loop_along(block.grid, EXTRA), flat = loop_along(block.grid, EXTRA + 1)
        cdef int channels = loop_along(block.grid, EXTRA + 2)
        cdef idx item = size_of(self.scalar_type), plane, first
        cdef Routes routes = self.routes
        cdef const char* positions
        cdef const char* terms
        cdef char* sums
        cdef bint valid
        clear_block(block, result, item, False)
        if flat >= 0:
            routes.position_stride = stride_in(result, flat)
        if channels >= 0:
            routes.channels = block.extent[channels]
            routes.channel_stride = stride_in(result, channels)
        for plane in range(block.extent[planes] if planes >= 0 else 1):
            first = (offset_of(block, EXTRA) + plane) * routes.terms * routes.term_stride
            first += offset_of(block, EXTRA + 2)
            terms = block.call.data[SOURCE] + first * item
            positions = block.call.data[INDICES] + first * 8
            sums = result.data + (plane * stride_in(result, planes) if plane else 0)
            if self.scalar_type == F32:
                valid = _route_plane(sums, <const f32*>terms, positions, routes)
            elif self.scalar_type == F64:
                valid = _route_plane(sums, <const f64*>terms, positions, routes)
            else:
                valid = _route_plane(sums, <const u64*>terms, positions, routes)
            if not valid:
                block.call.failed = True


@cython.final
cdef class PositionsCheck(Check):
    """The contiguous int64 INDICES must be from -1 to below a length."""

    cdef idx length

    def __init__(self, idx length):
        self.length = length

    cdef bint passes(self, Call* call) except -1:
        return leaves.are_positions(call.data[INDICES], call.index_count, self.length)
