"""Reads the sum, mean, max or min of bags of rows.

The grid has a loop over the bags, along which the OFFSETS move, and loops over a row. Bags are the
runs of the INDICES between two offsets, or runs of the rows themselves if there are no indices.
The SCALE operand, if there is one, has a weight for each index, in the type of the sums.

A bag of up to RUN rows is reduced in order, many such bags to one call of the leaf. A longer one
is a tree: each RUN rows give a partial result, each FAN of those give the next, and so on. So the
error of a sum hardly grows with its length. The tree is fixed by the bag alone, and when one bag is
a large part of the work, all threads first reduce its full stretches of RUN * FAN rows.
"""

cimport cython
from libc.string cimport memcmp, memcpy, memset

from fastops._engine.blocks cimport (
    OFFSETS, POSITIONS, SCALE, SOURCE, TARGET, Block, Call, Grid, View, array_view,
    cut, loop_along, product, stride_in, strides_of, widen,
)
from fastops._engine.convert cimport as_stored
from fastops._engine.intake cimport Indices
from fastops._engine.listing cimport (
    MOST_AHEAD, RUN, STAGED_STRIP_BYTES, STRIP_BYTES, Listing, Strip, Terms, bag_end,
    finish_without_nan, lay_out_listing, list_rows, list_short_bags, listed_bags, unit_weight,
)
from fastops._engine.loops cimport Walk, start_walk, step_walk
from fastops._engine.stages cimport COMPUTE_BYTES, MOST_EFFORT, Fitting, Reader
from fastops._engine.stretches cimport (
    FAN, FAN_BITS, STRETCH, Stretch, claim_bags, count_bags, count_slots, mark_stretches,
)
from fastops._engine.strided cimport tabulate
from fastops._runtime.memory cimport borrow
from fastops._runtime.sizes cimport LINE, ceil_div, idx, magnitude
from fastops._runtime.team cimport Demand, Span, launch, share
from fastops._simd.extremes cimport MAX, MEAN, SUM
from fastops._simd.table cimport MAX_LOOPS, Bags, l2_bytes, leaves, prefetch_bytes
from fastops._simd.vector cimport BF16, F16, F32, I8, U8, size_of

cdef enum:
    OUTSIZED = 128  # a bag with this small a share of the rows is still too large for one thread
    IN_FLIGHT_BYTES = 8192  # of prefetched rows

cdef enum:  # the views of a block
    RESULTS
    TABLE
    WEIGHTS
    PLACES
    SAVED
    VIEWS

cdef enum:  # what to do with each strip of columns
    SHORT_BAGS
    LONG_BAG
    SAVE_STRETCH

# One thread's work on one block.
ctypedef struct Reducing:
    Call* call
    Terms terms
    Listing listing
    char* spare  # room for a leaf's results that need finishing
    char* tree  # FAN partial rows for each level
    idx strip_items
    idx saved_bytes  # of one stretch's partial results
    idx bag_strides[VIEWS]
    int ndim
    idx table[MAX_LOOPS * (1 + VIEWS)]  # the loops over a row
    View views[VIEWS]

ctypedef struct Preceding:
    void* reader
    const Grid* grid
    Call* call
    idx stretches


cdef inline int _levels(idx rows) noexcept nogil:
    cdef int levels = 0
    while rows > RUN:
        rows, levels = ceil_div(rows, FAN), levels + 1
    return levels


cdef void _reduce_stretches(void* context, idx part, idx parts, char* scratch) noexcept nogil:
    cdef const Preceding* job = <const Preceding*>context
    (<BagReader>job.reader).reduce_stretches(job, share(job.stretches, part, parts), scratch)


@cython.final
cdef class BagReader(Reader):
    cdef Indices indices
    cdef Terms terms
    cdef int reduction
    cdef bint weighted
    cdef bytes empty
    cdef const char* empty_item  # NULL if it is all zero bytes

    def __init__(self, Indices indices, rule, bint has_indices, bint weighted, bytes empty):
        """`rule` is a `Reduction`, and `empty` has its accumulator's type."""
        cdef Terms* terms = &self.terms
        self.indices, self.reduction, self.empty = indices, rule.kind, empty
        self.weighted = weighted
        self.keeps_order = self.claims = True
        if any(empty):
            self.empty_item = self.empty
        terms.indices = <void*>indices if has_indices else NULL
        terms.source, terms.parts = as_stored(rule.source), 1 + rule.source.is_complex
        terms.leaf_type = terms.scalar_type = rule.accumulator.scalar_type
        terms.counts_nan = rule.ignore_nan and self.reduction < MAX
        terms.skips_nan, terms.labelled = (
            rule.ignore_nan and self.reduction >= MAX, rule.return_indices
        )
        terms.staged = terms.source.swapped or terms.counts_nan
        if (
            self.reduction < MAX and terms.scalar_type == F32 and not terms.staged
            and terms.source.scalar_type in (I8, U8, F16, BF16)
        ):
            terms.leaf_type = terms.source.scalar_type
        terms.staged |= terms.leaf_type != terms.source.scalar_type

    cdef int fit(self, Grid* grid, Fitting* fitting) except -1:
        cdef int loop
        grid.grain = 2  # which keeps the parts of a complex number together
        fitting.wants_scratch = (  # The leaf needs rows that are contiguous in the result too.
            grid.ndim and strides_of(grid, TARGET)[0] != grid.item[TARGET]
            and strides_of(grid, SOURCE)[0] == size_of(self.terms.source.scalar_type)
        )
        cdef idx budget = fitting.budget
        if fitting.wants_scratch and not budget:
            budget = COMPUTE_BYTES // grid.item[TARGET]
        for loop in range(grid.ndim):
            if not budget:
                grid.extent[loop] = grid.count[loop]
            elif not widen(grid, loop, budget, NULL, NULL):
                break
        cut(grid, False)
        return 0

    cdef inline idx _partial_item(self) noexcept nogil:
        """Where NaN is skipped in a sum, each item has a count beside it."""
        return size_of(self.terms.scalar_type) * (1 + self.terms.counts_nan)

    cdef idx _lay_out(
        self, Reducing* job, const Grid* grid, Call* call, char* scratch
    ) noexcept nogil:
        """Set up all of a job that is the same for every block; return the scratch it takes."""
        cdef idx bags = count_bags(grid), size = size_of(self.terms.scalar_type)
        cdef idx row_items = product(grid.count, grid.ndim) // bags
        cdef int loop
        job.call, job.terms, job.saved_bytes = call, self.terms, row_items * self._partial_item()
        if self.weighted:  # Each index has a weight for each step of the loops that they follow.
            job.terms.weight_stride = size
            for loop in range(grid.ndim):
                job.terms.weight_stride *= grid.count[loop] if strides_of(grid, SCALE)[loop] else 1
        job.strip_items = min(
            row_items, (STAGED_STRIP_BYTES if self.terms.staged else STRIP_BYTES) // size
        )
        cdef idx strip = job.strip_items * self._partial_item()
        job.spare = lay_out_listing(
            &job.terms, &job.listing, scratch, call.index_count, bags, job.strip_items
        )
        job.tree = job.spare + strip * min(bags, job.listing.most) * self.terms.counts_nan
        return job.tree + _levels(call.longest_bag) * FAN * strip - scratch

    cdef void prepare(self, const Grid* grid, Call* call, Demand* demand) noexcept:
        cdef idx bags = count_bags(grid), item = size_of(self.terms.source.scalar_type)
        cdef idx row = product(grid.count, grid.ndim) // bags * item
        cdef idx table_bytes = call.axis_length * magnitude(call.axis_stride)
        cdef Reducing job
        if not call.offset_count:
            call.longest_bag = call.index_count // bags
        demand.traffic = <idx>min(
            <double>(call.index_count + 4 * bags) * max(2 * row, 48), MOST_EFFORT
        )
        demand.units = max(bags, row // (2 * LINE))
        demand.scratch += self._lay_out(&job, grid, call, NULL)
        if self.terms.indices and table_bytes > (l2_bytes if row >= 16 else prefetch_bytes // 2):
            call.rows_ahead = min(
                max(IN_FLIGHT_BYTES // min(max(row, LINE), 8 * LINE), 8), MOST_AHEAD
            )

    cdef int precede(self, const Grid* grid, Call* call) except -1:
        if call.longest_bag < max(4 * STRETCH, call.index_count // OUTSIZED):
            return 0
        cdef Preceding preceding = Preceding(<void*>self, grid, call, 0)
        cdef Reducing job
        cdef idx scratch = self._lay_out(&job, grid, call, NULL)
        call.partials = borrow(count_slots(call) * (sizeof(Stretch) + job.saved_bytes))
        if not call.partials:
            raise MemoryError("no memory for the partial results of a long bag")
        preceding.stretches = mark_stretches(call, count_bags(grid))
        if preceding.stretches:
            launch(_reduce_stretches, &preceding, Demand(
                preceding.stretches * STRETCH * max(2 * job.saved_bytes, 24), scratch,
                preceding.stretches, False,
            ))
        return 0

    cdef bint claim(self, Block* block) noexcept nogil:
        return claim_bags(block)

    cdef void _begin(self, Reducing* job, Block* block, View result, idx* saved) noexcept nogil:
        """Tabulate the loops over a block's rows, and note how far apart its bags are."""
        cdef const Grid* grid = block.grid
        cdef int along_bags = loop_along(grid, OFFSETS), loop, k
        cdef idx stride = 1, bags = 1
        cdef char* first_saved = NULL
        self._lay_out(job, grid, block.call, block.scratch)
        for loop in range(grid.ndim):
            saved[loop] = 0 if loop == along_bags else stride
            first_saved += block.start[loop] * saved[loop] * self._partial_item()
            stride *= 1 if loop == along_bags else grid.count[loop]
        job.views[RESULTS], job.views[SAVED] = (
            result, View(first_saved, saved, self._partial_item())
        )
        job.views[TABLE] = array_view(block, SOURCE, block.call.data[SOURCE])
        job.views[WEIGHTS] = array_view(block, SCALE, block.call.data[SCALE])
        job.views[PLACES] = array_view(block, POSITIONS, block.call.data[POSITIONS])
        for k in range(VIEWS):
            job.bag_strides[k] = stride_in(job.views[k], along_bags) if along_bags >= 0 else 0
        if along_bags >= 0:
            bags, block.extent[along_bags] = block.extent[along_bags], 1
        job.ndim = tabulate(job.table, block, job.views, VIEWS)
        if along_bags >= 0:
            block.extent[along_bags] = bags

    cdef void _each_strip(
        self, Reducing* job, idx bag, idx begin, idx end, int step
    ) noexcept nogil:
        """Take a `step` for each strip of contiguous columns, from the block's `bag` on."""
        cdef const idx* along = job.table + 1
        cdef bint has_rows = (
            along[RESULTS] == size_of(self.terms.scalar_type) and not along[WEIGHTS]
            and along[TABLE] == size_of(self.terms.source.scalar_type)
            and along[SAVED] == self._partial_item() and along[PLACES] in (0, 8)
        )
        cdef idx items = job.table[0] if has_rows else 1, first
        cdef char* at[VIEWS]
        cdef Strip strip
        cdef Walk walk
        cdef int k
        start_walk(&walk, job.table + has_rows * (1 + VIEWS), job.ndim - has_rows, VIEWS)
        while True:
            first = 0
            while first < items:
                for k in range(VIEWS):
                    at[k] = job.views[k].data + walk.offset[k] + first * along[k]
                    at[k] += bag * job.bag_strides[k]
                strip = Strip(
                    min(job.strip_items, items - first), at[RESULTS], at[TABLE], at[WEIGHTS],
                    at[PLACES], <idx>at[SAVED],
                )
                if step == SHORT_BAGS:
                    self._reduce_short(job, strip)
                elif step == LONG_BAG:
                    self._reduce_long(job, strip, begin, end)
                else:
                    (<Stretch*>job.call.partials)[begin // STRETCH].kept = self._reduce_children(
                        job, strip, self._saved(job, strip, begin), begin, end, 1
                    )
                first += strip.items
            if not step_walk(&walk, VIEWS):
                break

    cdef inline char* _saved(self, const Reducing* job, Strip strip, idx begin) noexcept nogil:
        cdef char* rows = job.call.partials + count_slots(job.call) * sizeof(Stretch)
        return rows + begin // STRETCH * job.saved_bytes + strip.saved

    cdef inline Bags _leaf_job(self, Reducing* job, Strip strip, idx result_stride) noexcept nogil:
        """Describe the listed bags to the leaf."""
        cdef Bags bags = listed_bags(&job.terms, &job.listing, job.call, strip)
        bags.reduction = SUM if self.reduction == MEAN else self.reduction
        bags.result_stride = result_stride
        return bags

    cdef void _reduce_short(self, Reducing* job, Strip strip) noexcept nogil:
        cdef idx stride = job.bag_strides[RESULTS], bag
        if self.terms.counts_nan:
            stride = strip.items * self._partial_item()
        cdef Bags bags = self._leaf_job(job, strip, stride)
        leaves.reduce_bags(job.spare if self.terms.counts_nan else strip.results, &bags)
        if self.terms.labelled:
            for bag in range(bags.count):
                memset(strip.places + bag * job.bag_strides[PLACES], -1, strip.items * 8)
            leaves.locate(
                strip.places, strip.results, &bags, job.listing.rows, job.bag_strides[PLACES]
            )
        self._finish(job, strip, &bags)

    cdef void _finish(self, const Reducing* job, Strip strip, const Bags* bags) noexcept nogil:
        """Divide means, and store `empty` wherever there was nothing to reduce."""
        cdef idx size = size_of(self.terms.scalar_type), parts = self.terms.parts, bag, k
        cdef char* results
        if self.reduction == MEAN and not self.terms.counts_nan:
            leaves.divide_bags(strip.results, bags)
        if not (self.empty_item or self.terms.counts_nan or self.terms.skips_nan):
            return
        for bag in range(bags.count):
            results = strip.results + bag * job.bag_strides[RESULTS]
            if self.terms.counts_nan or self.terms.skips_nan:
                finish_without_nan(
                    &self.terms, results, job.spare + bag * bags.result_stride, strip.items,
                    self.reduction == MEAN, self.empty_item,
                    strip.places + bag * job.bag_strides[PLACES] if self.terms.labelled else NULL,
                )
            if self.empty_item and bags.ends[bag] == (bags.ends[bag - 1] if bag else 0):
                for k in range(strip.items):
                    memcpy(results + k * size, self.empty_item + k % parts * size, size)

    cdef inline bint _is_saved(self, const Reducing* job, idx begin, idx end) noexcept nogil:
        return (
            job.call.partials != NULL and end - begin == STRETCH
            and (<const Stretch*>job.call.partials)[begin // STRETCH].begin == begin
        )

    cdef idx _reduce_node(
        self, Reducing* job, Strip strip, char* dst, idx begin, idx end, int level
    ) noexcept nogil:
        """Write the partial result of up to RUN * FAN**level rows; return how many were kept."""
        cdef Bags bags
        if level == 1 and self._is_saved(job, begin, end):
            memcpy(dst, self._saved(job, strip, begin), strip.items * self._partial_item())
            return (<const Stretch*>job.call.partials)[begin // STRETCH].kept
        if level:
            return self._reduce_children(job, strip, dst, begin, end, level)
        job.listing.count, job.listing.ends[0] = 1, end - begin
        list_rows(&job.terms, &job.listing, job.call, begin)
        bags = self._leaf_job(job, strip, 0)
        leaves.reduce_bags(dst, &bags)
        return job.listing.ends[0]

    cdef idx _reduce_children(
        self, Reducing* job, Strip strip, char* dst, idx begin, idx end, int level
    ) noexcept nogil:
        cdef idx row = strip.items * self._partial_item(), span = <idx>RUN << FAN_BITS * (level - 1)
        cdef char* children = job.tree + (level - 1) * FAN * job.strip_items * self._partial_item()
        cdef idx count = 0, kept = 0, own
        cdef idx rows[FAN]
        while begin < end:
            rows[count] = count
            own = self._reduce_node(
                job, strip, children + count * row, begin, min(begin + span, end), level - 1
            )
            count, kept, begin = count + (own > 0), kept + own, begin + span
        cdef Bags bags = Bags(
            reduction=SUM if self.reduction == MEAN else self.reduction,
            ignore_nan=self.terms.skips_nan, scalar_type=self.terms.scalar_type,
            items=row // size_of(self.terms.scalar_type), table=children, rows=&rows[0],
            row_stride=row, ahead=0, onward=0, weights=unit_weight(self.terms.scalar_type),
            weight_stride=0, upcoming=children, ends=&count, count=1, result_stride=0,
        )
        leaves.reduce_bags(dst, &bags)
        return kept

    cdef void _reduce_long(self, Reducing* job, Strip strip, idx begin, idx end) noexcept nogil:
        cdef char* dst = job.spare if self.terms.counts_nan else strip.results
        cdef idx kept = self._reduce_node(job, strip, dst, begin, end, _levels(end - begin))
        cdef Bags bags
        if self.terms.labelled:
            memset(strip.places, -1, strip.items * 8)
            self._locate_in_long(job, strip, begin, end)
        bags.scalar_type, bags.items, bags.result_stride = self.terms.scalar_type, strip.items, 0
        bags.ends, bags.count = &kept, 1
        self._finish(job, strip, &bags)

    cdef void _locate_in_long(self, Reducing* job, Strip strip, idx begin, idx end) noexcept nogil:
        """Look for the extremes run by run, but not in a stretch whose own are all different."""
        cdef idx size = size_of(self.terms.scalar_type), first = begin, k
        cdef const char* saved
        cdef Bags bags
        while begin < end:
            if (
                (begin - first) % STRETCH == 0
                and self._is_saved(job, begin, min(begin + STRETCH, end))
            ):
                saved, k = self._saved(job, strip, begin), 0
                while k < strip.items and not (
                    (<const long long*>strip.places)[k] < 0
                    and not memcmp(saved + k * size, strip.results + k * size, size)
                ):
                    k += 1
                if k == strip.items:
                    begin += STRETCH
                    continue
            job.listing.count, job.listing.ends[0] = 1, min(<idx>RUN, end - begin)
            list_rows(&job.terms, &job.listing, job.call, begin)
            bags = self._leaf_job(job, strip, 0)
            leaves.locate(strip.places, strip.results, &bags, job.listing.rows, 0)
            begin += RUN

    cdef void reduce_stretches(
        self, const Preceding* preceding, Span span, char* scratch
    ) noexcept nogil:
        cdef const Stretch* stretches = <const Stretch*>preceding.call.partials
        cdef idx saved[MAX_LOOPS]
        cdef idx slot, begin
        cdef Reducing job
        cdef Block block
        cdef int loop
        block.call, block.grid, block.scratch = preceding.call, preceding.grid, scratch
        for loop in range(block.grid.ndim):
            block.start[loop], block.extent[loop] = 0, block.grid.count[loop]
        self._begin(&job, &block, View(NULL, &saved[0], size_of(self.terms.scalar_type)), saved)
        for slot in range(count_slots(block.call)):
            begin = stretches[slot].begin
            if begin >= 0 and span.begin <= stretches[slot].earlier < span.end:
                self._each_strip(&job, 0, begin, begin + STRETCH, SAVE_STRETCH)

    cdef void read(self, Block* block, View result, bint stream) noexcept nogil:
        cdef int along_bags = loop_along(block.grid, OFFSETS)
        cdef idx first = block.start[along_bags] if along_bags >= 0 else 0, bag = first
        cdef idx last = first + (block.extent[along_bags] if along_bags >= 0 else 1)
        cdef idx begin, end, count
        cdef idx saved[MAX_LOOPS]
        cdef Call* call = block.call
        cdef Reducing job
        self._begin(&job, block, result, saved)
        while bag < last:
            begin = bag_end(call, bag - 1)
            count = list_short_bags(&job.listing, call, bag, last - bag, begin)
            if count:
                list_rows(&job.terms, &job.listing, call, begin)
                self._each_strip(&job, bag - first, begin, begin, SHORT_BAGS)
            else:  # The tree has room for the longest bag that the check saw.
                end = min(max(bag_end(call, bag), begin + 1), begin + call.longest_bag)
                self._each_strip(&job, bag - first, begin, end, LONG_BAG)
            bag += max(count, 1)
