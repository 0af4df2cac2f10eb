"""The leaves: the innermost loops, compiled once per instruction set.

Engines walk over blocks of work and reach a leaf through `Leaves`, so only the leaves know
the vector width. Strides and offsets are in bytes.
"""

from fastops._simd.pooling cimport Contest, Taps
from fastops._simd.vector cimport idx

cdef enum:
    MAX_LOOPS = 68  # NumPy allows 64 axes; complex numbers and single bytes each add a loop
    MOST_SHIFTS = 16  # of an `Overlap`
    SPLAT = 32  # bag numbers that are stored at a time, so that most bags take no loop
    TALLY_RUN = 128  # terms that a cell adds before they move to a wider sum

ctypedef struct Loop:
    idx count
    idx src
    idx dst

ctypedef struct Hints:
    bint stream  # write past the cache; the caller has checked the alignment
    idx src_ahead  # distance to the next block's source, to prefetch; 0 for none
    idx dst_ahead  # the same for its target

cdef enum:  # which tile a transposition uses
    LONG_SOURCES  # source rows hold a vector; target rows do too, or are adjacent
    PACKED_SOURCES  # source rows are shorter but adjacent; target rows hold a vector
    ANY_SOURCES
    ANY_TARGETS  # source rows hold a vector

# A transposition: source row r, item c goes to target row c, item r. Rows under 16 bytes are moved
# as 16: ANY_SOURCES reads on past each source row, and ANY_TARGETS writes zeros past each target
# row, in ascending order. The last few, for which there is no room, are `spare`, and go by items.
ctypedef struct Tile:
    idx item
    int form
    int lanes  # 16-byte lanes that a tile takes from each short row
    idx rows
    idx columns
    const idx* src_rows  # where each source row starts
    const idx* dst_rows  # where each target row starts
    idx spare

# A loop over the rows that a relay streams out of scratch, with its stride in each array.
ctypedef struct RelayRows:
    idx count
    idx dst
    idx staged
    idx kept

ctypedef struct Handover:
    idx width  # of each row
    bint resumes  # the rows continue earlier ones, whose last lines were kept
    bint goes_on  # later ones will continue them
    bint stream
    idx dst_ahead  # distance to the next step's target
    # The source to prefetch meanwhile, as runs of one length, and how far that has come.
    size_t source
    const idx* run
    const idx* end
    idx run_bytes
    idx done

# One byte permutation of a shuffle table. A target vector is built by one or more steps.
ctypedef struct Step:
    idx window[2]  # where the source bytes are; the second serves AVX2's upper lane
    idx target  # where to store the vector; -1 if more steps follow

ctypedef struct Program:
    idx count
    const Step* steps
    const char* controls  # for each target vector: a mask of its fill, then one per step

# Rows chosen by int32 or int64 indices, for each of `outer.count` tables.
ctypedef struct Lookup:
    const char* indices
    idx index_size
    idx index_step  # from one table's indices to the next's; 0 if they share them
    idx count
    idx available  # indices that may be read ahead, from the first on
    idx length  # rows in the table; a leaf stops at the first index outside it
    idx table_stride
    idx table_step  # how far the table itself moves for each index
    idx list_stride  # of the other array, which has one row per index
    const idx* positions  # scatter only: each index's row in that array; NULL for 0, 1, ...
    idx row_bytes
    Loop outer
    idx ahead  # prefetch the row this many indices ahead; 0 for none
    idx sweep  # prefetch the next table, this many bytes per index; 0 for none
    idx sweep_from  # where that starts, from the present table,
    idx sweep_step  # and how much further on for each later one
    bint stream

# One thread's rows of a table. Stripes of 2**shift rows are hashed, so that sorted and skewed
# indices spread evenly too, and the thread owns one range of hashes.
ctypedef struct Owner:
    int shift
    unsigned int first
    unsigned int last  # counted from the first

# start + scales[0] * sources[0] + ..., over `items` items.
ctypedef struct Sum:
    int scalar_type
    idx items
    const char** sources
    idx count
    const char* scales  # in the sum's type; NULL for none
    const char* partial  # the sum so far, in the sum's type; NULL to begin at -0.0
    bint unfinished  # store the sum's type, not `scalar_type`
    bint stream
    idx ahead  # prefetch `sources[i + ahead]`; 0 for none

# Bags of rows to reduce. Bag k has the listed rows from `ends[k - 1]`, or 0, to `ends[k]`.
ctypedef struct Bags:
    int reduction  # SUM, MAX or MIN. An empty bag gives zeros.
    bint ignore_nan  # for MAX and MIN
    int scalar_type  # of the rows. Sums of types narrower than four bytes are float32.
    idx items
    const char* table
    const idx* rows  # NULL for single floats that follow one another; those go in several lanes
    idx row_stride
    idx ahead  # prefetch this many rows on, which are listed too; 0 for none
    idx onward  # or else this many bytes on along the same row; 0 for none
    const char* weights  # for float sums: one for each listed row, in the sum's type
    idx weight_stride
    const char* upcoming  # the caller's next indices, to prefetch: one of eight bytes for each row
    const idx* ends
    idx count
    idx result_stride

# Rows to take into the cells of their groups. Up to 32 bytes after each row are read too.
ctypedef struct Tally:
    char* cells
    idx cell_bytes
    const idx* groups
    idx count
    idx ahead  # prefetch the cell this many groups on, which are listed too; 0 for none
    const char* terms
    const int* numbers  # of each group's row among the terms; NULL for 0, 1, ...
    idx row_stride
    idx row_bytes
    idx to_counts  # if not 0, NaN takes no part, and each item is counted this many bytes on
    const char* weights  # for float sums; may be NULL
    const char* next_indices  # to prefetch
    idx terms_ahead  # bytes to prefetch
    idx* full

# Rows that are each a sum of windows' rows: for each tap, several that are shifted ever further.
# Places along a row count bytes of the sums.
ctypedef struct Overlap:
    int scalar_type  # of the terms
    bint resumes  # add to what the rows hold, and not to zeros
    idx width
    const idx* offsets
    idx taps
    idx shifts
    idx shift_stride  # in the windows, for the same place in the sums
    idx begin  # where the first shift's row begins,
    idx lag  # and how much later each next one does
    idx length  # of a row of the windows
    size_t lowest  # the memory that may be read
    size_t highest
    idx reach[2]  # from a row's source to the lowest and the highest byte that its taps span
    idx ahead  # bytes to prefetch; 0 for none

# A loop over rows that are scaled, with its stride in each array.
ctypedef struct Rows:
    idx count
    idx dst
    idx src
    idx scale
    idx shift

# x * scale + shift, each factor either one value or one per item. In float32, the leaf can
# itself read uint8 and write 16-bit floats, or else read int16 and float16.
ctypedef struct Affine:
    int scalar_type
    int reads
    int writes
    const char* scale
    const char* shift
    bint scale_varies
    bint shift_varies
    idx ahead  # bytes of x to prefetch; 0 for none
    idx dst_ahead  # the same for the result
    Rows rows
    idx step  # bytes from one item of x to the next: its size, or for uint8 up to four

cdef enum:  # how a cast treats values that its target cannot hold
    NEAREST  # round to nearest even, and saturate
    ODD  # round to odd, so that a later, coarser rounding is the only one that counts
    WRAP  # keep the low bits of an integer

# Runs three loops over items, which the integer describes: by width to move, by type to add.
ctypedef void (*StridedLeaf)(char*, const char*, idx, const Loop*, const Hints*) noexcept nogil

ctypedef void (*ShuffleLeaf)(
    char*, const char*, const Program*, const Loop*, const char*, const Hints*
) noexcept nogil

ctypedef struct Leaves:
    idx width
    idx window  # bytes that one step of a shuffle can reach; 0 if there are no shuffles
    int picked  # added to a control byte that picks
    StridedLeaf move
    void (*transpose)(char*, const char*, const Tile*, const Loop*, const Hints*) noexcept nogil
    ShuffleLeaf shuffle
    void (*relay)(char*, char*, char*, const RelayRows*, Handover*) noexcept nogil
    void (*zip_rows)(char*, const char*, const idx*, int, idx, idx) noexcept nogil
    void (*cast)(char*, int, const char*, int, idx, int) noexcept nogil
    void (*swap_bytes)(char*, const char*, idx, int) noexcept nogil
    void (*affine)(char*, const char*, idx, const Affine*, bint) noexcept nogil
    void (*sum)(char*, const Sum*) noexcept nogil
    StridedLeaf accumulate
    void (*sum_overlaps)(char*, size_t, const Overlap*, const Loop*) noexcept nogil
    void (*weigh)(char*, const char*, char*, int, idx, const Loop*, const Hints*) noexcept nogil
    void (*repeat)(char*, const char*, int, idx, idx) noexcept nogil
    void (*blend)(
        char*, const char*, char*, int, int, idx, const Loop*, const Hints*
    ) noexcept nogil
    void (*combine_taps)(char*, const char*, const Taps*, const Loop*) noexcept nogil
    void (*cross)(char*, const char*, idx, const char*, idx, int) noexcept nogil
    void (*count_numbers)(char*, char*, idx, bint, int) noexcept nogil
    void (*divide_by_counts)(char*, const char*, idx, int) noexcept nogil
    bint (*any_missing)(const char*, idx, bint, int) noexcept nogil
    bint (*are_positions)(const char*, idx, idx) noexcept nogil
    void (*hold_contest)(const char*, const Contest*) noexcept nogil
    void (*search_rows)(char*, const char*, const Contest*, idx) noexcept nogil
    int (*survey)(const char*, int, idx, idx) noexcept nogil
    bint (*resolve)(idx*, const char*, int, idx, idx, int) noexcept nogil
    idx (*longest_step)(idx*, const char*, idx, idx) noexcept nogil
    idx (*number_bags)(int*, const char*, idx, idx, idx) noexcept nogil
    idx (*select)(idx*, idx*, idx, Owner) noexcept nogil
    idx (*take)(char*, const char*, const Lookup*) noexcept nogil
    void (*look_up_bytes)(char*, const char*, const char*, idx, idx) noexcept nogil
    idx (*put)(char*, const char*, const Lookup*) noexcept nogil
    idx (*scatter)(char*, const char*, int, const Lookup*) noexcept nogil
    idx (*scatter_extreme)(char*, const char*, int, bint, const Lookup*) noexcept nogil
    void (*reduce_bags)(char*, const Bags*) noexcept nogil
    idx (*tally_rows)(const Tally*, int, int) noexcept nogil
    void (*divide_bags)(char*, const Bags*) noexcept nogil
    void (*locate)(char*, const char*, const Bags*, const idx*, idx) noexcept nogil

cdef enum:  # what an index outside its axis means
    RAISE
    WRAP_AROUND
    CLIP
    DROP  # it gets row -1
    GROUPS  # a negative one gets row -1, and one that is too large is bad

cdef enum:  # what a survey of indices may find
    NEGATIVE = 1
    OUTSIDE = 2  # of [-length, length)
    DESCENDS = 4

cdef Leaves leaves
cdef idx stream_bytes  # calls that touch more than this write past the cache
cdef idx prefetch_bytes  # and those that touch more than this prefetch
cdef idx l2_bytes  # as do random reads from more than this


cdef inline Lookup one_table(
    const void* indices, idx index_size, idx count, idx length, idx table_stride, idx row_bytes
) noexcept nogil:
    """Describe rows of one table, for a list without gaps."""
    return Lookup(
        indices=<const char*>indices, index_size=index_size, index_step=0, count=count,
        available=count, length=length, table_stride=table_stride, table_step=0,
        list_stride=row_bytes, positions=NULL, row_bytes=row_bytes, outer=Loop(1, 0, 0), ahead=0,
        sweep=0, sweep_from=0, sweep_step=0, stream=False,
    )


cdef inline bint owns(Owner owner, idx row) noexcept nogil:
    cdef unsigned int hashed = <unsigned int>(row >> owner.shift) * 2654435769U
    return (row >= 0) & (hashed - owner.first <= owner.last)
