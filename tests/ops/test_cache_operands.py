"""Calls whose arrays look alike and differ must not share what a plan remembers.

Each test makes such calls in turn. `fuzz.try_call` holds each to the docs and the reference.
"""

import calls
import fuzz
import ml_dtypes
import numpy as np
import pytest
import validity
from lookalikes import (
    CONVERTING,
    FACTORS,
    FILLS,
    INDEXED,
    ROWS,
    WITH_ARRAYS,
    WITH_OUT,
    at_offset,
    call_of,
    in_both_orders,
    square,
    twice,
)
from numpy.lib.stride_tricks import as_strided

import fastops as fo

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")


def out_for(name, x, data=None):
    """Return an `out` for the operator's call on `x`: zeros, or the start of `data`."""
    call = validity.judge(name, *call_of(name, x))
    data = np.zeros(64, call.dtype) if data is None else data
    data = data[: np.prod(call.stored_shape)].reshape(call.stored_shape)
    return fo.BlockedArray(data, call.tag, call.shape) if call.tag else data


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
