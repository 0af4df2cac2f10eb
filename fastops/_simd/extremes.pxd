"""The reductions, and the vector primitives of max and min; extremes.h documents each."""

from fastops._simd.vector cimport vec

cdef extern from "extremes.h" nogil:
    ctypedef struct mask "fo_mask":
        pass

    mask greater "fo_greater"(vec a, vec b, int scalar_type)
    mask either_nan "fo_either_nan"(vec a, vec b, int scalar_type)
    mask beats "fo_beats"(vec challenger, vec holder, int scalar_type, bint least, bint ignore_nan)
    vec choose "fo_choose"(mask where, vec a, vec b, int size)
    bint anywhere "fo_anywhere"(mask where)
    vec extreme_number "fo_extreme_number"(vec challenger, vec holder, int scalar_type, bint least)
    vec extreme "fo_extreme"(
        vec challenger, vec holder, int scalar_type, bint least, bint ignore_nan
    )


cdef enum:  # as `REDUCTIONS` in _plan/reductions.py numbers them
    SUM
    MEAN
    MAX
    MIN
