from fastops._runtime.sizes cimport idx
from fastops._simd.vector cimport u32

cdef enum:
    AHEAD = 48  # cells to prefetch, in a table that is larger than the cache

# A sum with its rounding error beside it.
ctypedef struct Exact:
    double total
    double error

# One table, while it is filled.
ctypedef struct Table:
    char* cells  # The one before the first takes what has no group.
    idx cell_bytes
    idx row
    idx columns  # that spill: those of a row, and then its counts
    idx to_counts  # as in a `Tally`
    u32* slots  # for each group that has spilled, its place among those, from 1; or else 0
    idx* owners  # the reverse
    Exact* spills  # a row for each
    idx spilled
    bint is_settled  # the groups have had so many terms that few more will be their extremes

# What a chunk is tallied from, and the memory to prefetch meanwhile.
ctypedef struct Chunk:
    const idx* groups
    idx count
    idx ahead
    const char* next_indices
    idx terms_ahead  # bytes
    const int* numbers  # for rows, as in a `Tally`
    idx row_stride
    const char* weights

# How the tables of a column's partitions become its results.
ctypedef struct Merging:
    idx partitions
    idx table_bytes
    bint has_rows  # whose counts have the type of their terms
    const char* empty
    bint empty_is_zero

cdef void clear_cells(const Table* table, idx groups, int scalar_type, int reduction) noexcept nogil
cdef void tally(
    Table* table, const char* terms, Chunk chunk, int scalar_type, int reduction, bint ignore_nan
) noexcept nogil
cdef void unspill(const Table* table, int scalar_type) noexcept nogil
cdef void merge_cells(
    char* dst, const char* first, const char* counts, const idx* loop, const Merging* job,
    int scalar_type, int reduction,
) noexcept nogil
