"""What the engine hands to the leaves of reductions by window, and of argmax."""

from fastops._simd.vector cimport idx

cdef enum:
    MOST_TAPS = 64  # terms that one pass adds in a row; more would cost a float32 sum accuracy

# One pass over rows: each item of the target combines the source's items at a few offsets, in
# their order. A row shorter than a vector is read and written as if it were a whole one.
ctypedef struct Taps:
    int scalar_type
    int kind  # SUM, MAX or MIN; MEAN also divides
    bint ignore_nan
    bint skips_padding  # a negative position gives way to any later one
    bint halves  # the source advances two items for each of the target's
    idx row_bytes  # of the target
    idx to_positions  # from any value to its position, an integer as wide; 0 if there are none
    idx scanned  # the length of a window that is scanned along the first loop; 0 for taps
    double divisor
    int count
    idx offsets[MOST_TAPS]

# Rows that compete, item by item, with the extremes so far. Rows are at least a vector long, or
# have room after them.
ctypedef struct Contest:
    int scalar_type
    bint least
    char* extremes
    char* winners  # the number of each extreme's row, an integer as wide
    idx row_bytes
    idx first  # the number of the first row; 0 begins the contest
    idx rows
    idx row_stride
