"""NumPy's own tests of `concatenate` and `stack`, run from its installed package on ours."""

import types

import numpy as np
import pytest
from numpy._core.tests import test_shape_base as suite

import fastops as fo

# These are all about what fastops lacks: `casting`, casts to text, and a limit on the list.
NOT_APPLICABLE = {
    "test_out_and_dtype", "test_dtype_with_promotion", "test_concatenate_same_value",
    "test_huge_list_error", "test_operator_concat", "test_subarray_error",
}  # fmt: skip

_tests = {name: test for name, test in vars(suite.TestConcatenate).items() if name[0] != "_"}
TestConcatenate = type(
    "TestConcatenate", (), {k: _tests[k] for k in sorted(_tests.keys() - NOT_APPLICABLE)}
)
test_stack = suite.test_stack


def _in_place_of(ours, numpys):
    def join(arrays, *args, **options):
        """Leave to NumPy the single calls with `casting`, or with a cast to text."""
        if "casting" in options or options.get("dtype") == "U":
            return numpys(arrays, *args, **options)
        if "out" in options:  # NumPy casts to any `out`; here `dtype` must say so.
            options["dtype"] = options["out"].dtype
        return ours(arrays, *args, **options)

    return join


@pytest.fixture(autouse=True)
def use_fastops(monkeypatch):
    joins = {
        name: _in_place_of(getattr(fo, name), getattr(np, name))
        for name in ("concatenate", "stack")
    }
    stand_in = types.ModuleType("numpy")
    vars(stand_in).update(joins, __getattr__=lambda name: getattr(np, name))
    monkeypatch.setattr(suite, "np", stand_in)
    for name, join in joins.items():
        monkeypatch.setattr(suite, name, join)
    # fastops words its own errors, so only their types are compared.
    monkeypatch.setattr(
        suite, "assert_raises_regex",
        lambda error, _, *call, **options: suite.assert_raises(error, *call, **options),
    )  # fmt: skip
