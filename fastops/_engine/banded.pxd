from fastops._engine.blocks cimport Block, Grid, View
from fastops._engine.border cimport Box
from fastops._engine.convert cimport Stored
from fastops._engine.passes cimport Band, Pass, Rows
from fastops._engine.stages cimport Reader
from fastops._engine.strided cimport BlockMover
from fastops._runtime.sizes cimport ceil_div, idx
from fastops._simd.pooling cimport Taps

# A windowed axis. The coordinate of the result along window k is track EXTRA + k.
ctypedef struct Window:
    idx length
    idx before
    idx positions
    idx kernel
    idx step
    idx dilation
    idx source_stride
    idx flat_stride  # among the flat positions
    idx first_origin  # where the band of the result's first element begins
    idx advance  # and how far it moves for each further one
    int axis  # of the band
    bint may_scan
    int pass_count
    const Pass* passes

ctypedef struct BandAxis:
    int loop  # of the grid, or -1
    int window  # or -1
    idx source_stride


cdef class BandReader(Reader):
    cdef int count
    cdef list storage
    cdef Window* windows
    cdef int ndim
    cdef BandAxis* axes
    cdef Stored source
    cdef int scalar_type  # in which values are combined
    cdef int kind
    cdef bint paired  # loop 0 and axis 0 run over the two parts of a complex number
    cdef bint has_twins  # each buffer has a second, for counts or positions
    cdef double kernel_items
    cdef BlockMover mover
    cdef idx buffers_at  # in scratch
    cdef idx buffer_bytes

    cdef int _list_axes(self, const Grid* grid) except -1
    cdef double _band_items(self, const idx* extent) noexcept
    cdef double _cost(self, const Grid* grid) noexcept
    cdef void _size_blocks(self, Grid* grid) noexcept
    cdef void describe(self, const idx* start, const idx* extent, Box* box) noexcept nogil
    cdef void densify(self, Box* box, Band* band) noexcept nogil
    cdef char* buffer(self, const Block* block, int number) noexcept nogil
    cdef char* spare(self, const Block* block, const char* used, const char* also) noexcept nogil
    cdef void widen_terms(self, const Block* block, Band* band) noexcept nogil
    cdef char* tabulate(
        self, const Block* block, const Band* band, const idx* first, int scalar_type, int mode
    ) noexcept nogil
    cdef bint list_last_pass(
        self, const Block* block, Rows* rows, const Band* band, int number, bint scans,
        const idx* target_strides,
    ) noexcept nogil
    cdef bint reduce(self, const Block* block, Band* band, Taps* taps, View* result) noexcept nogil
    cdef void deliver(self, Block* block, View result, char* values, bint stream) noexcept nogil


cdef inline idx count_inside(const Window* window, idx position) noexcept nogil:
    """Count the elements of a window that are not padding."""
    cdef idx first = position * window.step - window.before
    if first >= 0 and first + (window.kernel - 1) * window.dilation < window.length:
        return window.kernel
    return max(
        min(ceil_div(window.length - first, window.dilation), window.kernel)
        - max(ceil_div(-first, window.dilation), 0),
        0,
    )
