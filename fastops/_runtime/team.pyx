"""The one parallel loop, through which every kernel runs."""

from cython.parallel cimport prange, threadid
from libc.stdlib cimport free, malloc

from fastops._runtime.governor cimport Governor
from fastops._runtime.sizes cimport LINE, ceil_div, round_up
from fastops._runtime.system cimport (
    OPENMP, fence, now, preemptions, release_team, swap_team_mark, try_lock, unlock,
)

cdef extern from "pythread.h":
    unsigned long PyThread_get_thread_ident() nogil

cdef enum:
    KEEP_GIL_BYTES = 16384  # under half a microsecond of work: not worth a hand-over
    DYNAMIC_BYTES = 64 << 20  # beyond the caches, so it no longer matters which core gets a part
    PARTS_PER_THREAD = 8

# About five microseconds of work. Starting and joining a warm team takes one to three.
cdef idx parallel_bytes = 1 << 20
cdef double BYTES_PER_SECOND = 200e9  # about the most that one core reads and writes
cdef double SAMPLE_SECONDS = 0.0002  # between counts of preemptions, which take a system call
cdef double STALE_SECONDS = 1  # older ones say nothing of now
cdef double last_sample = 0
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


ctypedef struct Team:
    Work work
    void* call
    idx parts
    char* scratch
    idx stride
    bint sampling  # ask the workers how often they were preempted
    double* own_time  # of the calling thread: its seconds of work, and its number of parts


cdef long _take_part(const Team* team, idx part, int thread) noexcept nogil:
    """Do one part; return how often this worker was preempted since it was last asked."""
    cdef double start = 0 if thread else now()
    if only_part < 0 or part == only_part:
        team.work(team.call, part, team.parts, team.scratch + thread * team.stride)
    fence()
    if not thread:
        team.own_time[0] += now() - start
        team.own_time[1] += 1
    return preemptions() if team.sampling and thread else 0


cdef long _run_team(const Team* team, int threads) noexcept nogil:
    cdef long preempted = 0
    cdef idx part
    if team.parts <= threads:
        for part in prange(team.parts, num_threads=threads, schedule="static", chunksize=1):
            preempted += _take_part(team, part, threadid())
    else:
        for part in prange(team.parts, num_threads=threads, schedule="dynamic"):
            preempted += _take_part(team, part, threadid())
    return preempted


cdef bint _try_team(Governor judge, Team* team, int threads, Demand* demand) noexcept nogil:
    """Run the call in parallel, unless that would be unwise."""
    global teams_run, last_parts, last_sample
    cdef double start = now(), serial
    cdef double own_time[2]
    if not try_lock(&team_lock):
        judge.collide(start)
        return False
    cdef unsigned long caller = PyThread_get_thread_ident()
    if governed and not judge.admit(start, caller, demand.traffic / BYTES_PER_SECOND):
        unlock(&team_lock)
        if caller != judge.owner and swap_team_mark(False):
            release_team()
        return False
    team.parts = threads
    if demand.traffic >= DYNAMIC_BYTES and not demand.costly_parts:
        team.parts *= PARTS_PER_THREAD
    team.parts = min(team.parts, demand.units)
    team.sampling = start - last_sample > SAMPLE_SECONDS
    own_time[0] = own_time[1] = 0
    team.own_time = own_time
    cdef long preempted = _run_team(team, threads)
    swap_team_mark(True)
    serial = max(own_time[0] * team.parts / max(own_time[1], 1), demand.traffic / BYTES_PER_SECOND)
    if start - last_sample > STALE_SECONDS:
        preempted = 0
    judge.record(start, now(), serial, ceil_div(preempted, threads - 1))
    last_sample = start if team.sampling else last_sample
    teams_run, last_parts = teams_run + 1, team.parts
    unlock(&team_lock)
    return True


cdef int launch(Work work, void* call, Demand demand) except -1:
    cdef int threads = 1
    cdef Team team
    cdef Governor judge = governor
    team.work, team.call, team.stride = work, call, round_up(demand.scratch, 2 * LINE)
    if OPENMP and demand.traffic >= parallel_bytes and demand.units > 1:
        threads = thread_cap()
    cdef char* block = <char*>malloc(threads * team.stride + LINE) if team.stride else NULL
    if team.stride and not block:
        raise MemoryError(f"no memory for {threads * team.stride} bytes of scratch")
    team.scratch = <char*>round_up(<idx>block, LINE)
    if threads == 1 and demand.traffic < KEEP_GIL_BYTES:
        work(call, 0, 1, team.scratch)
    else:
        with nogil:
            if threads == 1 or not _try_team(judge, &team, threads, &demand):
                work(call, 0, 1, team.scratch)
    fence()
    free(block)
    return 0
