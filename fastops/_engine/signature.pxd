from libc.stdint cimport uint64_t

from fastops._engine.blocks cimport EXTRA
from fastops._runtime.sizes cimport idx

cdef extern from "Python.h":
    void** items_of "(void**)PySequence_Fast_ITEMS"(object tuple_or_list)

cdef enum:
    NEARBY_WORDS = 192  # enough for any usual call, without a malloc
    NEARBY_OPERANDS = EXTRA + 9

cdef enum:  # how far a call could be described
    DESCRIBED
    UNCACHEABLE  # an option is of a type that cannot be compared, so its plan cannot be kept
    NEEDS_INTAKE  # an operand must be taken in first

ctypedef struct Parameter:
    int operand  # which of a call's operands it is, or -1 for an option
    bint number  # a float is an operand too, and no part of the signature
    bint literal  # anything but an array is described as an option is
    bint many  # it is a list of arrays, the operands from EXTRA on
    bint free  # a plan may serve any lengths of it
    bint unsized  # every plan must: it is described without lengths, strides or a count
    bint scalar  # a plan may serve any value of it that is a real number or a time, but not zero

# Everything about a call that its plan may depend on, and its operands.
ctypedef struct Signature:
    uint64_t* words
    idx length
    idx capacity
    bint free_lengths  # the lengths of some arrays are left out
    void* free_scalar  # the argument whose value is left out, or NULL
    bint in_place  # the target's address range meets an input's
    void* keep  # a list for the objects that are described by their address, or NULL
    void* listed  # a tuple that holds the arrays of a list, or NULL
    void** arrays  # NULL for an operand that is no array
    char** data
    idx operands
    double numbers[EXTRA]  # the operands that are floats
    float singles[EXTRA]  # and room for the same as float32
    uint64_t nearby_words[NEARBY_WORDS]
    void* nearby_operands[2 * NEARBY_OPERANDS]

cdef int describe(
    Signature* signature, const Parameter* parameters, void** arguments, int count, bint free
) except -1
cdef void release(Signature* signature) noexcept


cdef inline tuple as_tuple(void** arguments, int count):
    return tuple([<object>argument for argument in arguments[:count]])


cdef inline void start_signature(Signature* signature) noexcept:
    signature.words, signature.capacity = signature.nearby_words, NEARBY_WORDS
    signature.arrays = signature.nearby_operands
    signature.keep = signature.listed = NULL
