# Goes from bags to their positions: the bag that each position is in, and its weight.

from fastops._engine.blocks cimport Call
from fastops._engine.listing cimport bag_end
from fastops._runtime.sizes cimport idx
from fastops._simd.vector cimport f32, f64

cdef enum:
    SPLAT = 16  # bag numbers that are stored at a time, so that most bags take no loop

ctypedef fused Weight:
    f32
    f64


cdef inline idx bag_holding(const Call* call, idx position, idx bags) noexcept nogil:
    cdef idx low = 0, high = bags - 1, middle
    while low < high:
        middle = (low + high) // 2
        if bag_end(call, middle) <= position:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline idx number_bags(
    int* numbers, const Call* call, idx bag, idx bags, idx first, idx count
) noexcept nogil:
    """Give `count` positions from `first` on their bags, counted from `bag`; return the last.

    SPLAT more `numbers` are overwritten.
    """
    cdef idx at = 0, end, k
    cdef int number = 0
    while True:
        end = count if bag + number == bags - 1 else min(bag_end(call, bag + number) - first, count)
        while True:
            for k in range(SPLAT):
                numbers[at + k] = number
            at += SPLAT
            if at >= end:
                break
        if end == count:
            return bag + number
        at, number = max(end, 0), number + 1


cdef inline void weigh_rows(
    Weight* dst, const Weight* rows, const Weight* weights, idx count, idx items
) noexcept nogil:
    cdef Weight weight
    cdef idx i, k
    if items == 1:
        for i in range(count):
            dst[i] = rows[i] * weights[i]
        return
    for i in range(count):
        weight = weights[i]
        for k in range(items):
            dst[i * items + k] = rows[i * items + k] * weight
