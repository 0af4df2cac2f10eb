"""Shims over the processor, the operating system and OpenMP.

Cimport these in the runtime's .pyx files only: on Windows they bring in windows.h.
"""

from libc.stdint cimport uint64_t

ctypedef void (*Routine)() noexcept nogil

cdef extern from "system.h" nogil:
    enum:
        OPENMP "FO_OPENMP"  # its version, or 0 in a module that is compiled without it
        SANITIZED "FO_SANITIZED"

    # Stores that bypass the cache become visible to other threads only after a fence.
    void fence "fo_fence"()

    # How this thread rounds, whether it flushes tiny floats to zero, and what traps.
    const uint64_t STANDARD_MODE "FO_STANDARD_MODE"
    uint64_t float_mode "fo_float_mode"()
    void set_float_mode "fo_set_float_mode"(uint64_t mode)

    # Atomic operations. The last two return the value that was there before.
    bint try_lock "fo_try_lock"(long* flag)
    void unlock "fo_unlock"(long* flag)
    long count_up "fo_count_up"(long* counter)
    void* exchange "fo_exchange"(void** place, void* value)

    ctypedef struct Mutex "fo_mutex":
        pass
    void init_mutex "fo_init_mutex"(Mutex* mutex)
    void lock_mutex "fo_lock_mutex"(Mutex* mutex)
    void unlock_mutex "fo_unlock_mutex"(Mutex* mutex)

    void* map_pages "fo_map"(size_t size)  # NULL if there are none
    void unmap_pages "fo_unmap"(void* p, size_t size)
    void trim_heap "fo_trim_heap"()  # Return what malloc holds idle, where it would not by itself.
    void offer_pages "fo_offer"(void* p, size_t size)  # The system may take them until written.
    void advise_huge_pages "fo_advise_huge_pages"(void* p, size_t size, bint wanted)

    double now "fo_now"()  # in seconds, on a clock that never goes back

    ctypedef struct Thread "fo_thread":
        pass
    bint start_thread "fo_start_thread"(Thread* thread, Routine run)
    void join_thread "fo_join_thread"(Thread* thread)
    void yield_core "fo_yield"()
    int this_core "fo_this_core"()  # -1 where that cannot be told
    # Move the calling thread to another core, if it may use so many and its system calls are not
    # filtered. Its affinity stays as it was.
    void leave_core "fo_leave_core"(int core, int cores_needed)
    # How often the calling thread has had to give up its core since it last asked.
    long preemptions "fo_preemptions"()
    # Finds out by starting that many, and ending them. 0 bytes means the default stack.
    bint can_start_threads "fo_can_start_threads"(int count, size_t stack_bytes)
    # `threads_ended` counts the threads that called `watch_thread` and have since ended.
    void watch_thread "fo_watch_thread"()
    long threads_ended "fo_threads_ended"()

    # Unlike os.register_at_fork, this also sees the forks of C code. A routine may be NULL.
    void on_fork "fo_on_fork"(Routine before, Routine in_parent, Routine in_child)
    # Whether this process is a forked child: 1, 0, or -1 where that cannot be told.
    int was_forked "fo_was_forked"()

    # The cores that the process had before OpenMP bound any thread to one (OMP_PROC_BIND).
    int processors "fo_processors"()
    bint threads_are_bound "fo_threads_are_bound"()
    # A pool is the idle OpenMP workers of one thread. `end_pool` ends the calling thread's, if
    # the library needs that before a fork and can do it, which libgomp can from GCC 9 on.
    bint pool_survives_fork "fo_pool_survives_fork"()
    bint can_end_pool "fo_can_end_pool"()
    void end_pool "fo_end_pool"()

# Python's own locks. Any thread may release one, so a held lock serves as a signal to wait for.
cdef extern from "pythread.h" nogil:
    ctypedef void* Signal "PyThread_type_lock"
    Signal PyThread_allocate_lock()
    int PyThread_acquire_lock_timed(Signal signal, long long microseconds, int interruptible)
    void send "PyThread_release_lock"(Signal signal)
    unsigned long this_thread "PyThread_get_thread_ident"()


cdef inline bint receive(Signal signal, double seconds) noexcept nogil:
    """Take the signal if it is sent within `seconds`."""
    return PyThread_acquire_lock_timed(signal, <long long>(seconds * 1e6), 0)


cdef inline Signal new_signal() noexcept nogil:
    """Make a signal that has not been sent, or return NULL."""
    cdef Signal signal = PyThread_allocate_lock()
    if signal:
        receive(signal, 0)
    return signal
