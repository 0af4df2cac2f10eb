"""Brings the rows of some bags into the form that the reducing leaf takes.

The indices are resolved to rows of the table, and dropped ones are squeezed out. Rows of a type
that the leaf reads stay where they are. Any others are taken to scratch and converted there.
"""

from libc.string cimport memcpy

from fastops._engine.blocks cimport INDICES, OFFSETS
from fastops._engine.convert cimport load_items
from fastops._engine.intake cimport Indices
from fastops._runtime.sizes cimport LINE, round_up
from fastops._simd.table cimport DROP, NEAREST, WRAP, Lookup, leaves, one_table
from fastops._simd.vector cimport F32, F64, U64, f32, f64, i64, size_of

ctypedef fused Real:
    f32
    f64

cdef enum:
    FEW_ROWS = 64  # If they are wide, the leaf is soon back for the next columns of each.
    ONWARD_BYTES = 512

cdef double DOUBLE_ONE = 1
cdef float SINGLE_ONE = 1


cdef const char* unit_weight(int scalar_type) noexcept nogil:
    return <const char*>&DOUBLE_ONE if scalar_type == F64 else <const char*>&SINGLE_ONE


cdef char* lay_out_listing(
    const Terms* terms, Listing* listing, char* scratch, idx rows, idx bags, idx strip_items
) noexcept nogil:
    """Give a listing its buffers, for a call of so many rows and bags; return where they end."""
    cdef idx strip = strip_items * size_of(terms.scalar_type)
    listing.most = CHUNK
    if terms.staged:
        listing.most = min(<idx>CHUNK, RUN * STAGED_STRIP_BYTES // strip)
    rows, bags = min(rows, listing.most), min(bags, listing.most)
    listing.ends = <idx*>scratch
    listing.rows = listing.ends + bags
    listing.positions = listing.rows + rows + MOST_AHEAD
    listing.weights = <char*>(listing.positions + rows * _drops(terms))
    listing.stage = <char*>round_up(<idx>listing.weights + rows * 8 * _drops(terms), LINE)
    # The stage has the rows' new numbers; the rows as stored; as loaded; and with their counts.
    cdef idx row = sizeof(idx) + strip_items * size_of(terms.source.scalar_type) + strip
    return (
        listing.stage + round_up(rows * (row + 2 * strip * terms.counts_nan), LINE) * terms.staged
    )


cdef inline bint _drops(const Terms* terms) noexcept nogil:
    return terms.indices != NULL and (<Indices>terms.indices).mode == DROP


cdef void _squeeze(Listing* listing) noexcept nogil:
    cdef idx* rows = listing.rows
    cdef idx bag, i = 0, kept = 0, row
    for bag in range(listing.count):
        while i < listing.ends[bag]:
            row = rows[kept] = rows[i]
            listing.positions[kept] = i
            kept, i = kept + (row >= 0), i + 1
        listing.ends[bag] = kept
    listing.has_gaps = kept < i


cdef idx list_short_bags(
    Listing* listing, const Call* call, idx bag, idx most, idx begin
) noexcept nogil:
    """Set the ends of as many bags as fit, from `bag` at `begin` to a long one; return how many."""
    cdef idx room = min(listing.most, call.index_count - begin), count = 0, previous = 0, end, step
    most = min(most, listing.most)
    if call.offset_count and call.longest_bag <= RUN:  # Search for the last, and list all at once.
        step = CHUNK  # The search has no branch to mispredict.
        while step:
            end = min(count + step, most)
            count += (end - count) & -<idx>(bag_end(call, bag + end - 1) - begin <= room)
            step //= 2
        if count and RUN >= <size_t>leaves.longest_step(
            listing.ends, call.data[OFFSETS] + (bag + 1) * sizeof(idx), count, begin
        ) and listing.ends[count - 1] <= room:
            listing.count = count
            return count
        count = 0
    while count < most:
        end = max(bag_end(call, bag + count) - begin, previous)
        if end - previous > RUN or end > room:
            break
        listing.ends[count], previous, count = end, end, count + 1
    listing.count = count
    return count


cdef void list_rows(const Terms* terms, Listing* listing, Call* call, idx first) noexcept nogil:
    """List the rows of the bags whose `count` and `ends` are set, from position `first` on."""
    listing.first, listing.has_gaps, listing.has_rows = first, False, terms.indices != NULL
    if not terms.indices:
        return
    cdef idx count = listing.ends[listing.count - 1], i
    cdef const char* indices = call.data[INDICES]
    indices += first * size_of((<Indices>terms.indices).scalar_type)
    (<Indices>terms.indices).resolve(call, listing.rows, indices, count)
    if _drops(terms):
        _squeeze(listing)
        count = listing.ends[listing.count - 1]
    for i in range(count, count + call.rows_ahead):
        listing.rows[i] = listing.rows[count - 1] if count else 0


cdef inline void _pair_with_counts(
    Real* pairs, const Real* terms, idx rows, idx items, int parts, const char* weights, idx stride
) noexcept nogil:
    cdef Real weight
    cdef idx row, k
    cdef bint counts
    for row in range(rows):
        weight = (<const Real*>(weights + row * stride))[0]
        for k in range(items):
            counts = terms[k] == terms[k] and terms[k ^ (parts - 1)] == terms[k ^ (parts - 1)]
            pairs[2 * k], pairs[2 * k + 1] = terms[k] * weight if counts else 0, counts
        terms, pairs = terms + items, pairs + 2 * items


cdef void _stage(const Terms* terms, Listing* listing, Call* call, Bags* bags) noexcept nogil:
    cdef idx rows = listing.ends[listing.count - 1], items = bags.items, i
    cdef idx stored_row = items * size_of(terms.source.scalar_type)
    cdef idx* numbers = <idx*>listing.stage
    cdef char* loaded = <char*>(numbers + rows)
    cdef char* paired = loaded + rows * items * size_of(terms.scalar_type)
    cdef char* stored = paired + 2 * (paired - loaded) * terms.counts_nan
    cdef Lookup lookup = one_table(
        listing.rows, sizeof(idx), rows, call.axis_length, call.axis_stride, stored_row
    )
    lookup.ahead = call.rows_ahead
    leaves.take(stored, bags.table, &lookup)
    bags.table = load_items(
        loaded, stored, stored, terms.source, terms.scalar_type, rows * items,
        WRAP if terms.scalar_type <= U64 else NEAREST,
    )
    if terms.counts_nan:
        if terms.scalar_type == F32:
            _pair_with_counts(
                <f32*>paired, <const f32*>bags.table, rows, items, terms.parts, bags.weights,
                bags.weight_stride,
            )
        else:
            _pair_with_counts(
                <f64*>paired, <const f64*>bags.table, rows, items, terms.parts, bags.weights,
                bags.weight_stride,
            )
        bags.table, bags.items = paired, 2 * items
        bags.weights, bags.weight_stride = unit_weight(terms.scalar_type), 0
    for i in range(rows):
        numbers[i] = i
    bags.rows, bags.ahead = numbers, 0
    bags.row_stride = bags.items * size_of(terms.scalar_type)


cdef Bags listed_bags(const Terms* terms, Listing* listing, Call* call, Strip strip) noexcept nogil:
    """Describe one strip of the listed bags to the leaf, all but the reduction and its result."""
    cdef idx rows = listing.ends[listing.count - 1], size = size_of(terms.scalar_type), i
    cdef Bags bags = Bags(
        reduction=0, ignore_nan=terms.skips_nan, scalar_type=terms.leaf_type, items=strip.items,
        table=strip.table, rows=listing.rows, row_stride=call.axis_stride, ahead=call.rows_ahead,
        onward=0, weights=unit_weight(terms.scalar_type), weight_stride=terms.weight_stride,
        upcoming=<const char*>listing.rows, ends=listing.ends, count=listing.count, result_stride=0,
    )
    if strip.items * size == STRIP_BYTES and not terms.staged and (
        bags.ahead != 0 and rows <= FEW_ROWS if terms.indices else rows <= RUN
    ):
        bags.ahead, bags.onward = 0, ONWARD_BYTES
    if terms.indices:
        bags.upcoming = call.data[INDICES] + (listing.first + rows) * size_of(
            (<Indices>terms.indices).scalar_type
        )
    if terms.weight_stride:
        bags.weights = strip.weights + listing.first * terms.weight_stride
        if listing.has_gaps:
            for i in range(rows):
                memcpy(
                    listing.weights + i * size,
                    bags.weights + listing.positions[i] * terms.weight_stride, size,
                )
            bags.weights, bags.weight_stride = listing.weights, size
    if (
        not terms.indices and strip.items == 1 and call.axis_stride == size
        and terms.source.scalar_type >= F32 and terms.weight_stride in (0, size)
        and not (terms.staged or terms.skips_nan or terms.labelled)
    ):
        bags.table, bags.rows = strip.table + listing.first * size, NULL
        return bags
    if not listing.has_rows:
        for i in range(rows):
            listing.rows[i] = listing.first + i
        listing.has_rows = True
    if terms.staged:
        _stage(terms, listing, call, &bags)
    return bags


cdef inline void _finish_without_nan(
    Real* results, const Real* pairs, idx items, const Terms* terms, bint divides,
    const Real* empty, i64* places,
) noexcept nogil:
    cdef bint is_empty
    cdef idx k
    for k in range(items):
        if terms.counts_nan:
            is_empty = pairs[2 * k + 1] == 0
            results[k] = pairs[2 * k] / pairs[2 * k + 1] if divides else pairs[2 * k]
        else:
            is_empty = results[k] != results[k]
        if is_empty:
            results[k] = empty[k % terms.parts] if empty else 0
            if places:
                places[k] = -1


cdef void finish_without_nan(
    const Terms* terms, char* results, const char* pairs, idx items, bint divides,
    const char* empty, char* places,
) noexcept nogil:
    """Finish a bag's results where NaN was ignored: sums from their `pairs`, extremes in place."""
    if terms.scalar_type == F32:
        _finish_without_nan(
            <f32*>results, <const f32*>pairs, items, terms, divides, <const f32*>empty, <i64*>places
        )
    else:
        _finish_without_nan(
            <f64*>results, <const f64*>pairs, items, terms, divides, <const f64*>empty, <i64*>places
        )
