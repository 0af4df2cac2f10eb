"""Calls that differ only in what a plan leaves free share that plan, and no others do."""

import fuzz
import ml_dtypes
import numpy as np
import pytest
from lookalikes import FILLS, ROWS, at_offset, call_of, square

import fastops as fo
from fastops._engine import cache

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")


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
