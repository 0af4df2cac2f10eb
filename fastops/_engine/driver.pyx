"""The one driver: it deals the blocks of fitted pieces to threads, and takes each through

    read -> convert -> combine -> write

A stage that a pipeline lacks costs nothing: a reader with no conversion after it writes straight
to the target, and a plain copy is one mover.
"""

from fastops._engine.blocks cimport (
    FILL, SCALE, SHIFT, SOURCE, TARGET, UNPLANNED, Block, View, array_view, dense_view,
    distance_to_next, enter_block, offset_of, seek_block,
)
from fastops._engine.piece cimport Piece, Pipeline
from fastops._engine.stages cimport Inside
from fastops._engine.strided cimport clear_block, fetch, move_block
from fastops._runtime.memory cimport give_back
from fastops._runtime.team cimport Demand, Span, launch_or, share
from fastops._simd.table cimport Hints, prefetch_bytes, stream_bytes

ctypedef struct Job:
    void** pieces
    idx count
    Call* call

# A thread's buffers, and which block of an input each still has from the turn before.
ctypedef struct Buffers:
    char* start[FILL]
    idx held_offset[FILL]
    int held_variant[FILL]


cdef inline View _fetch(const Block* block, Buffers* buffers, int track) noexcept nogil:
    """Fetch an input's block, unless its buffer has it already, as it has a broadcast one."""
    cdef idx offset
    if block.grid.staged[track]:
        offset = offset_of(block, track)
        if UNPLANNED != block.variant == buffers.held_variant[track]:
            if offset == buffers.held_offset[track]:
                return dense_view(block, buffers.start[track], block.grid.item[track])
        buffers.held_offset[track], buffers.held_variant[track] = offset, block.variant
    return fetch(block, track, block.call.data[track], buffers.start[track])


cdef inline void _copy(const Block* block, View target) noexcept nogil:
    cdef idx item = block.grid.item[TARGET]
    if block.grid.has_lanes:
        clear_block(block, target, item, False)
    move_block(
        block, block.grid.movers[TARGET], target,
        array_view(block, SOURCE, block.call.data[SOURCE]), item, True,
        Hints(
            block.call.stream and not block.grid.has_lanes, distance_to_next(block, SOURCE),
            distance_to_next(block, TARGET),
        ),
    )


cdef inline void _convert(
    Pipeline pipeline, Block* block, Buffers* buffers, View result, bint stream
) noexcept nogil:
    cdef View views[FILL]
    cdef Inside inside
    views[TARGET] = result
    views[SCALE], views[SHIFT] = _fetch(block, buffers, SCALE), _fetch(block, buffers, SHIFT)
    if pipeline.reader is None:
        views[SOURCE] = _fetch(block, buffers, SOURCE)
    elif pipeline.reader.lend(block, &inside) and pipeline.converter.convert_inside(
        block, views, &inside, stream
    ):
        return
    else:
        views[SOURCE] = dense_view(block, buffers.start[SOURCE], pipeline.read_item)
        pipeline.reader.read(block, views[SOURCE], False)
    pipeline.converter.convert(block, views, stream)


cdef inline void _produce(Piece piece, Block* block, Buffers* buffers) noexcept nogil:
    """Take a block through a pipeline that writes by strides."""
    cdef View target = array_view(block, TARGET, block.call.data[TARGET]), result = target
    cdef bint staged = block.grid.staged[TARGET], stream = block.call.stream and not staged
    cdef bint fills = piece.pipeline.reader is not None and piece.pipeline.reader.fills_late
    if staged:
        result = dense_view(block, buffers.start[TARGET], block.grid.item[TARGET])
    block.upcoming = NULL
    if piece.pipeline.combiner is not None:
        piece.pipeline.combiner.combine(
            block, result, buffers.start[SOURCE], piece.buffer_bytes, stream
        )
    elif piece.pipeline.converter is not None:
        _convert(piece.pipeline, block, buffers, result, stream and not fills)
    elif piece.pipeline.reader is not None:
        piece.pipeline.reader.read(block, result, stream and not fills)
    else:
        _copy(block, target)
    if fills:
        piece.pipeline.reader.fill(block, result)
    if staged:  # Its source is in the cache, so this copy can prefetch the next block's instead.
        move_block(
            block, block.grid.movers[TARGET], target, result, block.grid.item[TARGET], False,
            Hints(
                block.call.stream, block.upcoming - result.data if block.upcoming else 0,
                distance_to_next(block, TARGET),
            ),
        )


cdef inline void _deliver(Piece piece, Block* block, Buffers* buffers) noexcept nogil:
    """Take a block through a pipeline that has a writer."""
    cdef View values
    if piece.pipeline.converter is None:
        values = _fetch(block, buffers, SOURCE)
    else:
        values = dense_view(block, buffers.start[TARGET], piece.pipeline.written_item)
        _convert(piece.pipeline, block, buffers, values, False)
    piece.pipeline.writer.write(block, values)


cdef inline void _run_blocks(Piece piece, Block* block, Span span, char* scratch) noexcept nogil:
    cdef bint claims = block.parts > 1 and _claims(piece)
    cdef Buffers buffers
    cdef idx _number
    cdef int track
    for track in range(FILL):
        buffers.start[track], buffers.held_offset[track] = scratch + piece.buffer_at[track], 0
        buffers.held_variant[track] = UNPLANNED
    block.grid, block.scratch = &piece.grid, scratch + piece.stage_at
    block.claimed[0] = -1
    seek_block(block, span.begin)
    for _number in range(span.begin, span.end):
        enter_block(block)
        if claims and not piece.pipeline.access.claim(block):
            continue
        if piece.pipeline.writer is None:
            _produce(piece, block, &buffers)
        else:
            _deliver(piece, block, &buffers)


cdef inline bint _claims(Piece piece) noexcept nogil:
    return piece.pipeline.access is not None and piece.pipeline.access.claims


cdef void _work(void* context, idx part, idx parts, char* scratch) noexcept nogil:
    cdef const Job* job = <const Job*>context
    cdef idx k, blocks, turn, dealt = 0
    cdef Span span
    cdef Block block
    block.call, block.part, block.parts = job.call, part, parts
    for k in range(job.count):
        blocks = (<Piece>job.pieces[k]).grid.blocks
        span = Span(0, blocks)
        if parts > 1 and not _claims(<Piece>job.pieces[k]):
            # A piece of few blocks starts with the part after the last one that got any.
            turn = (part + parts - dealt % parts) % parts if blocks < 8 * parts else part
            span = share(blocks, turn, parts)
            dealt += blocks
        if span.begin < span.end:
            _run_blocks(<Piece>job.pieces[k], &block, span, scratch)


cdef int run_pieces(void** pieces, idx count, Call* call) except -1:
    """Run fitted pieces, whose targets do not overlap, in one launch."""
    cdef Job job = Job(pieces, count, call)
    cdef Demand demand = Demand(0, 0, 0, False)
    cdef idx traffic = 0, k
    cdef Piece piece
    for k in range(count):
        piece = <Piece>pieces[k]
        traffic, demand.traffic = traffic + piece.traffic, demand.traffic + piece.effort
        demand.scratch = max(demand.scratch, piece.scratch)
        demand.units += piece.grid.blocks
        if piece.pipeline.access is not None:
            piece.pipeline.access.prepare(&piece.grid, call, &demand)
    call.stream = traffic > stream_bytes and not call.in_place
    call.prefetch = traffic > prefetch_bytes
    try:
        if count == 1 and piece.pipeline.access is not None:
            piece.pipeline.access.precede(&piece.grid, call)
        return 0 if call.failed else launch_or(_work, &job, demand, call.reserve)
    finally:
        if call.partials:
            give_back(call.partials)
            call.partials = NULL
