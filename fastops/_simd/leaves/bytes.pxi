# The scaled sum of uint8 rows into a uint8 row. The bytes become float32 in registers, and the sum
# is rounded and saturated there. Scales of 1, 1, ... or 1, -1, ... need no floats: the sum is exact
# and moves one way only, so saturating after each term gives the same bytes.
#
# `dst` may be a source, so no piece of a row overlaps its neighbour.

cdef extern from "bytes.h" nogil:
    vec add_bytes "fo_add_bytes"(vec a, vec b, bint subtracts)
    vec round_to_bytes "fo_round_to_bytes"(vec a, vec b, vec c, vec d)

cdef enum:  # what the scales ask for
    WEIGHTED_BYTES
    ADDED_BYTES
    SUBTRACTED_BYTES


cdef inline vec _weighted_bytes(const Sum* terms, idx count, idx at, int size) noexcept nogil:
    """`size` is a whole vector of bytes, or else no more than one vector of floats holds."""
    cdef int items = min(size, WIDTH // 4), i
    cdef vec totals[4]
    cdef vec term
    cdef idx j
    for i in range(4):
        totals[i] = splat(terms.scales, 4)
        if i * items < size:
            term = widen(load(terms.sources[0] + at + i * items, items), U8)
            totals[i] = multiply(term, totals[i], F32)
    for j in range(1, count):
        for i in range(size // items):
            term = widen(load(terms.sources[j] + at + i * items, items), U8)
            totals[i] = add(totals[i], multiply(term, splat(terms.scales + 4 * j, 4), F32), F32)
    return round_to_bytes(totals[0], totals[1], totals[2], totals[3])


cdef inline vec _byte_total(const Sum* terms, idx count, idx at, int size, int form) noexcept nogil:
    if form == WEIGHTED_BYTES:
        return _weighted_bytes(terms, count, at, size)
    cdef vec total = load(terms.sources[0] + at, size)
    cdef idx j
    for j in range(1, count):
        total = add_bytes(total, load(terms.sources[j] + at, size), form == SUBTRACTED_BYTES)
    return total


cdef inline void _sum_byte_row(char* dst, Sum terms, idx count, int form) noexcept nogil:
    cdef idx at = 0, j
    while at + WIDTH <= terms.items:
        for j in range(count if terms.ahead else 0):
            prefetch(terms.sources[terms.ahead + j] + at)
        _put(dst + at, _byte_total(&terms, count, at, WIDTH, form), WIDTH, terms.stream)
        at += WIDTH
    while at + 4 <= terms.items:
        store(dst + at, _byte_total(&terms, count, at, 4, form), 4)
        at += 4
    while at < terms.items:
        store(dst + at, _byte_total(&terms, count, at, 1, form), 1)
        at += 1


cdef inline void _sum_bytes_as(char* dst, const Sum* terms, int form) noexcept nogil:
    if terms.count == 2:  # the usual count, for which the loop over the terms unrolls
        _sum_byte_row(dst, terms[0], 2, form)
    else:
        _sum_byte_row(dst, terms[0], terms.count, form)


cdef void sum_scaled_bytes(char* dst, const Sum* terms) noexcept nogil:
    """The scales are float32, and the sum is whole: it has no `partial`, and is finished."""
    cdef const f32* scales = <const f32*>terms.scales
    cdef bint adds = scales[0] == 1, subtracts = adds
    cdef idx j
    for j in range(1, terms.count):
        adds &= scales[j] == 1
        subtracts &= scales[j] == -1
    if adds:
        _sum_bytes_as(dst, terms, ADDED_BYTES)
    elif subtracts:
        _sum_bytes_as(dst, terms, SUBTRACTED_BYTES)
    else:
        _sum_bytes_as(dst, terms, WEIGHTED_BYTES)
