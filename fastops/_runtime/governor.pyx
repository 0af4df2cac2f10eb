"""Decides when a team of threads is worth starting. It reads no clock; callers give the time.

OpenMP's idle workers spin, and so do those of BLAS. With more runnable threads than cores, a
barrier on either side waits out a whole time slice, and a call takes tens of times longer than
on one thread. So every parallel call is judged afterwards. What it lost against a serial call,
and a charge for each time that a worker was pushed off its core, add to a debt which time and
gains pay off. When the debt is too large, the team is paused for a while: twice as long each
time, and never more than a second.

A team also takes longer to start and join the larger it is, so the size from which a call repays
it is worked out from that cost, as recent calls measured it. A call that is too small for the whole
team runs serially, not on a part of it: GNU OpenMP ends the workers that a smaller team leaves out,
and the next large call, or torch's, would have to start them again.
"""

cimport cython
from libc.math cimport INFINITY

# All in seconds.
cdef double WARNING = 0.001  # the pause after a first offence
cdef double FORGOTTEN = 3
cdef double SHORTEST_PAUSE = 0.02
cdef double LONGEST_PAUSE = 0.9
cdef double DEBT_LIMIT = 0.003  # about one time slice
cdef double PREEMPTION_CHARGE = 0.0008  # the other thread's wait, which cannot be measured here
cdef double FORGIVENESS = 0.08  # debt forgotten a second: the noise of an idle machine
cdef double PAUSE_PER_DEBT = 15  # so that probing costs under a tenth of the time
cdef double ASLEEP_AFTER = 0.002  # idle workers have stopped spinning
cdef double WORTH_WAKING = 0.0001  # serial work that repays waking them
cdef double WAKING = 0.0005  # a delay of up to this is not contention
cdef double OWNERSHIP = 0.1
cdef double PAIR_COST = 1.6e-6  # to start and join two near threads; every parallel call repays it
cdef double HIGHEST_COST = 0.0002  # of any team; a longer delay is contention
cdef double SHORT_SHARE = 0.0001  # In longer ones, the threads' uneven ends hide the team's cost.
cdef double REMEASURE_AFTER = 1

cdef double CACHED_BYTES_PER_SECOND = 200e9  # one core's traffic, in calls that just repay a pair
cdef double UNCACHED_BYTES_PER_SECOND = 50e9  # the same, once its own cache is full

cdef enum:
    CALM_CALLS = 8  # parallel calls that show that the contention was over
    COST_SAMPLES = 8  # calls that are measured together; noise only adds, so the least counts


@cython.final
cdef class Governor:
    def __cinit__(self):
        self.forget()

    cdef void forget(self) noexcept nogil:
        self.resume_at = self.last_call = self.last_team = -INFINITY
        self.pause = self.debt = 0

    cdef bint is_paused(self, double time) noexcept nogil:
        return time < self.resume_at

    cdef bint admit(self, double time, unsigned long leader, double work) noexcept nogil:
        """Tell whether a call of about `work` serial seconds should use the team.

        Each thread that leads has workers of its own, which spin after a call. So the leader of
        the last team, the owner, keeps the cores for a while.
        """
        cdef bint lone = time - self.last_call > ASLEEP_AFTER
        self.last_call = time
        if self.is_paused(time):
            return False
        if leader != self.owner and time - self.last_team < OWNERSHIP:
            return False
        self.cold = time - self.last_team > ASLEEP_AFTER
        if self.cold and lone and work < WORTH_WAKING:
            return False
        self.owner = leader
        return True

    cdef void record(self, double start, double end, double serial, long preempted) noexcept nogil:
        """Judge a parallel call that would have taken `serial` seconds without the team."""
        cdef double loss = end - start - serial
        if self.cold and loss > 0:
            loss = max(loss - WAKING, 0)
        self.debt += PREEMPTION_CHARGE * preempted - FORGIVENESS * min(start - self.last_team, 10)
        self.debt = max(max(self.debt, 0) + loss - FORGIVENESS * (end - start), 0)
        self.last_team = self.last_call = end
        self.calls += 1
        if self.debt > DEBT_LIMIT:
            self.collide(end)

    cdef void collide(self, double time) noexcept nogil:
        """Pause the team for a while, because others want the cores."""
        if self.is_paused(time):
            return
        cdef double calm = time - self.resume_at
        if calm > FORGOTTEN or (calm > self.pause + SHORTEST_PAUSE and self.calls >= CALM_CALLS):
            self.pause = WARNING  # One stall may be a worker that woke on the caller's core.
        else:
            self.pause = max(2 * self.pause, SHORTEST_PAUSE, PAUSE_PER_DEBT * self.debt)
            self.pause = min(self.pause, LONGEST_PAUSE)
        self.resume_at, self.debt, self.calls = time + self.pause, 0, 0

    def simulate(
        self, double time, unsigned long leader, double serial, double parallel, long preempted=0
    ):
        """Play one call on a made-up clock; tell whether it got the team."""
        if not self.admit(time, leader, serial):
            return False
        self.record(time, time + parallel, serial, preempted)
        return True


@cython.final
cdef class Threshold:
    """The traffic that a team needs, beyond what repays two threads. It is 0 until measured."""

    def __cinit__(self):
        self.forget()

    cdef void forget(self) noexcept nogil:
        self.measured_at, self.least_cost, self.samples = -INFINITY, INFINITY, 0

    cdef double extra_bytes(self, double time, unsigned long leader, int seats) noexcept nogil:
        """A team saves all but one seat's share of the serial time, which must cover its cost.

        A measurement expires, since one that is too high turns down the calls that would mend it.
        """
        if leader != self.leader or seats != self.seats:
            return 0
        if seats < 2 or time - self.measured_at > REMEASURE_AFTER:
            return 0
        cdef double serial = min(self.cost, HIGHEST_COST) * seats / (seats - 1)
        return max(serial - 2 * PAIR_COST, 0) * (
            CACHED_BYTES_PER_SECOND if seats == 2 else UNCACHED_BYTES_PER_SECOND
        )

    cdef void record(
        self, double time, unsigned long leader, int seats, double elapsed, double share
    ) noexcept nogil:
        """Note a call on a warm team, of which the first seat spent `share` seconds working."""
        if share > SHORT_SHARE:
            return
        if leader != self.leader or seats != self.seats:
            self.forget()
            self.leader, self.seats = leader, seats
        self.least_cost = min(self.least_cost, elapsed - share)
        self.samples += 1
        if self.samples == COST_SAMPLES:
            self.cost, self.measured_at = self.least_cost, time
            self.least_cost, self.samples = INFINITY, 0

    def simulate(
        self, double time, int seats, double extra_bytes, double cost, double share,
        unsigned long leader=0,
    ):
        """Play one call, on a team that takes `cost` seconds to start; tell whether it got it."""
        if extra_bytes < self.extra_bytes(time, leader, seats):
            return False
        self.record(time, leader, seats, cost + share, share)
        return True
