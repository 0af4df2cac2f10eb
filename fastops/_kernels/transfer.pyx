"""Runs planned nests: copies, conversions and sums of whole arrays."""

cimport cython
cimport numpy as cnp
from libc.stdlib cimport free, malloc

from fastops._kernels.grid cimport advance, block_items, dot, seek, sort_by_stride
from fastops._kernels.mover cimport clear_bytes, effort_of, move_bytes, move_loops
from fastops._kernels.nest cimport (
    AFFINE, CLEAR, CONVERT, MOVE, SUM, Nest, Operand, plan_nests,
)
from fastops._kernels.table cimport (
    MAX_LOOPS, NEAREST, ODD, WRAP, Affine, Hints, Loop, Sum, far_bytes, leaves, stream_bytes,
)
from fastops._kernels.vector cimport (
    BF16, F16, F32, LINE, U8, U64, idx, round_up, size_of, sum_kind,
)
from fastops._runtime.team cimport Demand, Span, launch, share

cnp.import_array()

cdef extern from "Python.h":
    void* item_of "PyTuple_GET_ITEM"(void* items, idx at) nogil
    idx length_of "PyTuple_GET_SIZE"(void* items) nogil

cdef enum:
    GROUP = 8  # sources added in one pass; more streams than this defeat the prefetcher
    WORTH_REPLANNING = 1 << 21
    AHEAD = 3072  # bytes to prefetch along a row; with over four sources it crowds out loads
    CHUNK_BYTES = 2048  # converted at a time, so that reading and writing overlap

cdef enum:  # slots of scratch, each a block; after these come two for each source of a group
    OUTLET
    WIDE
    SPARE
    SOURCES

OPERATIONS = {"move": MOVE, "convert": CONVERT, "affine": AFFINE, "sum": SUM}

ctypedef struct Source:
    const char* data
    idx form  # its operand in each nest

ctypedef struct Type:
    int kind
    bint swapped

ctypedef struct Call:
    void* plan
    char* target
    const Source* sources
    idx count
    const char* scales
    bint stream
    bint far

ctypedef struct Block:
    const Call* call
    void* nest
    char* scratch
    idx start[MAX_LOOPS]
    idx next[MAX_LOOPS]


cdef inline idx _locate(const Block* block, Operand operand, idx* ahead) noexcept nogil:
    """Return the block's offset in an array; if worth prefetching, say how far the next is."""
    cdef int ndim = (<Nest>block.nest).grid.ndim
    cdef idx offset = dot(block.start, operand.stride, ndim)
    ahead[0] = dot(block.next, operand.stride, ndim) - offset if block.call.far else 0
    return operand.offset + offset


cdef char* _sum_up_to_line(char* dst, Sum* terms) noexcept nogil:
    """Do the start of a row, up to a cache line, so that the rest can stream; return the rest."""
    cdef idx head = -<size_t>dst % LINE, items = terms.items, size = size_of(terms.kind), k
    if not head or head % size or head >= items * size:
        return dst
    terms.items, terms.stream = head // size, False
    leaves.sum(dst, terms)
    terms.items = items - head // size
    for k in range(terms.count):
        terms.sources[k] += head
    return dst + head


cdef idx _footprint(Nest nest, Operand operand) noexcept:
    """Count the bytes of an array that a nest touches; overlapping windows share theirs."""
    cdef idx size = operand.item, span = operand.item
    cdef int loop
    for loop in range(nest.grid.ndim):
        size *= nest.grid.count[loop]
        span += (nest.grid.count[loop] - 1) * abs(operand.stride[loop])
    return min(size, span)


cdef list _plan(int operation, pieces, items, idx sources, int leader):
    return [
        nest
        for offsets, loops in pieces
        for nest in plan_nests(operation, offsets, loops, items, sources, leader)
    ]


cdef idx _effort(list nests, idx sources) except -1:
    """Estimate the work, as the traffic of a plain copy that takes as long."""
    cdef double effort = 0
    cdef Operand operand
    cdef Nest nest
    cdef idx size
    for nest in nests:
        size = nest.blocks * block_items(&nest.grid)
        if nest.mover is not None:
            effort += effort_of(nest.mover, size * (<Operand>nest.operands[0]).item)
            continue
        effort += <double>size * (sources + 1) * max([operand.item for operand in nest.operands])
        for operand in nest.operands:
            if operand.mover is not None:
                effort += effort_of(operand.mover, size * operand.item)
    return <idx>min(effort, 1e18)


@cython.final
cdef class Transfer:
    """An immutable plan that writes every element of one array from one or more others."""

    cdef tuple nests
    cdef bytes storage
    cdef const Type* types  # the target's, then each form's
    cdef int compute  # the kind in which arithmetic is done
    cdef int reads  # the kind in which the arithmetic leaf takes its sources
    cdef int writes  # and in which it leaves a conversion's result
    cdef int rounding
    cdef idx slot  # bytes
    cdef idx scratch
    cdef idx units
    cdef idx traffic
    cdef idx effort

    def __init__(self, str operation, pieces, items, types=(), int compute=F32, idx sources=1):
        """`items` and `types` describe the target, then each form of source."""
        cdef int code = OPERATIONS[operation], k
        cdef list nests = _plan(code, pieces, items, sources, 0), others
        cdef Nest nest
        self.effort = _effort(nests, sources)
        if code in (CONVERT, AFFINE) and items[1] > items[0] and self.effort > WORTH_REPLANNING:
            # It may be cheaper to convert first, and rearrange the smaller items afterwards.
            others = _plan(code, pieces, items, sources, 1)
            if _effort(others, sources) < self.effort:
                nests, self.effort = others, _effort(others, sources)
        self.nests = tuple(nests)
        for nest in nests:
            self.units += nest.blocks
            self.traffic += _footprint(nest, nest.operands[0])
            self.traffic += _footprint(nest, nest.operands[1]) * (sources if code == SUM else 1)
            if nest.mover is None:
                self.slot = max(self.slot, block_items(&nest.grid))
        if code == MOVE:
            return
        # The extra line keeps equal offsets of two slots in different cache sets.
        self.slot = round_up(self.slot * max(size_of(compute), *items), LINE) + LINE
        self.scratch = self.slot * (SOURCES + (2 * min(sources, GROUP) if code == SUM else 3))
        self.storage = bytes(len(types) * sizeof(Type))
        self.types = <const Type*><const char*>self.storage
        for k, (kind, swapped) in enumerate(types):
            (<Type*>self.types)[k] = Type(kind, swapped)
        self.compute = self.reads = self.writes = compute
        self.rounding = NEAREST
        if code == SUM and compute <= U64:
            self.rounding = WRAP
        elif code == CONVERT and self.types[0].kind in (F16, BF16, F32):
            self.rounding = ODD
        if code == SUM and len(set(types[1:])) == 1 and sum_kind(self.types[1].kind) == compute:
            self.reads = self.types[1].kind
        if code == AFFINE and compute == F32:
            self.reads = U8 if self.types[1].kind == U8 else F32
            self.writes = self.types[0].kind if self.types[0].kind in (F16, BF16) else F32

    def __repr__(self):
        return "\n".join([repr(nest) for nest in self.nests])

    def run(self, cnp.ndarray target, sources, forms=None, cnp.ndarray scales=None):
        """Write `target`. Source `i` has form `forms[i]`, by default `i`."""
        cdef idx count = len(sources), i
        cdef Source few[GROUP]
        cdef Source* table = <Source*>malloc(count * sizeof(Source)) if count > GROUP else &few[0]
        if not table:
            raise MemoryError(f"no memory to list {count} arrays")
        cdef Call call = Call(
            <void*>self, cnp.PyArray_BYTES(target), table, count, NULL,
            self.traffic > stream_bytes, self.traffic > far_bytes,
        )
        try:
            for i in range(count):
                table[i].data = cnp.PyArray_BYTES(<cnp.ndarray?>sources[i])
                table[i].form = 1 + (i if forms is None else <idx>forms[i])
                call.stream &= table[i].data != call.target  # its lines are cached already
            if scales is not None:
                call.scales = cnp.PyArray_BYTES(scales)
            launch(_work, &call, Demand(self.effort, self.scratch, self.units, False))
        finally:
            if count > GROUP:
                free(table)

    cdef const char* _fetch(self, const Block* block, Source source, idx slot) noexcept nogil:
        """Return a source's block: in place, or made dense in scratch."""
        cdef void* operand = item_of(<void*>(<Nest>block.nest).operands, source.form)
        cdef Hints hints
        hints.stream, hints.dst_ahead = False, 0
        cdef const char* data = source.data + _locate(block, <Operand>operand, &hints.src_ahead)
        cdef char* dense = block.scratch + slot * self.slot
        if (<Operand>operand).mover is None:
            return data
        if (<Nest>block.nest).ragged:
            clear_bytes(dense, block_items(&(<Nest>block.nest).grid) * (<Operand>operand).item, 0)
        (<Operand>operand).mover.run(dense, data, &hints)
        return dense

    cdef const char* _widen(
        self, char* wide, char* spare, const char* src, Type type, int kind, idx items
    ) noexcept nogil:
        """Return items as native `kind`, using `wide` if they are not that already."""
        if type.swapped:
            spare = wide if type.kind == kind else spare
            leaves.swap_bytes(spare, src, items, size_of(type.kind))
            src = spare
        if type.kind == kind:
            return src
        leaves.cast(wide, kind, src, type.kind, items, self.rounding)
        return wide

    cdef void _finish(
        self, char* dst, char* spare, const char* src, int kind, idx items, bint streaming
    ) noexcept nogil:
        """Store native items of `kind` as the target's type."""
        cdef Type type = self.types[0]
        if type.kind != kind:
            spare = spare if type.swapped or streaming else dst
            leaves.cast(spare, type.kind, src, kind, items, self.rounding)
            src = spare
        if type.swapped:
            leaves.swap_bytes(dst, src, items, size_of(type.kind))
        elif src != dst:
            move_bytes(dst, src, items * size_of(type.kind), streaming, NULL)

    cdef void _convert_row(
        self, const Block* block, char* dst, const char* src, Affine* factors, bint streaming
    ) noexcept nogil:
        cdef char* wide = block.scratch + WIDE * self.slot
        cdef char* spare = block.scratch + SPARE * self.slot
        cdef int operation = (<Nest>block.nest).operation, size = size_of(self.compute)
        cdef idx left = (<Nest>block.nest).row_items, items
        cdef idx chunk = CHUNK_BYTES // size
        cdef bint last = self.types[0].kind == self.writes and not self.types[0].swapped
        cdef const char* value
        cdef char* to
        last &= operation != CONVERT or not streaming  # A cast cannot stream by itself.
        cdef bint ready = self.types[1].kind == self.reads
        if (last and ready) or (operation == CONVERT and not streaming and (last or ready)):
            chunk = left  # one leaf does it all
        while left:
            items = left if left < chunk + chunk // 2 else chunk
            to = dst if last and operation == CONVERT else wide
            value = self._widen(to, spare, src, self.types[1], self.reads, items)
            if operation != CONVERT:
                to = dst if last else wide
                leaves.affine(to, value, items, factors, last and streaming)
                value = to
                if factors.per_item:
                    factors.scale += items * size
                    factors.shift += items * size
            self._finish(dst, spare, value, self.writes, items, streaming)
            dst += items * size_of(self.types[0].kind)
            src += items * size_of(self.types[1].kind)
            left -= items

    cdef void _convert(
        self, const Block* block, char* dst, bint streaming, const char** held, idx* held_at
    ) noexcept nogil:
        """Convert a block. Factors are fetched again only when they differ from the last's."""
        cdef const Call* call = block.call
        cdef const idx* rows[4]
        cdef void* operand
        cdef idx k, row, offset
        for k in range(call.count + 1):
            operand = item_of(<void*>(<Nest>block.nest).operands, k)
            rows[k] = (<Operand>operand).rows
            offset = dot(block.start, (<Operand>operand).stride, (<Nest>block.nest).grid.ndim)
            if k and not (held[k] and held_at[k] == offset):
                held[k] = self._fetch(block, call.sources[k - 1], SOURCES + k - 1)
                held_at[k] = offset
        operand = item_of(<void*>(<Nest>block.nest).operands, 1)
        cdef bint rows_in_place = (<Operand>operand).mover is None
        cdef Affine factors = Affine(
            self.compute, self.reads, self.writes, NULL, NULL, (<Nest>block.nest).per_item,
            AHEAD if call.far and rows_in_place else 0,
        )
        for row in range((<Nest>block.nest).row_count):
            if call.count > 1:
                factors.scale = held[2] + rows[2][row]
                factors.shift = held[3] + rows[3][row]
            self._convert_row(
                block, dst + rows[0][row], held[1] + rows[1][row], &factors,
                streaming and <idx>(dst + rows[0][row]) % LINE == 0,
            )

    cdef void _sum(self, const Block* block, char* dst, bint streaming) noexcept nogil:
        """Add a block of every source, a group at a time; only the last group writes `dst`."""
        cdef const Call* call = block.call
        cdef void* operands = <void*>(<Nest>block.nest).operands
        cdef idx items = (<Nest>block.nest).row_items, first = 0, row, k, form
        cdef char* spare = block.scratch + SPARE * self.slot
        cdef const char* blocks[GROUP]
        cdef const char* rows[2 * GROUP]
        cdef idx ahead = GROUP if call.far and call.count <= GROUP // 2 else 0
        cdef Sum terms = Sum(self.reads, items, &rows[0], 0, NULL, NULL, True, False, False, ahead)
        cdef bint direct = self.types[0].kind == self.reads and not self.types[0].swapped, last
        cdef char* partial
        cdef char* to
        while first < call.count:
            terms.count = min(<idx>GROUP, call.count - first)
            last = first + terms.count == call.count
            terms.unfinished = not (last and direct)
            if call.scales:
                terms.scales = call.scales + first * size_of(self.compute)
            for k in range(terms.count):
                blocks[k] = self._fetch(block, call.sources[first + k], SOURCES + 2 * k)
            for row in range((<Nest>block.nest).row_count):
                for k in range(terms.count):
                    form = call.sources[first + k].form
                    rows[k] = self._widen(
                        block.scratch + (SOURCES + 2 * k + 1) * self.slot, spare,
                        blocks[k] + (<Operand>item_of(operands, form)).rows[row],
                        self.types[form], self.reads, items,
                    )
                    rows[k + GROUP] = rows[k] + AHEAD
                partial = block.scratch + WIDE * self.slot + row * items * size_of(self.compute)
                to = dst + (<Operand>item_of(operands, 0)).rows[row]
                terms.partial = partial if first else NULL
                terms.items = items
                if streaming and not terms.unfinished and not first:
                    to = _sum_up_to_line(to, &terms)
                terms.stream = streaming and not terms.unfinished and <idx>to % LINE == 0
                leaves.sum(partial if terms.unfinished else to, &terms)
                if last and not direct:
                    self._finish(to, spare, partial, self.compute, items, streaming)
            first += terms.count

    cdef void _run_nest(self, Block* block, Nest nest, Span span) noexcept nogil:
        cdef const Call* call = block.call
        cdef void* target = item_of(<void*>nest.operands, 0)
        cdef void* source = item_of(<void*>nest.operands, 1)
        cdef char* outlet = block.scratch + OUTLET * self.slot
        cdef bint staged = (<Operand>target).mover is not None
        cdef const char* held[4]
        cdef idx held_at[4]
        cdef idx _number
        cdef long long zero = 0
        cdef char* dst
        cdef const char* src
        cdef Hints hints = Hints(call.stream and not nest.ragged, 0, 0)
        held[1] = held[2] = held[3] = NULL
        seek(&nest.grid, block.start, span.begin)
        seek(&nest.grid, block.next, span.begin)
        for _number in range(span.begin, span.end):
            advance(&nest.grid, block.next)
            dst = call.target + _locate(block, <Operand>target, &hints.dst_ahead)
            if nest.operation == CLEAR:
                nest.mover.run(dst, <char*>&zero, &hints)
            elif nest.mover is not None:
                src = call.sources[0].data + _locate(block, <Operand>source, &hints.src_ahead)
                if nest.ragged:
                    _clear_block(dst, nest, <Operand>target)
                nest.mover.run(dst, src, &hints)
            else:
                if nest.operation == SUM:
                    self._sum(block, outlet if staged else dst, call.stream and not staged)
                else:
                    self._convert(
                        block, outlet if staged else dst, call.stream and not staged, held, held_at
                    )
                if staged:
                    (<Operand>target).mover.run(dst, outlet, &hints)
            advance(&nest.grid, block.start)


cdef void _clear_block(char* dst, Nest nest, Operand target) noexcept nogil:
    cdef Loop loops[MAX_LOOPS + 1]
    cdef int order[MAX_LOOPS]
    cdef long long zero = 0
    cdef int loop
    sort_by_stride(order, target.stride, nest.grid.ndim)
    loops[0] = Loop(target.item, 0, 1)
    for loop in range(nest.grid.ndim):
        loops[loop + 1] = Loop(nest.grid.extent[order[loop]], 0, target.stride[order[loop]])
    move_loops(dst, <char*>&zero, 1, loops, nest.grid.ndim + 1, Hints(False, 0, 0))


cdef void _work(void* context, idx part, idx parts, char* scratch) noexcept nogil:
    cdef Block block
    block.call, block.scratch = <const Call*>context, scratch
    cdef void* nests = <void*>(<Transfer>block.call.plan).nests
    cdef idx k, blocks, turn, dealt = 0
    cdef Span span
    for k in range(length_of(nests)):
        block.nest = item_of(nests, k)
        blocks = (<Nest>block.nest).blocks
        # A nest of few blocks starts with the part after the last one that got any.
        turn = (part + parts - dealt % parts) % parts if blocks < 8 * parts else part
        span = share(blocks, turn, parts)
        dealt += blocks
        if span.begin < span.end:
            (<Transfer>block.call.plan)._run_nest(&block, <Nest>block.nest, span)
