"""The fields of a BlockedArray, where compiled code can read and set them quickly."""

cimport numpy as cnp

cnp.import_array()


cdef class InLayout:
    def _hold(self, cnp.ndarray data not None, layout, str tag not None, tuple shape not None):
        if self._data is not None:  # A call on another thread may be using it.
            raise TypeError("a BlockedArray cannot be changed")
        self._data, self._layout, self._tag, self._shape = data, layout, tag, shape
