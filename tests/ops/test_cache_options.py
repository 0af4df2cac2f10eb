"""Calls whose options look alike and differ must not share what a plan remembers.

Each test makes such calls in turn. `fuzz.try_call` holds each to the docs and the reference.
"""

import struct

import numpy as np
import pytest
from lookalikes import ARGUMENTS, FACTORS, FILLS, ROWS, call_of, in_both_orders, square, twice

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")

NAN_WITH_PAYLOAD = struct.unpack("d", struct.pack("Q", 0x7FFC << 48))[0]
# Neighbours are equal in Python's eyes, or in their bytes, or are all NaN.
NUMBERS = [1, True, 1.0, np.True_, np.int8(1), np.float32(1), np.array(1.0), 1 + 0j, 2, -1, -2]
NUMBERS += [0, False, 0.0, -0.0, np.float32(0), np.float32(-0.0), None]
NUMBERS += [np.nan, -np.nan, NAN_WITH_PAYLOAD, np.float32("nan"), np.inf]
NUMBERS += [0.1, np.float64(0.1), np.float32(0.1), np.float16(0.1), np.int8(-1), np.uint8(255)]
NUMBERS += [2**53, 2.0**53, 2**53 + 1, 255, 256, 300]


def integer_slots(holder):
    """Yield (container, key) for each Python integer in nested lists and dicts."""
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        if type(value) is int:
            yield holder, key
        elif isinstance(value, list | dict):
            yield from integer_slots(value)


def with_tuples(value):
    if isinstance(value, dict):
        return {key: with_tuples(entry) for key, entry in value.items()}
    return tuple(map(with_tuples, value)) if isinstance(value, list) else value


@pytest.mark.parametrize("spell", [list, with_tuples])
@pytest.mark.parametrize("name", ARGUMENTS)
def test_only_integers_stand_for_integers(name, spell):
    call = list(call_of(name, square()))
    assert twice(name, *spell(call)) == "checked"
    for holder, key in integer_slots(call):
        n = holder[key]
        truths = [bool(n), np.bool_(n)] if n in (0, 1) else []
        for holder[key] in [float(n), np.float64(n), complex(n), np.array(float(n)), *truths]:
            assert twice(name, *spell(call)) == "refused"
        for holder[key] in [np.int8(n), np.array(n), n]:
            assert twice(name, *spell(call)) == "checked"


@pytest.mark.parametrize("name", ARGUMENTS)
def test_integers_changed_in_place(name):
    """Each list is the same object in every call. Python hashes -1 as -2, and 2**61 as 1."""
    call = list(call_of(name, square()))
    for holder, key in integer_slots(call):
        n = holder[key]
        for holder[key] in [n, n + 1, -1, -2, n + 2**32, n + 2**61 - 1, n + 2**64, n]:
            twice(name, *call)
        holder[key] = cell = np.array(n)
        for cell[()] in [n, n + 1, n]:
            twice(name, *call)
    assert twice(name, *call) == "checked"


@pytest.mark.parametrize("name", ["pad", "pad_grad"])
def test_a_dict_of_widths_changed_in_place(name):
    widths = {}
    for entries in [{0: 1}, {1: 1}, {1: (1, 0)}, {0: 0, 1: 1}, {1: 0, 0: 1}, {-1: 1}, {-2: 1}, {}]:
        widths.clear()
        widths.update(entries)
        assert twice(name, [square(), widths], {}) == "checked"
    for entries in [{True: 1}, {1.0: 1}, {1: True}]:
        assert twice(name, [square(), entries], {}) == "refused"


def test_a_list_of_arrays_changed_in_place():
    x, arrays, scales = square(), [], []
    for entries in [[x], [x, x], [x, x + 1], [x, x.T], [x.T, x], [x, square("f8")], [x] * 9]:
        arrays[:], scales[:] = entries, range(len(entries), 0, -1)
        assert twice("add_n", [arrays], {}) == twice("add_n", [arrays, scales], {}) == "checked"
    arrays[-1] = x[:3]
    assert twice("add_n", [arrays], {}) == "refused"


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u1", "U5"])
@pytest.mark.parametrize("name", FILLS)
def test_fills_that_look_alike(name, dtype):
    variants = [call_of(name, square(dtype), **{FILLS[name]: value}) for value in NUMBERS]
    assert in_both_orders(name, variants).count("checked") > 15


@pytest.mark.parametrize("name", FILLS)
def test_dates_as_fills(name):
    dates = [np.datetime64(1, unit) for unit in ("s", "ms", "D")] + [np.datetime64(1000, "ms")]
    variants = [
        call_of(name, square(f"M8[{unit}]"), **{FILLS[name]: date})
        for unit in ("s", "ms", "2s")
        for date in dates
    ]
    assert set(in_both_orders(name, variants)) == {"checked"}


@pytest.mark.parametrize("dtype", ["f8", "u1"])
@pytest.mark.parametrize(("name", "key"), FACTORS)
def test_scales_and_shifts_that_look_alike(name, key, dtype):
    x, numbers = square(dtype), NUMBERS
    if name == "sliding_window_transpose":  # The sign of a sum of negative zeros is not fixed.
        numbers = [n for n in NUMBERS if n != 0 or not np.signbit(n)]
    else:
        x[0] = -0.0  # It shows the sign of a shift of zero.
    variants = [call_of(name, x, **{key: value}) for value in numbers]
    assert in_both_orders(name, variants).count("refused") == 1


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "i8", "u1"])
def test_scattered_scalars_and_scales_that_look_alike(dtype):
    x = square(dtype)
    scatters = [([x.copy(), ROWS, value], {}) for value in NUMBERS]
    assert in_both_orders("scatter_add", scatters).count("checked") > 5
    assert "checked" in in_both_orders("add_n", [([[x], [value]], {}) for value in NUMBERS])


@pytest.mark.parametrize("dtype", ["f4", "f8", list])
@pytest.mark.parametrize(
    ("name", "key"), [*FACTORS, *list(FILLS.items())[:3], ("gather_sum", "weights")]
)
def test_scales_and_fills_changed_in_place(name, key, dtype):
    x = square()
    length = 2 if name == "sliding_window" or (name, key) == ("pad", "constant_values") else 4
    values = [1.0] * length if dtype is list else np.ones(length, dtype)
    for values[:] in ([1] * length, [2] * length, range(3, 3 + length)):
        assert twice(name, *call_of(name, x, **{key: values})) == "checked"
