from fastops._engine.blocks cimport OFFSETS, Call
from fastops._engine.convert cimport Stored
from fastops._runtime.sizes cimport idx
from fastops._simd.table cimport Bags
from fastops._simd.vector cimport read_index

cdef enum:
    RUN = 256  # rows that are reduced in order, one after another
    CHUNK = 1024  # rows that are listed at a time
    MOST_AHEAD = 64  # rows by which the leaf prefetches
    STRIP_BYTES = 2048  # of a row's results that are worked on at a time
    STAGED_STRIP_BYTES = 256  # the same, if RUN such rows must fit in scratch

# How the rows of the SOURCE become the terms of a reduction.
ctypedef struct Terms:
    void* indices  # an Indices, or NULL if the rows are taken as they come
    Stored source
    int scalar_type  # of the accumulator
    int leaf_type  # in which the leaf reads the terms
    int parts  # of a number: 2 if it is complex
    idx weight_stride  # from one index's weights to the next's; 0 if there are none
    bint staged  # the rows must be copied to scratch and converted
    bint counts_nan  # a sum that ignores NaN: each term is followed by 1, or is NaN and gives 0, 0
    bint skips_nan  # a max or min that ignores NaN
    bint labelled  # the positions of extremes are wanted, so the rows are always listed

# Some neighbouring bags, in scratch.
ctypedef struct Listing:
    idx most  # rows, and bags
    idx count  # of bags
    idx first  # the position of the first bag's first index
    bint has_rows  # False while `rows` is not filled in, since they just follow one another
    bint has_gaps  # some indices were dropped, so `positions` says which are left
    idx* ends  # of each bag, among the rows
    idx* rows  # their numbers in the table
    idx* positions
    char* weights
    char* stage

# Contiguous columns of the table, and where they are in the other arrays.
ctypedef struct Strip:
    idx items
    char* results
    const char* table
    const char* weights
    char* places
    idx saved

cdef char* lay_out_listing(
    const Terms* terms, Listing* listing, char* scratch, idx rows, idx bags, idx strip_items
) noexcept nogil
cdef idx list_short_bags(
    Listing* listing, const Call* call, idx bag, idx most, idx begin
) noexcept nogil
cdef void list_rows(const Terms* terms, Listing* listing, Call* call, idx first) noexcept nogil
cdef Bags listed_bags(const Terms* terms, Listing* listing, Call* call, Strip strip) noexcept nogil
cdef const char* unit_weight(int scalar_type) noexcept nogil
cdef void finish_without_nan(
    const Terms* terms, char* results, const char* pairs, idx items, bint divides,
    const char* empty, char* places,
) noexcept nogil


cdef inline idx bag_end(const Call* call, idx bag) noexcept nogil:
    """Where bag `bag` ends, or for -1 the first begins. Without offsets, all have one size.

    The offsets were checked, but they are the caller's, and may change meanwhile.
    """
    if not call.offset_count:
        return (bag + 1) * call.longest_bag
    cdef idx end = read_index(call.data[OFFSETS] + (bag + 1) * sizeof(idx), sizeof(idx))
    return min(max(end, 0), call.index_count)
