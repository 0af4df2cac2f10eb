"""Describes a call as a string of words, so that two calls with the same words can share a plan.

An array gives its dtype, shape, strides and flags, and where it lies in relation to the target if
the two are close. An option gives its exact type and value, so 1, 1.0 and True differ, as do 0.0
and -0.0. A free signature leaves out two things: the lengths of the contiguous arrays that are
`free`, saying only which of them are 1, and the value of a `scalar`, saying only its type. An
`unsized` list gives only the dtypes and ranks that occur in it. Nothing here runs Python code.
"""

import numpy as np

cimport numpy as cnp
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from libc.string cimport memcpy

from fastops._engine.blocks cimport TARGET
from fastops._engine.inlayout cimport InLayout

cnp.import_array()

cdef extern from "Python.h":
    const char* PyUnicode_AsUTF8AndSize(object text, idx* size) except NULL
    bint PyUnicode_IS_ASCII(object text)

cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyArray_DatetimeDTypeMetaData:
        cnp.PyArray_DatetimeMetaData meta
    void* PyDataType_METADATA(cnp.dtype dtype)
    void* PyDataType_C_METADATA(cnp.dtype dtype)

cdef enum:  # the low byte of a value's first word
    NONE
    BOOL
    INT
    FLOAT
    COMPLEX
    TEXT
    TUPLE
    LIST
    DICT
    OBJECT
    VALUES
    NUMBER
    FREE_SCALAR
    ARRAY
    FREE_ARRAY
    UNSIZED_ARRAY
    BLOCKED
    NEIGHBOUR

cdef enum:
    MOST_ENTRIES = 256  # of an option; a longer one is no valid width or shape
    MOST_DEPTH = 3
    MOST_VALUE_BYTES = 2048
    FLAGS = (
        cnp.NPY_ARRAY_C_CONTIGUOUS | cnp.NPY_ARRAY_F_CONTIGUOUS | cnp.NPY_ARRAY_WRITEABLE
    )

# Two of these scalars that have one dtype, and are equal but not zero, have the same bits.
cdef frozenset scalar_types = frozenset(
    [int, float, *[np.dtype(code).type for code in np.typecodes["AllInteger"] + "efdMm"]]
)


cpdef bint is_real_or_time(value) except -1:
    return type(value) is int or type(value) is float or type(value) in scalar_types


cdef inline bint _is_number(value) noexcept:
    return type(value) is int or type(value) is bool or type(value) is complex


cdef int _enlarge(Signature* signature, idx more) except -1:
    cdef idx capacity = 2 * (signature.length + more)
    cdef uint64_t* words = <uint64_t*>PyMem_Malloc(capacity * sizeof(uint64_t))
    if not words:
        raise MemoryError("no memory to describe the call")
    memcpy(words, signature.words, signature.length * sizeof(uint64_t))
    if signature.words != signature.nearby_words:
        PyMem_Free(signature.words)
    signature.words, signature.capacity = words, capacity
    return 0


cdef inline uint64_t* _append(Signature* signature, idx count) except NULL:
    """Return room for `count` more words."""
    if signature.length + count > signature.capacity:
        _enlarge(signature, count)
    signature.length += count
    return signature.words + signature.length - count


cdef inline int _put(Signature* signature, uint64_t word) except -1:
    _append(signature, 1)[0] = word
    return 0


cdef inline int _put_bytes(Signature* signature, int tag, const void* data, idx size) except -1:
    cdef uint64_t* words = _append(signature, 2 + size // 8)
    words[0], words[1 + size // 8] = tag | size << 8, 0
    memcpy(words + 1, data, size)
    return 0


cdef inline uint64_t _address(Signature* signature, value) except 0:
    if signature.keep:
        (<list>signature.keep).append(value)
    return <size_t><void*>value


cdef inline bint _is_time(int type_number) noexcept:
    return type_number == cnp.NPY_DATETIME or type_number == cnp.NPY_TIMEDELTA


cdef inline uint64_t _dtype_word(Signature* signature, cnp.dtype dtype) except 0:
    """Equal dtypes are often different objects, so describe the plain ones by value."""
    cdef int number = dtype.type_num
    cdef uint64_t detail = dtype.itemsize
    cdef cnp.PyArray_DatetimeMetaData unit
    if (
        not 0 <= number <= cnp.NPY_FLOAT16 or number == cnp.NPY_OBJECT or number == cnp.NPY_VOID
        or PyDataType_METADATA(dtype) or cnp.PyDataType_HASFIELDS(dtype)
    ):
        return _address(signature, dtype)
    if _is_time(number):
        unit = (<PyArray_DatetimeDTypeMetaData*>PyDataType_C_METADATA(dtype)).meta
        detail = <uint64_t>unit.base | <uint64_t>unit.num << 8
    return 1 | number << 1 | dtype.byteorder << 8 | detail << 16  # It is odd, and no address is.


cdef inline int _put_array(Signature* signature, cnp.ndarray array, bint free) except -1:
    cdef int ndim = cnp.PyArray_NDIM(array), flags = cnp.PyArray_FLAGS(array) & FLAGS, axis
    cdef const cnp.npy_intp* shape = cnp.PyArray_DIMS(array)
    cdef bint contiguous = flags & cnp.NPY_ARRAY_C_CONTIGUOUS
    cdef uint64_t ones = 0, dtype = _dtype_word(signature, <cnp.dtype>cnp.PyArray_DESCR(array))
    cdef uint64_t* words
    if free and contiguous:
        for axis in range(ndim):
            ones |= <uint64_t>(shape[axis] == 1) << axis
            free &= shape[axis] > 0
        if free:
            words = _append(signature, 3)
            words[0], words[1], words[2] = FREE_ARRAY | ndim << 8 | flags << 16, dtype, ones
            signature.free_lengths = True
            return 0
    words = _append(signature, 2 + (ndim if contiguous else 2 * ndim))
    words[0], words[1] = ARRAY | ndim << 8 | flags << 16, dtype
    for axis in range(ndim):
        words[2 + axis] = shape[axis]
        if not contiguous:
            words[2 + ndim + axis] = cnp.PyArray_STRIDE(array, axis)
    return 0


cdef int _put_values(Signature* signature, cnp.ndarray array) except -1:
    """Describe a small array that is an option, such as widths, by its contents."""
    if (
        cnp.PyArray_NBYTES(array) > MOST_VALUE_BYTES or cnp.PyArray_SIZE(array) > MOST_ENTRIES
        or not (cnp.PyArray_ISNUMBER(array) or _is_time(cnp.PyArray_TYPE(array)))
    ):
        return UNCACHEABLE
    array = cnp.PyArray_GETCONTIGUOUS(array)
    _put_array(signature, array, False)
    _put_bytes(signature, VALUES, cnp.PyArray_DATA(array), cnp.PyArray_NBYTES(array))
    return DESCRIBED


cdef int _put_option(Signature* signature, value, int depth) except -1:
    cdef uint64_t* words
    cdef double parts[2]
    cdef const char* text
    cdef int overflow
    cdef idx size
    if type(value) is int:
        words = _append(signature, 2)
        words[0], words[1] = INT, PyLong_AsLongLongAndOverflow(value, &overflow)
        return UNCACHEABLE if overflow else DESCRIBED
    if value is None:
        _put(signature, NONE)
    elif type(value) is str and PyUnicode_IS_ASCII(value):
        text = PyUnicode_AsUTF8AndSize(value, &size)
        _put_bytes(signature, TEXT, text, size)
    elif isinstance(value, tuple) or type(value) is list or type(value) is dict:
        if not depth or len(value) > MOST_ENTRIES:
            return UNCACHEABLE
        if type(value) is dict:
            _put(signature, DICT)
            value = tuple((<dict>value).items())
        elif type(value) is list:
            _put(signature, LIST)
            value = tuple(<list>value)
        _put(signature, TUPLE | len(<tuple>value) << 8)
        for entry in <tuple>value:
            if _put_option(signature, entry, depth - 1) == UNCACHEABLE:
                return UNCACHEABLE
    elif type(value) is bool:
        _put(signature, BOOL | (value is True) << 8)
    elif type(value) is float:
        parts[0] = value
        _put_bytes(signature, FLOAT, parts, sizeof(double))
    elif type(value) is complex:
        parts[0], parts[1] = value.real, value.imag
        _put_bytes(signature, COMPLEX, parts, sizeof(parts))
    elif cnp.PyArray_DescrCheck(value):
        words = _append(signature, 2)
        words[0], words[1] = OBJECT, _dtype_word(signature, value)
    elif type(value) is type:
        words = _append(signature, 2)
        words[0], words[1] = OBJECT, _address(signature, value)
    elif cnp.PyArray_CheckExact(value):
        return _put_values(signature, value)
    elif isinstance(value, cnp.generic):
        _put(signature, VALUES)
        return _put_values(signature, cnp.PyArray_FROM_O(value))
    else:
        return UNCACHEABLE
    return DESCRIBED


cdef inline int _put_scalar_type(Signature* signature, value) except -1:
    if type(value) is int or type(value) is float:
        return _put(signature, FREE_SCALAR | (INT if type(value) is int else FLOAT) << 8)
    _put(signature, FREE_SCALAR)
    return _put(signature, _dtype_word(signature, cnp.PyArray_DescrFromScalar(value)))


cdef inline int _put_operand(Signature* signature, idx operand, value, bint free) except -1:
    cdef void* array = <void*>value
    cdef int outcome = DESCRIBED
    if not cnp.PyArray_CheckExact(value):
        if not isinstance(value, InLayout) or (<InLayout>value)._data is None:
            return NEEDS_INTAKE
        _put(signature, BLOCKED)
        outcome = _put_option(signature, (<InLayout>value)._tag, 1)
        outcome = max(outcome, _put_option(signature, (<InLayout>value)._shape, 1))
        array, free = <void*>(<InLayout>value)._data, False
    _put_array(signature, <cnp.ndarray>array, free)
    signature.arrays[operand] = array
    signature.data[operand] = cnp.PyArray_BYTES(<cnp.ndarray>array)
    return outcome


cdef inline int _put_unsized(Signature* signature, idx operand, value, idx since) except -1:
    """Describe an array's dtype and rank, unless the words from `since` on have them already."""
    cdef uint64_t kind = UNSIZED_ARRAY
    cdef void* array = <void*>value
    cdef idx at
    if not cnp.PyArray_CheckExact(value):
        if not isinstance(value, InLayout) or (<InLayout>value)._data is None:
            return NEEDS_INTAKE
        kind, array = BLOCKED, <void*>(<InLayout>value)._data
    signature.arrays[operand] = array
    signature.data[operand] = cnp.PyArray_BYTES(<cnp.ndarray>array)
    kind |= cnp.PyArray_NDIM(<cnp.ndarray>array) << 8
    cdef uint64_t dtype = _dtype_word(signature, <cnp.dtype>cnp.PyArray_DESCR(<cnp.ndarray>array))
    for at in range(since, signature.length, 2):
        if signature.words[at] == kind and signature.words[at + 1] == dtype:
            return DESCRIBED
    _put(signature, kind)
    return _put(signature, dtype)


cdef inline bint _is_plain_target(value) noexcept:
    """Tell whether an array is writable, and each of its axes steps over all the later ones."""
    if not cnp.PyArray_CheckExact(value):
        return False
    cdef idx span = cnp.PyArray_ITEMSIZE(<cnp.ndarray>value), length, step
    cdef int axis
    for axis in range(cnp.PyArray_NDIM(<cnp.ndarray>value) - 1, -1, -1):
        length = cnp.PyArray_DIM(<cnp.ndarray>value, axis)
        step = abs(cnp.PyArray_STRIDE(<cnp.ndarray>value, axis))
        if length > 1 and step < span:
            return False
        span += max(length - 1, 0) * step
    return cnp.PyArray_ISWRITEABLE(<cnp.ndarray>value)


cdef int _put_list(Signature* signature, arrays, bint unsized) except -1:
    if type(arrays) is not list and type(arrays) is not tuple:
        return NEEDS_INTAKE
    cdef tuple listed = <tuple>arrays if type(arrays) is tuple else tuple(<list>arrays)
    cdef idx count = EXTRA + len(listed), operand
    cdef int outcome = DESCRIBED
    cdef void** entries = items_of(listed)
    cdef void** room
    Py_INCREF(listed)
    signature.listed = <void*>listed
    if count > NEARBY_OPERANDS:
        room = <void**>PyMem_Malloc(2 * count * sizeof(void*))
        if not room:
            raise MemoryError(f"no memory to list {len(listed)} arrays")
        memcpy(room, signature.arrays, EXTRA * sizeof(void*))
        memcpy(room + count, signature.data, EXTRA * sizeof(void*))
        signature.arrays, signature.data = room, <char**>room + count
    _put(signature, LIST)
    cdef idx since = signature.length
    for operand in range(EXTRA, count):
        if unsized:
            outcome = _put_unsized(signature, operand, <object>entries[operand - EXTRA], since)
        else:
            outcome = max(
                outcome, _put_operand(signature, operand, <object>entries[operand - EXTRA], False)
            )
        if outcome == NEEDS_INTAKE:
            break
    signature.words[since - 1] |= (signature.length - since) << 8
    signature.operands = count
    return outcome


cdef inline (char*, char*) _bounds(cnp.ndarray array) noexcept:
    cdef char* low = cnp.PyArray_BYTES(array)
    cdef char* high = low + cnp.PyArray_ITEMSIZE(array)
    cdef idx reach
    cdef int axis
    for axis in range(cnp.PyArray_NDIM(array)):
        reach = (cnp.PyArray_DIM(array, axis) - 1) * cnp.PyArray_STRIDE(array, axis)
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low, high


cdef int _put_neighbours(Signature* signature) except -1:
    """Whether an input overlaps the target depends on the distance between them, if it is small."""
    cdef (char*, char*) target = _bounds(<cnp.ndarray>signature.arrays[TARGET]), other
    cdef idx operand
    for operand in range(TARGET + 1, signature.operands):
        if signature.arrays[operand]:
            other = _bounds(<cnp.ndarray>signature.arrays[operand])
            if target[0] < other[1] and other[0] < target[1]:
                _put(signature, NEIGHBOUR | operand << 8)
                _put(signature, signature.data[operand] - signature.data[TARGET])
                signature.in_place = True
    return 0


cdef int describe(
    Signature* signature, const Parameter* parameters, void** arguments, int count, bint free
) except -1:
    """Describe a call and collect its operands; return the outcome.

    The address of the parameters tells the operators apart.
    """
    cdef int outcome = DESCRIBED, own, k
    cdef const Parameter* parameter
    cdef void* value
    if signature.listed:
        release(signature)
    signature.words[0], signature.words[1], signature.length = <size_t>parameters, 0, 2
    signature.free_lengths, signature.free_scalar, signature.in_place = False, NULL, False
    signature.data, signature.operands = <char**>signature.arrays + NEARBY_OPERANDS, EXTRA
    for k in range(EXTRA):
        signature.arrays[k], signature.data[k] = NULL, <char*>(signature.numbers + k)
    for k in range(count):
        value, parameter = arguments[k], parameters + k
        if value == <void*>None and not parameter.many:  # Most options are.
            signature.words[1] |= <uint64_t>1 << k
            continue
        if parameter.many:
            own = _put_list(signature, <object>value, parameter.unsized)
        elif parameter.unsized and _is_plain_target(<object>value):
            own = _put_unsized(signature, parameter.operand, <object>value, signature.length)
        elif parameter.number and type(<object>value) is float:
            signature.numbers[parameter.operand] = <object>value
            own = _put(signature, NUMBER)
        elif free and parameter.scalar and is_real_or_time(<object>value) and <object>value:
            signature.free_scalar = value
            own = _put_scalar_type(signature, <object>value)
        elif parameter.operand < 0 or (
            not cnp.PyArray_CheckExact(<object>value)
            and (parameter.literal or (parameter.number and _is_number(<object>value)))
        ):
            own = _put_option(signature, <object>value, MOST_DEPTH)
        else:
            own = _put_operand(
                signature, parameter.operand, <object>value, free and parameter.free
            )
        if own == NEEDS_INTAKE:
            return NEEDS_INTAKE
        outcome = max(outcome, own)
    if signature.arrays[TARGET]:
        _put_neighbours(signature)
        if signature.in_place and signature.free_lengths:
            return describe(signature, parameters, arguments, count, False)
    return outcome


cdef void release(Signature* signature) noexcept:
    """Free what a signature holds; it can then describe another call."""
    if signature.words != signature.nearby_words:
        PyMem_Free(signature.words)
    if signature.arrays != signature.nearby_operands:
        PyMem_Free(signature.arrays)
    Py_XDECREF(<PyObject*>signature.listed)
    signature.words, signature.capacity = signature.nearby_words, NEARBY_WORDS
    signature.arrays, signature.listed = signature.nearby_operands, NULL
