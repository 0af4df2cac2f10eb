"""The size from which a call gets a large team, with made-up costs of starting one."""

import pytest

from fastops._runtime.governor import Threshold

MB, US = 1e6, 1e-6


def measured(seats, costs, share=5 * US):
    threshold = Threshold()
    for cost in costs:
        assert threshold.simulate(0, seats, 100 * MB, cost, share)
    return threshold


def admits(threshold, seats, extra_bytes, time=0.1, leader=0):
    """Ask with a call that is too long to be measured itself."""
    return threshold.simulate(time, seats, extra_bytes, 0, 1, leader)


@pytest.mark.parametrize(
    ("seats", "cost", "extra_bytes"),
    [
        (2, 3 * US, 0.56 * MB),
        (4, 6 * US, 0.24 * MB),
        (64, 30 * US, 1.36 * MB),
        (64, 100 * US, 4.92 * MB),
    ],
)
def test_a_call_must_save_what_its_team_costs(seats, cost, extra_bytes):
    threshold = measured(seats, [cost] * 8)
    assert not admits(threshold, seats, 0.98 * extra_bytes)
    assert admits(threshold, seats, 1.02 * extra_bytes)


@pytest.mark.parametrize(("seats", "cost"), [(2, 1 * US), (64, 3 * US)])
def test_quick_teams_take_the_smallest_parallel_call(seats, cost):
    assert admits(measured(seats, [cost] * 8), seats, 0)


def test_slow_starts_among_quick_ones_are_noise():
    assert admits(measured(64, [900 * US] * 5 + [3 * US] + [900 * US] * 9), 64, 0)


def test_long_calls_are_not_measured():
    assert admits(measured(64, [100 * US] * 20, share=0.01), 64, 0)


def test_stalls_do_not_keep_large_calls_from_the_team():
    assert admits(measured(64, [0.01] * 8), 64, 10 * MB)


def test_a_cost_holds_for_its_own_team_only():
    threshold = measured(64, [100 * US] * 8)
    assert admits(threshold, 8, 0)
    assert admits(threshold, 64, 0, leader=1)
    assert not admits(threshold, 64, 0)


def test_small_calls_probe_seldom_and_notice_a_cheaper_team():
    threshold = Threshold()

    def teams(start, cost):
        times = [start + k / 1000 for k in range(3000)]
        return sum(threshold.simulate(time, 64, 0, cost, US) for time in times)

    assert teams(0, 30 * US) == 3 * 8
    assert teams(3, 3 * US) >= 2000
    assert teams(6, 30 * US) <= 4 * 8
