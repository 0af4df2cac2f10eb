"""The thread policy, on a made-up clock."""

from fastops._runtime.governor import Governor

SERIAL, PARALLEL, STALL = 100e-6, 55e-6, 8e-3


def play(governor, start, seconds, parallel=PARALLEL, preempted=0):
    """Make calls back to back; return the time a call, and when each got the team."""
    time, calls, teams = start, 0, []
    while time < start + seconds:
        calls += 1
        if governor.simulate(time, 1, SERIAL, parallel, preempted):
            teams.append(time)
            time += parallel
        else:
            time += SERIAL
    return (time - start) / calls, teams


def test_an_idle_machine_keeps_the_team():
    assert play(Governor(), 0, 2)[0] < 1.01 * PARALLEL


def test_stalls_cost_little_more_than_one_thread():
    assert play(Governor(), 0, 3, STALL)[0] < 1.05 * SERIAL


def test_a_team_that_is_merely_slower_is_stopped_too():
    assert play(Governor(), 0, 3, 2 * SERIAL)[0] < 1.05 * SERIAL


def test_preempted_workers_stop_the_team_although_calls_look_fine():
    assert len(play(Governor(), 0, 3, preempted=1)[1]) < 50


def test_the_team_returns_within_a_second():
    governor = Governor()
    play(governor, 0, 60, STALL)
    assert play(governor, 60, 2)[1][0] < 61
    assert play(governor, 62, 1)[0] < 1.01 * PARALLEL


def test_a_long_calm_resets_the_pause():
    governor = Governor()
    play(governor, 0, 10, STALL)
    longest = governor.pause
    governor.simulate(20, 1, SERIAL * 2, STALL)
    assert governor.pause < longest / 5


def test_rare_preemptions_are_forgiven():
    governor = Governor()
    assert all(governor.simulate(turn * 0.05, 1, 1e-3, 6e-4, 1) for turn in range(1000))


def test_sleeping_workers_are_woken_for_large_calls_or_bursts_only():
    governor = Governor()
    assert not governor.simulate(0, 1, 10e-6, 60e-6)
    assert not governor.simulate(1, 1, 10e-6, 60e-6)
    assert governor.simulate(1.0001, 1, 10e-6, 60e-6)
    assert governor.simulate(2, 1, 1e-3, 6e-4)


def test_one_thread_at_a_time_owns_the_team():
    governor = Governor()
    assert [
        governor.simulate(time, caller, 1e-3, 6e-4)
        for time, caller in [(0, 1), (0.01, 2), (0.02, 1), (1, 2)]
    ] == [True, False, True, True]
