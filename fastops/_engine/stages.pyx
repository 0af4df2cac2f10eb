"""What the pipeline asks of readers, writers and checks.

A stage object describes what to do and is shared by all calls of its plan, on any thread. It may
change itself only in `fit`, and only if `may_plan` is set.
"""


cdef class Access:
    """A way to reach an array other than by strides."""

    cdef int fit(self, Grid* grid, Fitting* fitting) except -1:
        """Choose the grid's blocks, `cut` it, and fill in the second half of `fitting`."""
        raise NotImplementedError

    cdef void prepare(self, const Grid* grid, Call* call, Demand* demand) noexcept:
        """Adjust the demand to what is known only now that the call's checks have run."""

    cdef int precede(self, const Grid* grid, Call* call) except -1:
        """Do work that several blocks need, into `call.partials`, which is later given back."""
        return 0

    cdef bint claim(self, Block* block) noexcept nogil:
        """Clip a block to this thread's share of it; tell whether there is any."""
        return True

    def __repr__(self):
        return type(self).__name__


cdef class Reader(Access):
    cdef void read(self, Block* block, View result, bint stream) noexcept nogil:
        """Write every item of a block to `result`, past the cache if `stream` allows."""

    cdef bint lend(self, Block* block, Inside* inside) noexcept nogil:
        """Tell whether a block is one strided box of the source, amid fills that come late.

        The convert stage can then read it where it lies.
        """
        return False

    cdef void fill(self, Block* block, View result) noexcept nogil:
        """Overwrite the items that came from no source with the FILL operand's."""


cdef class Writer(Access):
    cdef void write(self, Block* block, View values) noexcept nogil:
        """Put a block of values into the target."""


cdef class Check:
    """A test of an operand's values, which runs before anything is written."""

    cdef bint passes(self, Call* call) except -1:
        raise NotImplementedError

    def __repr__(self):
        return type(self).__name__
