# The leaf that takes narrow rows into the cells of their groups.
#
# A cell is whole pieces. The item after its row counts the terms, so each row is read with
# whatever follows it, and that is then replaced by a one and zeros.

from libc.math cimport INFINITY

from fastops._simd.table cimport TALLY_RUN, Tally


cdef inline void _take_into(
    char* piece, vec term, int size, int scalar_type, int reduction
) noexcept nogil:
    if reduction == SUM:
        term = add(load(piece, size), term, scalar_type)
    else:
        term = extreme(term, load(piece, size), scalar_type, reduction == MIN, False)
    store(piece, term, size)


cdef inline idx _tally_cells(
    Tally job, int size, bint has_one_piece, int scalar_type, int reduction
) noexcept nogil:
    cdef int item = size_of(scalar_type)
    cdef idx last = 0 if has_one_piece else job.row_bytes // size * size, due = 0, i, at
    cdef vec ones = _constant(1, scalar_type) if scalar_type >= F32 else _splat_integer(1, 8)
    cdef vec kept = _between(0, job.row_bytes - last, size), weight = ones, term
    cdef vec one = keep(ones, _between(job.row_bytes - last, job.row_bytes - last + item, size))
    cdef vec nothing = _constant(
        0 if reduction == SUM else -INFINITY if reduction == MAX else INFINITY, scalar_type
    )
    cdef mask missing
    cdef const char* row
    cdef char* cell
    for i in range(job.count):
        if job.ahead:
            cell = job.cells + job.groups[i + job.ahead] * job.cell_bytes
            _prefetch_row(cell, size if has_one_piece else job.cell_bytes)
        prefetch(job.next_indices + i * 8)
        cell = job.cells + job.groups[i] * job.cell_bytes
        row = job.terms + (job.numbers[i] if job.numbers else i) * job.row_stride
        if reduction == SUM and scalar_type >= F32 and job.weights:
            weight = splat(job.weights + i * item, item)
        at = 0
        while True:
            prefetch(row + at + job.terms_ahead)
            term = load(row + at, size)
            if reduction == SUM and scalar_type >= F32:
                term = multiply(term, weight, scalar_type)
            if at == last:
                term = add(keep(term, kept), one, U64)
            if not has_one_piece and scalar_type >= F32 and job.to_counts:
                missing = either_nan(term, term, scalar_type)
                term = choose(missing, nothing, term, item)
                _take_into(
                    cell + at + job.to_counts, choose(missing, nothing, ones, item), size,
                    scalar_type, reduction,
                )
            _take_into(cell + at, term, size, scalar_type, reduction)
            if at == last:
                break
            at += size
        if reduction == SUM and scalar_type >= F32:
            cell += job.row_bytes
            if ((<f32*>cell)[0] if item == 4 else (<f64*>cell)[0]) == TALLY_RUN:
                job.full[due], due = job.groups[i], due + 1
    return due


cdef inline idx _tally_as(const Tally* job, int scalar_type, int reduction) noexcept nogil:
    cdef int piece = min(WIDTH, 32)
    if job.cell_bytes == 16:
        return _tally_cells(job[0], 16, True, scalar_type, reduction)
    if job.cell_bytes == piece:
        return _tally_cells(job[0], piece, True, scalar_type, reduction)
    return _tally_cells(job[0], piece, False, scalar_type, reduction)


cdef inline idx _tally_floats(const Tally* job, int scalar_type, int reduction) noexcept nogil:
    if reduction == SUM:
        return _tally_as(job, scalar_type, SUM)
    if reduction == MAX:
        return _tally_as(job, scalar_type, MAX)
    return _tally_as(job, scalar_type, MIN)


cdef idx tally_rows(const Tally* job, int scalar_type, int reduction) noexcept nogil:
    """Return how many float sums have reached TALLY_RUN terms; `job.full` lists their groups."""
    if scalar_type == F32:
        return _tally_floats(job, F32, reduction)
    if scalar_type == F64:
        return _tally_floats(job, F64, reduction)
    return _tally_as(job, U64, SUM)
