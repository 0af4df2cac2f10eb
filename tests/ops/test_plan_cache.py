"""Calls that look alike and differ must not share what a plan remembers.

Each test makes such calls in turn. `fuzz.try_call` holds each to the docs and the reference.
"""

import concurrent.futures
import contextlib
import copy
import struct
import threading

import calls
import fuzz
import ml_dtypes
import numpy as np
import pytest
import validity
from numpy.lib.stride_tricks import as_strided

import fastops as fo
from fastops._engine import cache

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")

ROWS = [3, 0, 1, 1]
WINDOW = {"padding": [[0, 1]], "stride": 1, "dilation": [1], "axes": [1]}
# The arguments of each operator for a (4, 4) array.
ARGUMENTS = {
    "to_plain": lambda x: ([x], {}),
    "transpose": lambda x: ([x, [1, 0]], {}),
    "reorder": lambda x: ([x, "aB2b"], {}),
    "add_n": lambda x: ([[x, x]], {}),
    "gather": lambda x: ([x, np.array(ROWS), 1], {"batch_dims": 0}),
    "batch_gather": lambda x: ([x, np.array(ROWS)], {}),
    "gather_grad": lambda x: ([x, np.array(ROWS), [4, 4], 1], {"batch_dims": 0}),
    "batch_gather_grad": lambda x: ([x, np.array(ROWS), [4, 4]], {}),
    "scatter_add": lambda x: ([np.zeros((4, 4), x.dtype), np.array(ROWS), x, 1], {"batch_dims": 0}),
    "gather_sum": lambda x: ([x, np.array(ROWS), np.array([0, 1, 1, 3, 4])], {}),
    "pad": lambda x: ([x, [[1, -1], [0, 0]]], {}),
    "pad_spatial": lambda x: ([x, [1, -1]], {"data_format": "HW"}),
    "pad_grad": lambda x: ([x, [[1, -1], [0, 0]], "edge"], {}),
    "sliding_window": lambda x: ([x, [2]], copy.deepcopy(WINDOW)),
    "sliding_window_transpose": lambda x: ([x, [6], [4]], copy.deepcopy(WINDOW) | {"axes": [0]}),
    "extract_patches": lambda x: ([x, np.array([[1]]), [4]], {"axes": [1]}),
    "tile_origins": lambda x: ([[4, 9], [1, 4], [1, 2]], {}),
}
WITH_ARRAYS = [name for name in ARGUMENTS if name != "tile_origins"]
WITH_OUT = [name for name in WITH_ARRAYS if name != "scatter_add"]
INDEXED = [name for name in ARGUMENTS if "gather" in name] + ["scatter_add", "extract_patches"]
FILLS = dict.fromkeys(["pad", "sliding_window", "extract_patches"], "constant_values")
FILLS["pad_spatial"] = "value"
CONVERTING = ["to_plain", "transpose", "reorder", "gather", *FILLS]
FACTORS = [(name, key) for name in CONVERTING for key in ("scale", "shift")]
FACTORS.append(("sliding_window_transpose", "scale"))
NAN_WITH_PAYLOAD = struct.unpack("d", struct.pack("Q", 0x7FFC << 48))[0]
# Neighbours are equal in Python's eyes, or in their bytes, or are all NaN.
NUMBERS = [1, True, 1.0, np.True_, np.int8(1), np.float32(1), np.array(1.0), 1 + 0j, 2, -1, -2]
NUMBERS += [0, False, 0.0, -0.0, np.float32(0), np.float32(-0.0), None]
NUMBERS += [np.nan, -np.nan, NAN_WITH_PAYLOAD, np.float32("nan"), np.inf]
NUMBERS += [0.1, np.float64(0.1), np.float32(0.1), np.float16(0.1), np.int8(-1), np.uint8(255)]
NUMBERS += [2**53, 2.0**53, 2**53 + 1, 255, 256, 300]


def square(dtype="f4"):
    return np.arange(1, 17).reshape(4, 4).astype(dtype)


def call_of(name, x, **extra):
    args, options = ARGUMENTS[name](x)
    return args, options | extra


def out_for(name, x, data=None):
    """Return an `out` for the operator's call on `x`: zeros, or the start of `data`."""
    call = validity.judge(name, *call_of(name, x))
    data = np.zeros(64, call.dtype) if data is None else data
    data = data[: np.prod(call.stored_shape)].reshape(call.stored_shape)
    return fo.BlockedArray(data, call.tag, call.shape) if call.tag else data


def twice(name, args, options):
    """Try a call that may be new, and again now that it is not; return the verdict."""
    fuzz.try_call(name, args, options)
    return fuzz.try_call(name, args, options)


def in_both_orders(name, variants):
    """Try each call after all the others, from an empty cache; return the verdicts."""
    for order in (variants[::-1], variants):
        fo.set_cache_limit(0)
        fo.set_cache_limit(None)
        verdicts = [twice(name, *variant) for variant in order]
    return verdicts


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


SAME_SIZES = {
    "2 bytes": ["f2", ml_dtypes.bfloat16, ">f2", "i2", "u2", ">i2", "S2", "u1,u1"],
    "4 bytes": ["<f4", ">f4", "i4", ">i4", "u4", "S4", "<U1", ">U1", "u2,u2", "u1,u1,u2", ">u2,u2"],
    "8 bytes": ["f8", ">f8", "c8", ">c8", "i8", "u8", "M8[s]", "M8[ms]", "M8[2s]", "m8[s]"],
    "fields": [[("a", "i4")], [("b", "i4")], [("a", "f4")], [("a", "i2", 2)], [("a", ">i4")]],
}


@pytest.mark.parametrize("family", SAME_SIZES)
@pytest.mark.parametrize("name", WITH_ARRAYS)
def test_dtypes_of_one_size(name, family):
    arrays = [square("i8").astype(dtype) for dtype in SAME_SIZES[family]]
    extra = {FILLS[name]: 1} if name in FILLS else {}
    in_both_orders(name, [call_of(name, x, **extra) for x in arrays])
    if name != "scatter_add":
        outs = [out_for(name, square(), np.zeros(64, x.dtype)) for x in arrays]
        in_both_orders(name, [call_of(name, arrays[0], out=out) for out in outs])
    if name in (*CONVERTING, "add_n", "gather_grad", "pad_grad", "sliding_window_transpose"):
        in_both_orders(name, [call_of(name, square("u1"), dtype=x.dtype) for x in arrays])


def at_offset(x, offset):
    """Copy an array to so many bytes after the start of a cache line."""
    memory = np.zeros(x.nbytes + 128, "u1")
    moved = np.ndarray(x.shape, x.dtype, memory, -memory.ctypes.data % 64 + offset)
    moved[...] = x
    return moved


@pytest.mark.parametrize("name", WITH_ARRAYS)
def test_alignments(name):
    for offset in (0, 1, 4, 16, 0):
        args, options = call_of(name, at_offset(square("f8"), offset))
        args = [at_offset(x, offset) if isinstance(x, np.ndarray) else x for x in args]
        assert twice(name, args, options) == "checked"
        if name != "scatter_add":
            out = out_for(name, square("f8"), at_offset(np.zeros(64), offset))
            assert twice(name, *call_of(name, square("f8"), out=out)) == "checked"


@pytest.mark.parametrize("name", WITH_ARRAYS)
def test_strides_and_layouts(name):
    x = square()
    views = [x, x.T, x[::-1], x[:, ::-1], np.tile(x, 2)[:, ::2], np.broadcast_to(x[0], x.shape)]
    views += [fo.BlockedArray(x.ravel(), tag, x.shape) for tag in ("ab", "ba", "aB2b", "Ab2a")]
    assert set(in_both_orders(name, [call_of(name, view) for view in views])) == {"checked"}


def call_with_target(name, x, data):
    """Return the call on `x` that writes into the start of `data`."""
    if name != "scatter_add":
        return call_of(name, x, out=out_for(name, x, data))
    args, options = call_of(name, x)
    return [data[:16].reshape(4, 4), *args[1:]], options


@pytest.mark.parametrize("name", WITH_ARRAYS)
def test_a_target_that_becomes_read_only(name):
    args, options = call_with_target(name, square(), np.zeros(64, "f4"))
    flags = calls.stored(options.get("out", args[0])).flags
    for flags.writeable, verdict in [(True, "checked"), (False, "refused"), (True, "checked")]:
        assert twice(name, args, options) == verdict


@pytest.mark.parametrize("name", WITH_ARRAYS)
def test_a_target_that_overlaps_itself_the_second_time(name):
    data = np.zeros(64, "f4")
    assert twice(name, *call_with_target(name, square(), data)) == "checked"
    args, options = call_with_target(name, square(), as_strided(data, strides=(2,)))
    with pytest.raises(ValueError, match="overlaps itself"):
        getattr(fo, name)(*args, **options)


@pytest.mark.parametrize("name", WITH_ARRAYS)
def test_a_target_that_overlaps_the_input_only_in_later_calls(name):
    for start in (100, 48, 49, 47, 63, 33, 100):
        memory = np.arange(1, 200, dtype="f4")
        x = memory[48:64].reshape(4, 4)
        assert fuzz.try_call(name, *call_with_target(name, x, memory[start:])) == "checked"


@pytest.mark.parametrize("name", WITH_OUT)
def test_out_is_the_input_itself_only_in_later_calls(name):
    x, other = square(), square() + 20
    if name == "reorder":
        x, other = (fo.reorder(each, "aB2b") for each in (x, other))
    fits = validity.judge(name, *call_of(name, x)).shape == x.shape
    for out in (other, x, other):
        assert twice(name, *call_of(name, x, out=out)) == ("checked" if fits else "refused")


@pytest.mark.parametrize(("name", "key"), FACTORS)
def test_out_overlaps_a_scale_only_in_later_calls(name, key):
    for start in (100, 0, 2):
        memory = np.arange(1, 200, dtype="f4")
        args, options = call_with_target(name, square(), memory)
        options[key] = memory[start:][: 2 if name == "sliding_window" else 4]
        assert fuzz.try_call(name, args, options) == "checked"


@pytest.mark.parametrize("name", [name for name in INDEXED if name != "gather_sum"])
def test_a_target_overlaps_the_indices_only_in_later_calls(name):
    for start in (40, 0, 2):
        memory = np.zeros(64, "i8")
        args, options = call_with_target(name, square("i8") * 99, memory)
        indices = memory[start:][: args[1].size].reshape(args[1].shape)
        indices[...], args[1] = args[1], indices
        assert fuzz.try_call(name, args, options) == "checked"


@pytest.mark.parametrize("name", WITH_ARRAYS)
def test_an_array_whose_shape_or_dtype_is_changed_in_place(name):
    x = square()
    call = call_of(name, x)
    for x.shape in [(4, 4), (2, 8), (8, 2), (16,), (4, 4, 1), (4, 4)]:
        twice(name, *call)
    for x.dtype in ["i4", "f4"]:
        verdict = twice(name, *call)
    assert verdict == "checked"


@pytest.mark.parametrize("name", WITH_OUT)
def test_an_out_whose_shape_is_changed_in_place(name):
    out = out_for(name, square())
    args, options = call_of(name, square(), out=out)
    assert twice(name, args, options) == "checked"
    calls.stored(out).shape = (1, -1, 1, 1)
    with pytest.raises(ValueError, match="shape"):
        getattr(fo, name)(*args, **options)


class Subclass(np.ndarray):
    pass


@pytest.mark.parametrize("name", WITH_ARRAYS)
def test_subclasses_and_masked_arrays(name):
    x = square()
    for kind, verdict in [
        (np.ndarray, "checked"),
        (Subclass, "checked"),
        (np.ma.MaskedArray, "refused"),
    ]:
        assert twice(name, *call_of(name, x.view(kind))) == verdict
        if name in INDEXED:
            (first, indices, *rest), options = call_of(name, x)
            assert twice(name, [first, indices.view(kind), *rest], options) == verdict
        if name != "reorder":
            assert twice(name, *call_with_target(name, x, np.zeros(64, "f4").view(kind))) == verdict
    args, options = call_of(name, x.view(Subclass))
    assert type(calls.stored(getattr(fo, name)(*args, **options))) is np.ndarray


def call_with_indices(name, indices):
    """Return a call whose other arguments fit any number of indices."""
    count = len(indices)
    terms = np.arange(4 * count, dtype="f4").reshape(4, count) + 1
    args, options = call_of(
        name, square() if "grad" not in name and name != "scatter_add" else terms
    )
    args[1] = indices[:, None] if name == "extract_patches" else indices
    if name == "gather_sum":
        args[2] = np.array([0, *range(1, count, 3), count])
    return args, options


@pytest.mark.parametrize("into_out", [False, True])
@pytest.mark.parametrize("name", INDEXED)
def test_the_number_and_the_values_of_indices_change(name, into_out):
    rng, too_far = np.random.default_rng(0), 2**60 if name == "extract_patches" else 4
    for count in (4, 4, 0, 1, 5, 0, 2, 3000, 1, 4):
        for dtype in ("i8", "u8", ">i8", "i4", "u1"):
            indices = rng.integers(0, 4, count).astype(dtype)
            args, options = call_with_indices(name, indices)
            if into_out and name != "scatter_add":
                options["out"] = np.ones(validity.judge(name, args, options).shape, "f4")
            assert twice(name, args, options) == "checked"
            if count and dtype == "i8":
                for indices[-1], verdict in [
                    (too_far, "refused"),
                    (-1, "checked"),
                    (-too_far - 1, "refused"),
                ]:
                    assert twice(name, args, options) == verdict


@pytest.mark.parametrize("name", [name for name in INDEXED if name != "gather_sum"])
def test_other_arguments_must_follow_the_number_of_indices(name):
    args, options = call_with_indices(name, np.array(ROWS))
    if name != "scatter_add":
        options["out"] = np.ones(validity.judge(name, args, options).shape, "f4")
    assert twice(name, args, options) == "checked"
    for indices in (args[1][:3], args[1][:0], np.repeat(args[1], 2, 0)):
        assert twice(name, [args[0], indices, *args[2:]], options) == "refused"


def test_offsets_and_weights_are_checked_on_a_cached_call():
    x, offsets = square(), np.array([0, 1, 4])
    assert twice("gather_sum", [x, ROWS, offsets], {"weights": np.ones(4)}) == "checked"
    assert twice("gather_sum", [x, ROWS, offsets], {"weights": np.ones(3)}) == "refused"
    for offsets[:] in ([1, 1, 4], [0, 5, 4], [0, 1, 3], [0, -1, 4]):
        assert twice("gather_sum", [x, ROWS, offsets], {"weights": np.ones(4)}) == "refused"


def test_a_patch_outside_the_default_axes_is_refused_on_a_cached_call():
    for origin, axes, verdict in [(1, None, "checked"), (9, [1], "checked"), (9, None, "refused")]:
        assert (
            twice("extract_patches", [square(), np.array([[origin]]), [2]], {"axes": axes})
            == verdict
        )


def test_many_threads_call_while_another_empties_the_cache():
    stop = threading.Event()

    def empty_the_cache():
        while not stop.wait(1e-4):
            fo.set_cache_limit(0)
            fo.set_cache_limit(None)

    def call_everything(seed):
        x = square() + 100 * seed
        large = np.full((300, 700), seed, "f4")  # runs long enough for its plan to be dropped
        for turn in range(30):
            for name in ARGUMENTS:
                extra = {FILLS[name]: seed} if name in FILLS else {}
                assert fuzz.try_call(name, *call_of(name, x, **extra)) == "checked"
            assert (fo.transpose(large[turn % 3 :]) == seed).all()
            assert (fo.pad(large, 1, constant_values=seed) == seed).all()

    with concurrent.futures.ThreadPoolExecutor(9) as pool, contextlib.ExitStack() as cleanup:
        emptier = pool.submit(empty_the_cache)
        cleanup.callback(stop.set)
        list(pool.map(call_everything, range(8)))
    emptier.result()


@pytest.mark.parametrize("empties", [False, True])
def test_threads_share_plans_whose_lengths_keep_changing(empties):
    """Without the GIL, each call may free the piece or the entry that another is just reading."""
    x = np.arange(400.0).reshape(100, 4)

    def call_quickly(seed):
        inputs = [(np.arange(count), x[:count]) for count in range(2 + seed, 40, 3)]
        for _ in range(100 if empties else 1000):
            taken = [fo.gather(x, indices) for indices, _ in inputs * 4]
            joined = [fo.concatenate([rows, rows]) for _, rows in inputs]
            if empties:
                cache.clear()
        for (_, rows), one, two in zip(inputs, taken, joined):
            np.testing.assert_array_equal(one, rows)
            np.testing.assert_array_equal(two, np.concatenate([rows, rows]))

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(call_quickly, range(4)))


def count_plans(*functions):
    """Make the calls from an empty cache, and count the different plans that they run."""
    cache.clear()
    return len({id(plan) for plan in cache.plans_of(lambda: [call() for call in functions])})


def test_plans_that_differ_only_in_a_fixed_length_are_all_kept():
    x = np.arange(216).reshape(6, 6, 6)

    def cut(count, columns):
        origins = np.ones((count, columns), np.intp)
        expected = [x[(..., *[slice(1, 3)] * columns)]] * count
        return lambda: np.testing.assert_array_equal(fo.extract_patches(x, origins, 2), expected)

    assert count_plans(cut(4, 2), *[cut(count, 3) for count in (4, 4, 5, 6, 7)]) == 2
    assert count_plans(*[cut(4, 2), cut(4, 3)] * 10) <= 3


@pytest.mark.parametrize("kind", [int, float, np.float32, np.uint8])
@pytest.mark.parametrize("dtype", ["f4", "i2"])
@pytest.mark.parametrize("name", FILLS)
def test_one_plan_serves_every_fill_of_a_type(name, dtype, kind):
    def call(value):
        args, options = call_of(name, square(dtype), **{FILLS[name]: kind(value)})
        assert fuzz.try_call(name, args, options) == "checked"
        return lambda: getattr(fo, name)(*args, **options)

    assert count_plans(*map(call, [1, 2, 2, 99, 1])) == 1


def test_one_plan_serves_every_integer_scale_and_scattered_value():
    x, target, results = square(), np.zeros(4, "i2"), []
    scalings = [lambda n=n: results.append(fo.to_plain(x, scale=n, shift=-n)) for n in range(1, 9)]
    assert count_plans(*scalings) == 1
    np.testing.assert_array_equal(results, [x * n - n for n in range(1, 9)])
    assert count_plans(*[lambda n=n: fo.scatter_add(target, ROWS, n) for n in range(1, 9)]) == 1
    assert target.tolist() == [36, 72, 0, 36]


def test_a_scalar_that_does_not_fit_is_refused_by_a_shared_plan():
    x, out = np.ones(2, "u1"), np.zeros(4, "u1")
    fo.pad(x, 1, constant_values=7, out=out)
    fo.scatter_add(out, [0], 1)
    for value in (256, -1, 2**70):
        with pytest.raises(ValueError, match="cannot hold"):
            fo.pad(x, 1, constant_values=value, out=out)
        with pytest.raises(ValueError, match="cannot hold"):
            fo.scatter_add(out, [0], value)
    assert out.tolist() == [8, 1, 1, 7]


def test_equal_datetime_dtypes_share_a_plan():
    def pad(unit, day):
        x, fill = np.zeros(3, f"M8[{unit}]"), np.datetime64(day, "D")
        return lambda: np.testing.assert_equal(fo.pad(x, 1, constant_values=fill)[0], fill)

    assert count_plans(*map(pad, ["s", "ms", "2s"] * 3, range(1, 10))) == 3


def stitch_twice(patches, origins, shape=(4, 9), dtype="f4", axes=(1,), weights=None):
    """Hold two new stitchers to the docs and the reference; return the verdict."""
    parts = shape, dtype, axes, weights, patches, origins
    fuzz.try_stitcher(*parts)
    return fuzz.try_stitcher(*parts)


def patches_of(count, length=4, dtype="f4"):
    return (np.arange(count * 4 * length) % 100).reshape(count, 4, length).astype(dtype)


def test_a_stitcher_takes_any_number_of_patches_with_one_plan():
    plans = []
    for count in (2, 7, 3, 300):
        stitcher, batch = fo.Stitcher((4, 9)), (patches_of(count), np.arange(count) % 6)
        plans.append(cache.plans_of(lambda: stitcher.add(*batch))[-1])  # noqa: B023
        assert stitch_twice(*batch, axes=None) == "checked"
    assert "OverlapWriter" in repr(plans[0]) and len(set(plans)) == 1


def test_stitched_batches_that_look_alike():
    x, origins = patches_of(3), np.array([[0], [2], [5]])
    views = [x, x[::-1], x[..., ::-1], x.transpose(0, 2, 1), np.broadcast_to(x[0, 0], x.shape)]
    views += [x.astype(dtype) for dtype in (">f4", "i4", "f2", ml_dtypes.bfloat16, "i2", "u1", "?")]
    views += [at_offset(x, 1), patches_of(3, 5), patches_of(3, 1)]
    for view in views + views[::-1]:
        for rows in (origins, origins[:, 0], origins[::-1], origins.astype(">i8"), origins[:1]):
            assert stitch_twice(view[: len(rows)], rows) == "checked"
        for rows in (origins[:2], origins.repeat(2, 0), origins.repeat(2, 1), origins * 1.0):
            assert stitch_twice(view, rows) == "refused"
    for origins[1], axes, verdict in [
        (2, None, "checked"),
        (9, 1, "checked"),
        (9, None, "refused"),
    ]:
        assert stitch_twice(x, origins, axes=axes) == verdict


def test_stitchers_that_look_alike():
    batch, shape, weights = (patches_of(3), [0, 2, 3]), [4, 9], np.ones(4)
    for shape[1], verdict in [(9, "checked"), (9.0, "refused"), (1, "checked"), (True, "refused")]:
        assert stitch_twice(*batch, shape=shape) == verdict
    for axes, verdict in [(1, "checked"), (True, "refused"), (0, "refused"), (-1, "checked")]:
        assert stitch_twice(*batch, axes=axes) == verdict
    for dtype in ("f4", ">f4", "i4", "f8", "u1"):
        assert stitch_twice(*batch, dtype=dtype) == "checked"
    for weights[0], verdict in [
        (1, "checked"),
        (3, "checked"),
        (-1e-17, "checked"),
        (-1, "refused"),
    ]:
        assert stitch_twice(*batch, weights=weights) == verdict
