"""Shares bags out among threads. Full stretches of an outsized bag are done first, by all."""

from fastops._engine.blocks cimport clip_block
from fastops._engine.listing cimport bag_end
from fastops._runtime.sizes cimport ceil_div
from fastops._runtime.team cimport Span, share

cdef enum:
    COLUMN_GRAIN = 32  # items that go to one thread together


cdef idx mark_stretches(Call* call, idx bags) noexcept nogil:
    """Fill in the slots of `call.partials`; return how many full stretches there are."""
    cdef Stretch* stretches = <Stretch*>call.partials
    cdef idx begin = 0, count = 0, end, bag, slot
    for slot in range(count_slots(call)):
        stretches[slot].begin = -1
    for bag in range(bags):
        end = bag_end(call, bag)
        while end - begin >= STRETCH:
            stretches[begin // STRETCH].begin, begin = begin, begin + STRETCH
        begin = end
    for slot in range(count_slots(call)):
        stretches[slot].earlier = count
        count += stretches[slot].begin >= 0
    return count


cdef idx _work_before(const Call* call, idx bag) noexcept nogil:
    """Count one unit for each bag, and one for each row that is not reduced ahead."""
    cdef idx rows = bag_end(call, bag - 1)
    if call.partials:
        rows -= (
            min(rows, (STRETCH - FAN) * (<const Stretch*>call.partials)[rows // STRETCH].earlier)
        )
    return rows + bag


cdef idx _bag_at(const Call* call, idx work, idx bags) noexcept nogil:
    cdef idx low = 0, high = bags, middle
    while low < high:
        middle = (low + high) // 2
        if _work_before(call, middle) < work:
            low = middle + 1
        else:
            high = middle
    return low


cdef bint claim_bags(Block* block) noexcept nogil:
    """Share out the bags by their sizes, or if they are few and wide, the columns."""
    cdef const Grid* grid = block.grid
    cdef idx bags = count_bags(grid), work
    cdef int along_bags = loop_along(grid, OFFSETS), along_row = along_bags == 0
    cdef Span span
    if (
        bags < 4 * block.parts and along_row < grid.ndim
        and grid.count[along_row] >= COLUMN_GRAIN * block.parts
    ):
        span = share(ceil_div(grid.count[along_row], COLUMN_GRAIN), block.part, block.parts)
        return clip_block(block, along_row, COLUMN_GRAIN * span.begin, COLUMN_GRAIN * span.end)
    if bags == 1:
        return block.part == 0
    if block.claimed[0] < 0:
        work = _work_before(block.call, bags)
        span = share(work, block.part, block.parts)
        block.claimed[0] = _bag_at(block.call, span.begin, bags)
        block.claimed[1] = bags if span.end == work else _bag_at(block.call, span.end, bags)
        block.claimed[0] = bags if span.begin == work else block.claimed[0]
    return clip_block(block, along_bags, block.claimed[0], block.claimed[1])
