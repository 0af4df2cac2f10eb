import ast
import subprocess
import sys

import fuzz
import numpy as np


def test_spoiled_calls_are_refused_if_invalid_and_right_if_valid():
    tally = ast.literal_eval(
        subprocess.check_output([sys.executable, fuzz.__file__, "30000"], text=True)
    )
    assert tally["refused"] > 10_000 and tally["checked"] > 3000 and tally["too large"] < 300


def test_a_complex64_sum_of_float64_terms_is_added_in_float64():
    terms = [np.array([1 + 2**-30]), np.array([-1.0])]
    assert fuzz.try_call("add_n", [terms], {"dtype": "c8"}) == "checked"


def test_pad_spatial_ignores_the_fill_in_other_modes():
    assert fuzz.try_call("pad_spatial", [np.ones((1, 1, 3)), [1, 1], "edge", []], {}) == "checked"


def test_a_width_for_each_of_two_axes_does_not_fit_three():
    assert fuzz.try_call("pad", [np.ones((2, 2, 2)), [[1], [2]]], {}) == "refused"
