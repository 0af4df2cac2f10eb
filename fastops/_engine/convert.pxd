cimport cython

from fastops._engine.blocks cimport Block, View
from fastops._engine.stages cimport Inside
from fastops._runtime.sizes cimport idx
from fastops._simd.table cimport Affine, Loop

# A scalar type as an array holds it.
ctypedef struct Stored:
    int scalar_type
    bint swapped


@cython.final
cdef class Converter:
    cdef Stored source
    cdef Stored target
    cdef int compute_type
    cdef int rounding
    cdef bint scales
    cdef int leaf_reads  # the type in which the scaling leaf takes its input
    cdef int leaf_writes  # and in which it leaves its result
    cdef bint one_pass  # a single leaf does the whole conversion

    cdef idx scratch_for(self, idx items) noexcept nogil
    cdef void convert_row(
        self, char* dst, const char* src, idx items, Affine factors, char* scratch, bint stream
    ) noexcept nogil
    cdef void _stream_row(
        self, char* dst, const char* src, idx items, Affine factors, char* scratch
    ) noexcept nogil
    cdef Affine factors(self, idx scale_stride, idx shift_stride) noexcept nogil
    cdef void _scale_by_pattern(
        self, const View* views, idx items, idx pattern, Affine* factors
    ) noexcept nogil
    cdef void convert(self, const Block* block, const View* views, bint stream) noexcept nogil
    cdef bint reads_rows(self, idx stride, idx items) noexcept nogil
    cdef bint convert_inside(
        self, Block* block, View* views, const Inside* inside, bint stream
    ) noexcept nogil
    cdef idx scratch_for_terms(self) noexcept nogil
    cdef void add_terms(
        self, char* sums, const char* src, const char* scale, const Loop* loops,
        const idx* scale_strides, int ndim, char* scratch,
    ) noexcept nogil


cdef const char* load_items(
    char* buffer, char* spare, const char* src, Stored stored, int scalar_type, idx items,
    int rounding,
) noexcept nogil
cdef void store_items(
    char* dst, char* spare, const char* src, int scalar_type, Stored stored, idx items,
    int rounding, bint stream,
) noexcept nogil
cdef Stored as_stored(number) except *
