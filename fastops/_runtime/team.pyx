"""The one parallel loop, through which every kernel runs.

A parallel call is cut into parts, and has a seat, with scratch of its own, for each thread. One
call at a time has the team; the others, and those that the governor turns down, run serially.

OpenMP keeps a pool of idle workers for each thread that has led a team. A fork copies libgomp's
record of the pool but not the workers, and the child then waits for them for ever. So only two
threads ever lead:

- The main thread leads its own calls, and so shares its pool with torch, provided that the pool
  cannot have come through a fork and can be ended before the next.
- The deputy, a thread of ours, leads for every other caller. It is started on demand, so its pool
  is always of this process, and it ends when it is idle. The caller keeps the first seat, and all
  seats draw their parts from one counter, so the work goes on while the deputy wakes.

While the governor has paused the team, as it does between the calls of a threaded BLAS, the caller
works with the deputy alone. That pair spins nowhere and has no barrier, so it can share the cores.
A second governor pauses it too if it does not pay.

OpenMP ends the process if it cannot start a worker, so threads are tried before a pool grows.
"""

from cython.parallel cimport prange
from libc.stdint cimport uint64_t

from fastops._runtime cimport system
from fastops._runtime.governor cimport Governor, Threshold
from fastops._runtime.memory cimport borrow, give_back
from fastops._runtime.sizes cimport LINE, ceil_div, round_up
from fastops._runtime.system cimport (
    OPENMP, SANITIZED, STANDARD_MODE, Signal, Thread, now, receive, send, this_thread, try_lock,
    unlock,
)

cdef enum:
    KEEP_GIL_BYTES = 16384  # under half a microsecond of work: not worth a hand-over
    DYNAMIC_BYTES = 64 << 20  # beyond the caches, so it no longer matters which core gets a part
    WAKING_BYTES = 8 << 20  # from here, a thread that wakes late should find parts still to do
    PARTS_PER_THREAD = 8
    STACK_SCRATCH = 4096  # bytes that even the smallest thread stack can spare
    SPARE_THREADS = 1  # tried beyond the need, to leave room for what OpenMP allocates besides

ctypedef struct Team:
    Work work
    void* call
    idx parts
    char* scratch
    idx stride  # from one seat's scratch to the next
    bint drawing  # parts come from `next_part`; otherwise seat k does part k
    bint is_pair  # of the caller and the deputy, while the team is paused
    bint is_cold  # the workers were asleep
    bint sampling  # ask the workers how often they were preempted
    int seats
    int first_core  # where the first seat runs, if the others should look for themselves; or -1
    char gap[LINE]  # so that writing what follows does not evict the above from other cores
    long next_part
    long preempted
    double first_seconds  # how long the first seat worked,
    idx first_parts  # and on how many parts

ctypedef struct Pool:
    int workers  # that it is known to have
    long ended  # `threads_ended()` when that was last known

ctypedef struct Deputy:
    Thread thread
    bint started  # and not joined yet
    bint serving
    Signal posted  # there is a team to lead
    Signal finished
    Team* team  # NULL tells it to end

# About four microseconds of work. Starting and joining a warm pair of threads takes one to three.
# A larger team may need more; see `Threshold`.
cdef idx parallel_bytes = 640 << 10
cdef double BYTES_PER_SECOND = 200e9  # about the most that one core reads and writes
cdef double COLD_BYTES_PER_SECOND = 50e9  # the same, once other work has had the caches
cdef double WORTH_PAIRING = 0.0001  # seconds of work, since the deputy is mostly asleep
cdef double WARY_SECONDS = 2  # for which the pair stays on after a pause, if the team is no larger
cdef double PAIR_SHARE = 0.7  # of the serial time: what the pair takes, and so the team must beat
cdef double SAMPLE_SECONDS = 0.0002  # between counts of preemptions, which take a system call
cdef double STALE_SECONDS = 1  # older ones say nothing of now
cdef double POLL_SECONDS = 0.0001  # before a waiting thread sleeps: about what a sleep costs
cdef double RETIRE_SECONDS = 1  # idle; restarting the deputy then takes a negligible share

cdef object thread_cap = None
cdef size_t worker_stack = 0
cdef bint governed = True
cdef Governor governor = Governor()
cdef Governor pair_governor = Governor()
cdef Threshold threshold = Threshold()
cdef idx only_part = -1
# With OMP_PROC_BIND the deputy is bound to the caller's core, so it takes the caller's seat too.
cdef int deputy_seat = 0 if system.threads_are_bound() else 1
cdef unsigned long main_leader = 0  # the main thread's identity, if it may lead
cdef bint ready_for_fork = False  # the main thread has just ended its pool

cdef long team_lock = 0  # guards the variables below; nobody waits for it
cdef Pool main_pool
cdef Deputy deputy
cdef double last_sample = 0
cdef long teams_run = 0
cdef idx last_parts = 0

openmp_version = OPENMP
processors = system.processors()
forked = system.was_forked() == 1


cdef inline void _do_part(Work work, void* call, idx part, idx parts, char* scratch) noexcept nogil:
    """Work in the standard floating-point mode, so that no bit depends on which thread does it."""
    cdef uint64_t mode = system.float_mode()
    if mode != STANDARD_MODE:
        system.set_float_mode(STANDARD_MODE)
    work(call, part, parts, scratch)
    if mode != STANDARD_MODE:
        system.set_float_mode(mode)


cdef long _fill_seat(Team* team, int seat) noexcept nogil:
    """Do a seat's parts; return how often this worker was preempted since it was last asked."""
    # The system may wake a worker on the caller's core, and leave them to spin for each other.
    if seat and team.first_core >= 0 and system.this_core() == team.first_core:
        system.leave_core(team.first_core, team.seats)
    elif not seat and team.is_cold:
        system.yield_core()
    cdef double start = 0 if seat else now()
    cdef idx done = 0, part = system.count_up(&team.next_part) if team.drawing else seat
    while part < team.parts:
        if only_part < 0 or part == only_part:
            _do_part(team.work, team.call, part, team.parts, team.scratch + seat * team.stride)
        done += 1
        part = system.count_up(&team.next_part) if team.drawing else team.parts
    system.fence()
    if not seat:
        team.first_seconds, team.first_parts = now() - start, done
    return system.preemptions() if team.sampling and seat else 0


cdef void _lead(Team* team, int first_seat, Pool* pool) noexcept nogil:
    """Fill the seats from `first_seat` on, with this thread and its pool."""
    cdef int seat, threads = team.seats - first_seat
    cdef long preempted = 0, ended = system.threads_ended()
    if threads == 1:
        _fill_seat(team, first_seat)
        return
    # Workers end when any library runs a smaller team from the same thread.
    pool.workers, pool.ended = max(pool.workers - (ended - pool.ended), 0), ended
    cdef int missing = threads - 1 - pool.workers
    if missing > 0 and not system.can_start_threads(missing + SPARE_THREADS, worker_stack):
        team.first_core = -1
        for seat in range(first_seat, team.seats):
            _fill_seat(team, seat)
        return
    # Only the static schedule is safe. The others call functions that an older OpenMP library in
    # the process may lack, and the two libraries together then give every part to every thread.
    for seat in prange(first_seat, team.seats, num_threads=threads, schedule="static", chunksize=1):
        if missing > 0:
            system.watch_thread()
        preempted += _fill_seat(team, seat)
    pool.workers, team.preempted = threads - 1, preempted


cdef bint _await(Signal signal) noexcept nogil:
    """Poll for a signal, then sleep on it; give up after RETIRE_SECONDS."""
    cdef double deadline = now() + POLL_SECONDS
    while not receive(signal, 0):
        if now() > deadline:
            return receive(signal, RETIRE_SECONDS)
        system.yield_core()
    return True


cdef void _serve() noexcept nogil:
    """The deputy's life."""
    cdef Pool pool = Pool(0, 0)
    cdef bint contended = False
    while True:
        # A thread that polls on a busy core queues behind the others. One that wakes goes first.
        if receive(deputy.posted, RETIRE_SECONDS) if contended else _await(deputy.posted):
            if not deputy.team:
                system.end_pool()  # The pool would end with this thread, but only after the fork.
                return
            _lead(deputy.team, deputy_seat, &pool)
            contended = deputy.team.is_pair
            send(deputy.finished)
        elif try_lock(&team_lock):  # so no caller is counting on it
            deputy.serving = False
            unlock(&team_lock)
            return


cdef void _dismiss_deputy() noexcept nogil:
    if deputy.serving:
        deputy.team, deputy.serving = NULL, False
        send(deputy.posted)
    if deputy.started:
        system.join_thread(&deputy.thread)
        deputy.started = False


cdef bint _summon_deputy() noexcept nogil:
    """Tell whether the deputy is serving, or could be started."""
    if not deputy.serving:
        _dismiss_deputy()
        if not deputy.posted:
            deputy.posted = system.new_signal()
        if not deputy.finished:
            deputy.finished = system.new_signal()
        if deputy.posted and deputy.finished:
            deputy.serving = deputy.started = system.start_thread(&deputy.thread, _serve)
    return deputy.serving


cdef void _delegate(Team* team) noexcept nogil:
    if not _summon_deputy():
        _fill_seat(team, 0)
        return
    deputy.team = team
    send(deputy.posted)
    if deputy_seat:
        _fill_seat(team, 0)
        if receive(deputy.posted, 0):  # All was done before the deputy woke: take the post back.
            return
    while not _await(deputy.finished):
        pass


cdef inline bint _may_pair(const Demand* demand) noexcept nogil:
    return deputy_seat and demand.traffic / COLD_BYTES_PER_SECOND >= WORTH_PAIRING


cdef void _run_team(
    Team* team, const Demand* demand, Governor judge, bint delegated, double start
) noexcept nogil:
    global teams_run, last_parts, last_sample
    cdef idx finely_from = WAKING_BYTES if delegated or judge.cold else DYNAMIC_BYTES
    team.parts = team.seats
    if demand.traffic >= finely_from and not demand.costly_parts:
        team.parts *= PARTS_PER_THREAD
    team.parts = min(team.parts, demand.units)
    team.drawing = delegated or team.parts > team.seats
    team.is_pair = judge is pair_governor
    team.is_cold, team.sampling = judge.cold, start - last_sample > SAMPLE_SECONDS
    team.first_core = system.this_core() if team.sampling and deputy_seat else -1
    team.next_part = team.preempted = 0
    if delegated:
        _delegate(team)
    else:
        _lead(team, 0, &main_pool)
    cdef double end = now(), serial = max(
        team.first_seconds * team.parts / max(team.first_parts, 1),
        demand.traffic / BYTES_PER_SECOND,
    )
    if start - last_sample > STALE_SECONDS:
        team.preempted = 0
    if not (team.is_pair or team.is_cold):
        threshold.record(start, delegated, team.seats, end - start, team.first_seconds)
    if not team.is_pair and _may_pair(demand):
        serial *= PAIR_SHARE
    judge.record(start, end, serial, ceil_div(team.preempted, team.seats - 1))
    last_sample = start if team.sampling else last_sample
    teams_run, last_parts = teams_run + 1, team.parts


cdef bint _try_team(Team* team, const Demand* demand) noexcept nogil:
    """Run the call in parallel, unless that would be unwise."""
    cdef double start = now(), work = demand.traffic / COLD_BYTES_PER_SECOND
    cdef bint delegated = this_thread() != main_leader, runs
    cdef void* judge = <void*>governor
    if not try_lock(&team_lock):
        governor.collide(start)
        pair_governor.collide(start)
        return False
    if not governed:
        runs = True
    elif _may_pair(demand) and governor.is_paused(start - (WARY_SECONDS if team.seats == 2 else 0)):
        judge, delegated, team.seats = <void*>pair_governor, True, 2
        runs = pair_governor.admit(start, 0, work)
    else:
        runs = (
            demand.traffic - parallel_bytes >= threshold.extra_bytes(start, delegated, team.seats)
            and governor.admit(start, delegated, work)
        )
    if runs:
        _run_team(team, demand, <Governor>judge, delegated, start)
    unlock(&team_lock)
    return runs


cdef int launch_or(Work work, void* call, Demand demand, char* reserve) except -1:
    cdef char nearby[STACK_SCRATCH + LINE]
    cdef char* borrowed = NULL
    cdef Team team
    team.work, team.call, team.seats = work, call, 1
    team.stride = round_up(demand.scratch, 2 * LINE)  # Processors fetch lines in pairs.
    team.scratch = <char*>((<size_t>&nearby[0] + LINE - 1) & ~<size_t>(LINE - 1))
    if OPENMP and demand.traffic >= parallel_bytes and demand.units > 1:
        team.seats = thread_cap()
    # A sanitizer can tell an overrun only in a block of the very size that was asked for.
    if team.seats * team.stride > (0 if SANITIZED else STACK_SCRATCH):
        borrowed = borrow(team.seats * team.stride)
        if not borrowed and team.seats > 1:
            team.seats, borrowed = 1, borrow(team.stride)
        if not borrowed and not reserve:
            raise MemoryError(f"no memory for {team.stride} bytes of scratch")
        team.scratch = borrowed if borrowed else reserve
    if team.seats == 1 and demand.traffic < KEEP_GIL_BYTES:
        _do_part(work, call, 0, 1, team.scratch)  # too small to stream, so it needs no fence
    else:
        with nogil:
            if team.seats == 1 or not _try_team(&team, &demand):
                _do_part(work, call, 0, 1, team.scratch)
                system.fence()
    if borrowed:
        give_back(borrowed)
    return 0


def prepare(cap, unsigned long main_thread, size_t stack_bytes):
    """Take the function that gives a caller's thread count, and the size of a worker's stack."""
    global thread_cap, worker_stack, main_leader
    thread_cap, worker_stack = cap, stack_bytes
    if system.pool_survives_fork() or (system.can_end_pool() and system.was_forked() == 0):
        main_leader = main_thread


def end_workers():
    """Prepare for a fork. The child, torch in it too, would wait for the main thread's pool."""
    global ready_for_fork
    with nogil:
        if this_thread() == main_leader:
            system.end_pool()
            ready_for_fork = True
        if try_lock(&team_lock):
            _dismiss_deputy()  # Python warns of a fork while there are other threads.
            unlock(&team_lock)


cdef void _after_fork() noexcept nogil:
    global ready_for_fork
    ready_for_fork = False


cdef void _in_child() noexcept nogil:
    """Forget the parent's threads."""
    global main_leader
    if not ready_for_fork or this_thread() != main_leader:
        main_leader = 0
    _after_fork()
    main_pool.workers = 0
    deputy.started = deputy.serving = False
    deputy.posted = deputy.finished = NULL
    governor.forget()
    pair_governor.forget()
    threshold.forget()
    unlock(&team_lock)


system.on_fork(NULL, _after_fork, _in_child)


def set_policy(idx min_bytes, bint govern):
    """Set from what size calls run in parallel, and whether their measured cost stops them."""
    global parallel_bytes, governed
    previous = parallel_bytes, governed
    parallel_bytes, governed = min_bytes, govern
    return previous


def statistics():
    """Give the number of parallel calls so far, and into how many parts the last was cut."""
    return teams_run, last_parts


def pause():
    """Pause the team as contention would, for a test."""
    governor.collide(now())


def rehearse(idx part):
    """Make parallel calls do one part only, so that a test can see the split; -1 ends this."""
    global only_part
    only_part = part
