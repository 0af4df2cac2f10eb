cimport cython

from fastops._engine.blocks cimport FILL, Grid
from fastops._engine.combine cimport Summer
from fastops._engine.convert cimport Converter
from fastops._engine.stages cimport Access, Reader, Writer
from fastops._runtime.sizes cimport idx


@cython.final
cdef class Pipeline:
    cdef Reader reader  # None reads the SOURCE by its strides
    cdef Converter converter
    cdef Summer combiner
    cdef Writer writer  # None writes the TARGET by its strides
    cdef Access access  # the reader or the writer, if there is one
    cdef bytearray storage
    cdef idx* item  # bytes, for each track
    cdef int* strided  # the tracks of the arrays that it reaches by strides, the target first
    cdef int strided_count
    cdef int tracks
    cdef idx read_item  # bytes of an item before the conversion
    cdef idx written_item  # and after it
    cdef idx widest_item


@cython.final
cdef class Piece:
    cdef Pipeline pipeline
    cdef Grid grid
    cdef idx words  # in the grid's one allocation
    cdef idx* lengths  # for a plan to note which free lengths it was fitted to
    cdef list movers  # keeps the grid's alive
    cdef bint follows_source
    cdef idx buffer_bytes  # of each buffer that holds a block
    cdef idx buffer_at[FILL]  # where in scratch each track is staged
    cdef idx stage_at  # and where the stages' own scratch begins
    cdef idx scratch
    cdef idx traffic
    cdef idx effort
    cdef idx nbytes

    cdef int _allocate(self, Pipeline pipeline, int ndim, int lengths) except -1
    cdef Piece copy(self, int lengths)
    cdef void _simplify(self, int leader) noexcept
    cdef void _choose_staging(self) noexcept
    cdef int _plan_movers(self) except -1
    cdef void _lay_out_scratch(self, idx stage_scratch) noexcept
    cdef int fit(self, bint may_plan, int leader=*) except -1
    cdef Piece _relayed(self)
    cdef Piece planned(self, double launch_items, bint is_new)
