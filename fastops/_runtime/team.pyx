"""The one parallel loop, through which every kernel runs."""

from cython.parallel cimport prange, threadid
from libc.stdlib cimport free, malloc

from fastops._kernels.vector cimport (
    LINE, OPENMP, fence, now, preemptions, release_team, round_up, try_lock, unlock,
)
from fastops._runtime.governor cimport Governor

cdef extern from "pythread.h":
    unsigned long PyThread_get_thread_ident() nogil

cdef enum:
    KEEP_GIL_BYTES = 16384  # under half a microsecond of work: not worth a hand-over
    DYNAMIC_BYTES = 64 << 20  # beyond the caches, so it no longer matters which core gets a part
    PARTS_PER_THREAD = 8

# Starting and joining a warm team takes about a microsecond: the time to move 200 kB.
cdef idx parallel_bytes = 512 << 10
cdef bint governed = True
cdef object thread_cap = None
cdef Governor governor = Governor()
cdef long team_lock = 0
cdef long teams_run = 0
cdef idx last_parts = 0
cdef idx only_part = -1

openmp_version = OPENMP


def set_thread_cap(function):
    """Name the function that gives the calling thread's cap."""
    global thread_cap
    thread_cap = function


def set_policy(idx min_bytes, bint govern):
    """Set from what size calls run in parallel, and whether contention stops them."""
    global parallel_bytes, governed
    previous = parallel_bytes, governed
    parallel_bytes, governed = min_bytes, govern
    return previous


def statistics():
    """Give the number of parallel calls so far, and into how many parts the last was cut."""
    return teams_run, last_parts


def rehearse(idx part):
    """Make parallel calls do one part only, so that a test can see the split; -1 ends this."""
    global only_part
    only_part = part


def end_workers():
    with nogil:
        release_team()


def reset():
    """Forget the threads of the process that this one was forked from."""
    global governor
    governor = Governor()
    unlock(&team_lock)


cdef double _timed(Work work, void* call, idx part, idx parts, char* scratch) noexcept nogil:
    cdef double start = now()
    if only_part < 0 or part == only_part:
        work(call, part, parts, scratch)
    fence()
    return now() - start


cdef double _run_team(
    Work work, void* call, int threads, idx parts, char* scratch, idx stride
) noexcept nogil:
    """Run all parts, and return the time that they took together."""
    cdef double busy = 0
    cdef idx part
    if parts <= threads:
        for part in prange(parts, num_threads=threads, schedule="static", chunksize=1):
            busy += _timed(work, call, part, parts, scratch + threadid() * stride)
    else:
        for part in prange(parts, num_threads=threads, schedule="dynamic"):
            busy += _timed(work, call, part, parts, scratch + threadid() * stride)
    return busy


cdef int launch(Work work, void* call, Demand demand) except -1:
    global teams_run, last_parts
    cdef int threads = 1
    cdef idx parts, stride = round_up(demand.scratch, LINE)
    cdef double start, busy
    cdef bint holds_team = False
    cdef Governor judge = governor
    if OPENMP and demand.traffic >= parallel_bytes and demand.units > 1:
        threads = thread_cap()
    cdef char* block = <char*>malloc(threads * stride + LINE) if stride else NULL
    if stride and not block:
        raise MemoryError(f"no memory for {threads * stride} bytes of scratch")
    cdef char* scratch = <char*>round_up(<idx>block, LINE)
    if threads == 1 and demand.traffic < KEEP_GIL_BYTES:
        work(call, 0, 1, scratch)
        fence()
        free(block)
        return 0
    with nogil:
        if threads > 1:
            holds_team = try_lock(&team_lock)
            start = now()
        if holds_team and (not governed or judge.admit(start, PyThread_get_thread_ident())):
            parts = threads
            if demand.traffic >= DYNAMIC_BYTES and not demand.costly_parts:
                parts *= PARTS_PER_THREAD
            parts = min(parts, demand.units)
            busy = _run_team(work, call, threads, parts, scratch, stride)
            judge.record(start, now(), busy)
            teams_run += 1
            last_parts = parts
            unlock(&team_lock)
        else:
            if holds_team:
                unlock(&team_lock)
            work(call, 0, 1, scratch)
            fence()
        free(block)
    return 0
