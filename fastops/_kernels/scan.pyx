"""Single passes over a contiguous array, shared between threads: check indices, or clear."""

cimport numpy as cnp

from fastops._kernels.mover cimport clear_bytes
from fastops._kernels.table cimport DESCENDS, NEGATIVE, OUTSIDE, leaves, stream_bytes
from fastops._kernels.vector cimport idx, size_of
from fastops._runtime.team cimport Demand, Span, launch, share

cnp.import_array()

# Threads only ever set the findings, so they need no lock.
ctypedef struct Survey:
    const char* indices
    int kind
    idx count
    idx length
    bint negative
    bint outside
    bint descends

ctypedef struct Bytes:
    char* start
    idx size


cdef void _survey(void* context, idx part, idx parts, char* scratch) noexcept nogil:
    cdef Survey* job = <Survey*>context
    cdef Span span = share(job.count, part, parts)
    cdef idx first = max(span.begin - 1, 0)
    cdef int found = leaves.survey(
        job.indices + first * size_of(job.kind), job.kind, span.end - first, job.length
    )
    if found & NEGATIVE:
        job.negative = True
    if found & OUTSIDE:
        job.outside = True
    if found & DESCENDS:
        job.descends = True


def survey(cnp.ndarray indices, int index_kind, idx length):
    """Tell whether all indices lie in [-length, length), and what else `scatter` should know."""
    cdef Survey job = Survey(
        cnp.PyArray_BYTES(indices), index_kind, cnp.PyArray_SIZE(indices), length, 0, 0, 0
    )
    if job.count:
        launch(_survey, &job, Demand(cnp.PyArray_NBYTES(indices), 0, job.count, False))
    return (
        not job.outside, NEGATIVE * job.negative + OUTSIDE * job.outside + DESCENDS * job.descends
    )


cdef void _clear(void* context, idx part, idx parts, char* scratch) noexcept nogil:
    cdef const Bytes* job = <const Bytes*>context
    cdef Span span = share(job.size, part, parts)
    if span.begin < span.end:
        clear_bytes(job.start + span.begin, span.end - span.begin, job.size > stream_bytes)


def clear(cnp.ndarray array):
    """Zero a contiguous array."""
    cdef Bytes job = Bytes(cnp.PyArray_BYTES(array), cnp.PyArray_NBYTES(array))
    launch(_clear, &job, Demand(job.size, 0, job.size, False))
