"""Result memory: aligned, and recycled when large, through a NumPy memory handler (NEP 49).

A header in front of each block records its size. Large blocks are mapped straight from the
system, so that dropping one from the cache really returns it. The cache keeps the few most
recently freed, oldest first.

An idle block is offered to the system (MADV_FREE), which takes it if memory runs short. That
can cost a quarter of the call that fills the block, so a block that a loop keeps reusing is
left to a janitor thread, which offers it once it stays idle, and then ends.

Scratch has a cache of its own, of one block and without a lock, since small calls use it too.
"""

from time import sleep

import numpy

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport Py_INCREF, PyObject, PyTypeObject
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memmove, memset, strcpy

from fastops._runtime.sizes cimport LINE, idx, round_up
from fastops._runtime.system cimport (
    SANITIZED, Mutex, Signal, advise_huge_pages, exchange, init_mutex, lock_mutex, map_pages,
    new_signal, now, offer_pages, on_fork, receive, send, trim_heap, unlock_mutex, unmap_pages,
)

cnp.import_array()

cdef extern from "Python.h":
    int PyTraceMalloc_Track(unsigned int domain, size_t address, size_t size)

cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyDataMemAllocator:
        void* ctx
        void* (*malloc)(void*, size_t) noexcept nogil
        void* (*calloc)(void*, size_t, size_t) noexcept nogil
        void* (*realloc)(void*, void*, size_t) noexcept nogil
        void (*free)(void*, void*, size_t) noexcept nogil

    ctypedef struct PyDataMem_Handler:
        char name[127]
        unsigned char version
        PyDataMemAllocator allocator

    ctypedef struct PyArrayObject_fields:
        PyObject* mem_handler

    object PyDataMem_GetHandler()
    void* PyDataMem_DefaultHandler
    PyTypeObject PyArray_Type
    object PyArray_NewFromDescr(
        PyTypeObject* subtype, cnp.dtype descr, int nd, cnp.npy_intp* dims, void* strides,
        void* data, int flags, void* owner,
    )

cdef extern from "pythread.h" nogil:
    unsigned long PYTHREAD_INVALID_THREAD_ID
    unsigned long PyThread_start_new_thread(void (*function)(void*) noexcept nogil, void* argument)

cdef double HOT_SECONDS = 1  # a block that is reused within this time is in a loop
cdef double IDLE_SECONDS = 0.1  # after which the janitor offers it

cdef enum:
    HOT_REUSES = 2
    ALIGNED_BYTES = 2048  # below this, NumPy's own allocator saves more than alignment gains
    MAPPED_BYTES = 128 << 10  # where glibc, too, starts to map
    HUGE_BYTES = 4 << 20  # where NumPy, too, asks for huge pages; smaller blocks are not offered
    HUGE_PAGE = 2 << 20
    PAGE = 64 << 10  # a multiple of every usual page size
    SLOTS = 8
    MAX_MISSES = 32  # a block that this many large results in a row passed over is dropped
    MAX_IDLE_SECONDS = 10
    MAX_SCRATCH = 64 << 20  # the most that is kept: an L2 cache's worth for each of 64 threads
    POISON = 0xA5

ctypedef struct Header:
    void* base
    size_t mapped  # 0 for a block from malloc
    size_t capacity
    size_t size
    size_t reuses  # in a row, each within HOT_SECONDS
    char* next  # in a list of blocks to discard

ctypedef struct Idle:
    char* data
    double since
    size_t turn
    bint waiting  # for the janitor

cdef double MOST_BYTES = 2.0**53  # A float counts exactly up to here. NumPy refuses the rest.
cdef unsigned int trace_domain = numpy.lib.tracemalloc_domain
cdef size_t limit = 0
cdef bint huge_pages = True
cdef bint poisoning = False
cdef void* idle_scratch = NULL
cdef Signal alarm = new_signal()  # wakes the janitor

cdef Mutex mutex  # guards the variables below
cdef Idle cache[SLOTS]
cdef int cached = 0
cdef size_t cached_bytes = 0
cdef char* dropped = NULL  # blocks that have left the cache, for `_unlock` to discard
cdef size_t turn = 0
cdef bint janitor_running = False
cdef double last_hot = 0  # when a block was last left to the janitor
init_mutex(&mutex)


cdef inline Header* _header(void* data) noexcept nogil:
    return <Header*>data - 1


cdef void _discard(void* data) noexcept nogil:
    if not data:
        return
    cdef Header header = _header(data)[0]
    if header.mapped:
        unmap_pages(header.base, header.mapped)
    else:
        free(header.base)


cdef void _lock() noexcept nogil:
    lock_mutex(&mutex)


cdef void _unlock() noexcept nogil:
    """Unlock, and only then unmap what was dropped, which can take milliseconds."""
    global dropped
    cdef char* data = dropped
    cdef char* following
    dropped = NULL
    unlock_mutex(&mutex)
    while data:
        following = _header(data).next
        _discard(data)
        data = following


cdef char* _remove(int slot) noexcept nogil:
    global cached, cached_bytes
    cdef char* data = cache[slot].data
    cached -= 1
    cached_bytes -= _header(data).capacity
    memmove(cache + slot, cache + slot + 1, (cached - slot) * sizeof(Idle))
    return data


cdef void _trim(size_t most_bytes, int most_blocks, double time) noexcept nogil:
    global dropped
    while cached and (
        cached_bytes > most_bytes
        or cached > most_blocks
        or turn - cache[0].turn > <size_t>MAX_MISSES
        or time - cache[0].since > MAX_IDLE_SECONDS
    ):
        _header(cache[0].data).next = dropped
        dropped = _remove(0)


cdef char* _recycle(size_t size) noexcept nogil:
    """Take the most recently freed block that wastes a quarter or less."""
    global turn
    cdef char* data = NULL
    cdef double time = now()
    cdef size_t reuses, most = round_up(size + size // 4, PAGE)
    cdef int slot
    _lock()
    turn += 1
    for slot in range(cached - 1, -1, -1):
        if size <= _header(cache[slot].data).capacity <= most:
            reuses = _header(cache[slot].data).reuses + 1
            reuses = reuses if time - cache[slot].since < HOT_SECONDS else 0
            data = _remove(slot)
            _header(data).reuses = reuses
            break
    _trim(limit, SLOTS, time)
    _unlock()
    return data


cdef void _choose_pages(char* data, const Header* header) noexcept nogil:
    """Allow huge pages only where the data fills them: one byte makes a whole page resident."""
    cdef size_t filled = header.size - header.size % HUGE_PAGE if header.size >= HUGE_BYTES else 0
    cdef char* base = <char*>header.base
    if not filled:
        advise_huge_pages(base, header.mapped, False)
        return
    advise_huge_pages(base, data - base, False)
    advise_huge_pages(data + filled, base + header.mapped - (data + filled), False)
    if huge_pages:
        advise_huge_pages(data, filled, True)


cdef char* _fresh(size_t size, bint mapped) noexcept nogil:
    cdef Header header = Header(NULL, 0, size, size, 0, NULL)
    cdef idx alignment = LINE
    if mapped:
        alignment = HUGE_PAGE if size >= HUGE_BYTES else PAGE
        header.capacity = round_up(size, PAGE)
        header.mapped = header.capacity + alignment
        header.base = map_pages(header.mapped)
    else:
        header.base = malloc(size + sizeof(Header) + LINE)
    if not header.base:
        return NULL
    cdef char* data = <char*>round_up(<idx>header.base + sizeof(Header), alignment)
    if mapped:
        _choose_pages(data, &header)
    _header(data)[0] = header
    return data


cdef char* _obtain(size_t size, bint mapped) noexcept nogil:
    """Get a fresh block, at the cost of the idle ones if need be."""
    if size >> 62:
        return NULL
    cdef char* data = _fresh(size, mapped)
    if not data:
        _empty_cache()
        data = _fresh(size, mapped)
    return data


cdef char* borrow(size_t size) noexcept nogil:
    cdef char* data = <char*>exchange(&idle_scratch, NULL)
    if data and _header(data).capacity >= size:
        return data
    _discard(data)
    return _obtain(size, False)


cdef void give_back(char* data) noexcept nogil:
    # A sanitizer can tell an overrun only in a block of the very size that was asked for.
    if not SANITIZED and _header(data).capacity <= min(limit, <size_t>MAX_SCRATCH):
        data = <char*>exchange(&idle_scratch, data)
    _discard(data)


cdef void* _allocate(void* context, size_t size) noexcept nogil:
    cdef char* data = _recycle(size) if size >= MAPPED_BYTES else NULL
    if not data:
        data = _obtain(size, size >= MAPPED_BYTES)
    if data:
        _header(data).size = size
    return data


cdef void* _allocate_zeros(void* context, size_t count, size_t size) noexcept nogil:
    cdef void* data = _allocate(context, count * size)
    return memset(data, 0, count * size) if data else NULL


cdef void* _reallocate(void* context, void* old, size_t size) noexcept nogil:
    cdef void* data = _allocate(context, size)
    if data and old:
        memcpy(data, old, min(size, _header(old).size))
        _release(context, old, 0)
    return data


cdef void _release(void* context, void* data, size_t unreliable_size) noexcept nogil:
    global cached, cached_bytes, janitor_running, last_hot
    if not data:
        return
    cdef size_t capacity = _header(data).capacity
    if not _header(data).mapped or capacity > limit:
        _discard(data)
        return
    cdef bint hot = capacity >= HUGE_BYTES and _header(data).reuses >= HOT_REUSES
    if capacity >= HUGE_BYTES and not hot:
        offer_pages(data, capacity)
    cdef double time = now()
    _lock()
    _trim(limit, SLOTS - 1, time)
    cache[cached] = Idle(<char*>data, time, turn, hot)
    cached += 1
    cached_bytes += capacity
    _trim(limit, SLOTS, time)
    cdef bint hiring = hot and not janitor_running
    if hot:
        last_hot, janitor_running = time, True
    _unlock()
    if hiring and PyThread_start_new_thread(_janitor, NULL) == PYTHREAD_INVALID_THREAD_ID:
        _offer_idle(0)


cdef bint _offer_idle(double seconds) noexcept nogil:
    """Offer the blocks that have waited this long; tell whether the janitor is still needed."""
    global janitor_running
    cdef int slot
    _lock()  # held throughout: offering a block that had been taken would lose its new contents
    cdef double before = now() - seconds
    for slot in range(cached):
        if cache[slot].waiting and cache[slot].since <= before:
            offer_pages(cache[slot].data, _header(cache[slot].data).capacity)
            cache[slot].waiting = False
    cdef bint needed = last_hot > before
    janitor_running = needed
    _unlock()
    return needed


cdef void _janitor(void* unused) noexcept nogil:
    while _offer_idle(0 if receive(alarm, IDLE_SECONDS) else IDLE_SECONDS):
        pass


cdef void _empty_cache() noexcept nogil:
    _lock()
    _trim(0, 0, 0)
    _unlock()
    _discard(exchange(&idle_scratch, NULL))


cdef void _in_child() noexcept nogil:
    global janitor_running
    janitor_running = False
    init_mutex(&mutex)
    _empty_cache()


on_fork(_lock, _unlock, _in_child)  # so that no fork copies the cache in the middle of a change

cdef PyDataMem_Handler handler
strcpy(handler.name, "fastops")
handler.version = 1
handler.allocator = PyDataMemAllocator(NULL, _allocate, _allocate_zeros, _reallocate, _release)
cdef object capsule = PyCapsule_New(&handler, "mem_handler", NULL)


cdef cnp.ndarray allocate(int ndim, const cnp.npy_intp* lengths, cnp.dtype dtype, bint fortran):
    """Hand NumPy a block of ours to own, which is far quicker than switching its handler."""
    cdef double size = dtype.itemsize  # as a float, which cannot overflow
    cdef void* data = NULL
    cdef cnp.ndarray result
    cdef int axis, flags = fortran
    for axis in range(ndim):
        size *= lengths[axis]
    if ALIGNED_BYTES <= size < MOST_BYTES:
        current = PyDataMem_GetHandler()
        if <void*>current == PyDataMem_DefaultHandler:  # A handler that the user has set stays.
            data = _allocate(NULL, <size_t>size)
            if not data:
                raise MemoryError(f"no memory for a result of {size:.0f} bytes")
            flags = cnp.NPY_ARRAY_WRITEABLE | (cnp.NPY_ARRAY_F_CONTIGUOUS if fortran else 0)
    try:
        Py_INCREF(dtype)
        result = PyArray_NewFromDescr(
            &PyArray_Type, dtype, ndim, <cnp.npy_intp*>lengths, NULL, data, flags, NULL
        )
    except BaseException:
        _release(NULL, data, 0)
        raise
    if data:
        Py_INCREF(capsule)
        (<PyArrayObject_fields*>result).mem_handler = <PyObject*>capsule
        cnp.PyArray_ENABLEFLAGS(result, cnp.NPY_ARRAY_OWNDATA)
        PyTraceMalloc_Track(trace_domain, <size_t>data, <size_t>size)
    if poisoning:
        memset(cnp.PyArray_DATA(result), POISON, cnp.PyArray_NBYTES(result))
    return result


def empty(tuple shape, cnp.dtype dtype, bint fortran=False):
    """Make an uninitialised array, unless its size overflows."""
    cdef cnp.npy_intp lengths[64]
    cdef int axis, ndim = len(shape)
    if ndim > 64:
        raise ValueError(f"the result would have {ndim} axes, but NumPy allows 64 at most")
    for axis in range(ndim):
        try:
            lengths[axis] = shape[axis]
        except OverflowError:
            raise ValueError(f"the result's shape {shape} is too large for an array") from None
    return allocate(ndim, lengths, dtype, fortran)


def set_limit(size_t nbytes):
    global limit
    _lock()
    limit = nbytes
    _trim(limit, SLOTS, now())
    _unlock()
    _discard(exchange(&idle_scratch, NULL))
    if not nbytes:
        trim_heap()


def use_huge_pages(bint on):
    global huge_pages
    huge_pages = on


def usage():
    """Give the cache's number of blocks, their bytes, and its limit."""
    return cached, cached_bytes, limit


def poison(bint on):
    """Fill every new result with junk, so that tests notice an element left unwritten."""
    global poisoning
    poisoning = on


def dismiss_janitor():
    """Have the janitor finish now, so that a fork finds no thread of ours."""
    cdef bint running
    _lock()
    running = janitor_running
    if running:
        receive(alarm, 0)  # A signal must not be sent twice.
        send(alarm)
    _unlock()
    cdef double deadline = now() + IDLE_SECONDS
    while running and now() < deadline:
        sleep(0.0002)
        running = janitor_running
