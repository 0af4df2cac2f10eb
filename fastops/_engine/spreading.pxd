# Goes from bags to their positions: the bag that each position is in.

from fastops._engine.blocks cimport OFFSETS, Call
from fastops._engine.listing cimport bag_end
from fastops._runtime.sizes cimport idx
from fastops._simd.table cimport leaves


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
    return bag + leaves.number_bags(
        numbers, call.data[OFFSETS] + (bag + 1) * sizeof(idx), bags - bag, first, count
    )
