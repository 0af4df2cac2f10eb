"""The benchmarks' random calls cover every operator, and NumPy's idioms give the same results."""

import inspect

import pytest
import random_calls

import fastops as fo

SETTINGS = {"get_num_threads", "num_threads", "set_cache_limit", "set_num_threads", "show_config"}


def test_every_operator_has_a_builder():
    functions = {name for name in fo.__all__ if inspect.isroutine(getattr(fo, name))}
    assert functions - {build.__name__ for build in random_calls.OPERATORS} <= SETTINGS


@pytest.mark.parametrize("build", random_calls.OPERATORS)
def test_idioms_agree(build):
    for case in range(30):
        draw = random_calls.Draw(0, case, (100, 1e5))
        random_calls.check(build, draw, *random_calls.calls(build, draw))
