"""Reads the sums of bags of rows, each added in order and in registers, and rounded once.

The grid has a loop over the bags, along which the OFFSETS move, and one over a row's contiguous
items. The SCALE operand, if there is one, has a weight for each index, in the sum's type.
"""

cimport cython

from fastops._engine.blocks cimport (
    INDICES, OFFSETS, SCALE, SOURCE, Block, Call, Grid, View, clip_block, cut, loop_along,
    offset_of, stride_in,
)
from fastops._engine.intake cimport Indices
from fastops._engine.stages cimport Fitting, Reader
from fastops._runtime.sizes cimport LINE, ceil_div, idx, magnitude, round_up
from fastops._runtime.team cimport Demand, Span, share
from fastops._simd.table cimport Sum, l2_bytes, leaves
from fastops._simd.vector cimport read_index, size_of, sum_type

cdef enum:
    CHUNK = 1024  # row addresses listed at a time
    GROUP = 32  # rows added in one pass, while the next as many are prefetched
    COLUMNS = 1024  # items of a row that are summed at a time
    COLUMN_GRAIN = 32  # items that go to one thread together

# The addresses of the rows from position `begin` to `end`, and GROUP more to prefetch.
ctypedef struct Listing:
    idx begin
    idx end
    const char** rows


cdef inline idx _count_along(const Grid* grid, int track) noexcept nogil:
    cdef int loop = loop_along(grid, track)
    return grid.count[loop] if loop >= 0 else 1


cdef inline idx _offset(const Call* call, idx bag) noexcept nogil:
    """The offsets were checked, but they are the caller's, and may change meanwhile."""
    return min(
        max(read_index(call.data[OFFSETS] + bag * sizeof(idx), sizeof(idx)), 0), call.index_count
    )


cdef idx _bag_at(const Call* call, idx work) noexcept nogil:
    """Find the first bag after `work` units, counting one for a bag and one for a row."""
    cdef idx low = 0, high = call.offset_count - 1, middle
    while low < high:
        middle = (low + high) // 2
        if _offset(call, middle) + middle < work:
            low = middle + 1
        else:
            high = middle
    return low


@cython.final
cdef class BagReader(Reader):
    cdef Indices indices
    cdef int scalar_type
    cdef bint weighted

    def __init__(self, Indices indices, int scalar_type, bint weighted):
        self.indices, self.scalar_type, self.weighted = indices, scalar_type, weighted
        self.keeps_order = self.claims = True

    cdef int fit(self, Grid* grid, Fitting* fitting) except -1:
        cdef int loop
        for loop in range(grid.ndim):
            grid.extent[loop] = grid.count[loop]
        cut(grid, False)
        return 0

    cdef inline idx _partial_bytes(self, const Grid* grid) noexcept nogil:
        cdef idx items = min(_count_along(grid, SOURCE), <idx>COLUMNS)
        return round_up(items * size_of(sum_type(self.scalar_type)), LINE)

    cdef void prepare(self, const Grid* grid, Call* call, Demand* demand) noexcept:
        cdef idx bags = _count_along(grid, OFFSETS)
        cdef idx row = _count_along(grid, SOURCE) * size_of(self.scalar_type)
        demand.traffic = <idx>min(<double>(call.index_count + bags) * max(row, LINE), 1e18)
        demand.units = max(bags, row // (2 * LINE))
        demand.scratch += self._partial_bytes(grid)
        demand.scratch += (min(call.index_count, <idx>CHUNK) + GROUP) * sizeof(idx)
        if call.axis_length * magnitude(call.axis_stride) > l2_bytes:
            call.rows_ahead = GROUP

    cdef bint claim(self, Block* block) noexcept nogil:
        """Share out the bags by their sizes, or if they are few and wide, the columns."""
        cdef const Grid* grid = block.grid
        cdef idx bags = _count_along(grid, OFFSETS), items = _count_along(grid, SOURCE)
        cdef Span span
        if bags < 4 * block.parts and items * size_of(self.scalar_type) >= 2 * LINE * block.parts:
            span = share(ceil_div(items, COLUMN_GRAIN), block.part, block.parts)
            return clip_block(
                block, loop_along(grid, SOURCE), COLUMN_GRAIN * span.begin, COLUMN_GRAIN * span.end
            )
        if bags == 1:
            return block.part == 0
        span = share(block.call.index_count + bags, block.part, block.parts)
        return clip_block(
            block, loop_along(grid, OFFSETS), _bag_at(block.call, span.begin),
            _bag_at(block.call, span.end),
        )

    cdef void _list_rows(
        self, Call* call, Listing* listing, idx begin, const char* table
    ) noexcept nogil:
        cdef idx count = min(CHUNK + GROUP, call.index_count - begin), i
        cdef idx* rows = <idx*>listing.rows
        self.indices.resolve(
            call, rows, call.data[INDICES] + begin * size_of(self.indices.scalar_type), count
        )
        listing.begin, listing.end = begin, begin + min(count, <idx>CHUNK)
        for i in range(count):
            rows[i] = <idx>table + rows[i] * call.axis_stride
        for i in range(count, min(count, <idx>CHUNK) + GROUP):
            rows[i] = rows[count - 1]

    cdef void _sum_columns(
        self, Block* block, char* dst, idx bag_stride, const char* table, idx items, Span bags
    ) noexcept nogil:
        cdef Call* call = block.call
        cdef char* partial = block.scratch
        cdef Listing listing = Listing(
            0, 0, <const char**>(partial + self._partial_bytes(block.grid))
        )
        cdef idx group = GROUP if items * size_of(self.scalar_type) > 8 * LINE else CHUNK
        cdef Sum terms = Sum(
            self.scalar_type, items, NULL, 0, NULL, NULL, False, False, False, call.rows_ahead
        )
        cdef idx bag, at, end
        for bag in range(bags.begin, bags.end):
            at, end, terms.partial = _offset(call, bag), _offset(call, bag + 1), NULL
            while True:
                if at < end and not listing.begin <= at < listing.end:
                    self._list_rows(call, &listing, at, table)
                terms.count = min(end - at, listing.end - at, group) if at < end else 0
                terms.sources = listing.rows + (at - listing.begin if at < end else 0)
                if self.weighted:
                    terms.scales = call.data[SCALE] + at * size_of(sum_type(self.scalar_type))
                at += terms.count
                terms.unfinished = at < end
                leaves.sum(partial if at < end else dst, &terms)
                if at >= end:
                    break
                terms.partial = partial
            dst += bag_stride

    cdef void read(self, Block* block, View result, bint stream) noexcept nogil:
        cdef int along_bags = loop_along(block.grid, OFFSETS)
        cdef int along_row = loop_along(block.grid, SOURCE)
        cdef const char* table = block.call.data[SOURCE] + offset_of(block, SOURCE)
        cdef idx items = block.extent[along_row] if along_row >= 0 else 1, first = 0, bag_stride = 0
        cdef idx size = size_of(self.scalar_type)
        cdef Span bags = Span(0, 1)
        if along_bags >= 0:
            bags = Span(block.start[along_bags], block.start[along_bags] + block.extent[along_bags])
            bag_stride = stride_in(result, along_bags)
        while first < items:
            self._sum_columns(
                block, result.data + first * size, bag_stride, table + first * size,
                min(<idx>COLUMNS, items - first), bags,
            )
            first += COLUMNS
