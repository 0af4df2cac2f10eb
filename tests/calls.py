"""Draws a valid call of each operator, and checks one against the reference."""

import math

import awkward
import index_calls
import join_calls
import numpy as np
import pool_calls
import reference
import tile_calls

import fastops as fo

MODES = ["constant", "constant", "edge", "reflect", "symmetric", "wrap"]
INDEX_MODES = ["raise", "raise", "wrap", "clip", "drop"]
IN_PLACE = ("scatter", "scatter_add")
WITHOUT_OUT = (*IN_PLACE, "group_indices", "tile_origins")
MOVERS = ("gather", "pad", "pad_spatial", "sliding_window", "extract_patches")


def _any_shape(draw, most=None):
    return () if draw.random() < 0.01 else awkward.shape(draw, most=most)


def _number(draw):
    """Draw a fill that every dtype can hold."""
    return int(awkward.generator(draw).integers(1, 99))


def _broadcastable(draw, shape):
    own = [n if draw.random() < 0.4 else 1 for n in shape]
    return tuple(own[draw.randint(0, len(shape)) // 2 :])


def _fill(draw, shape, dtype):
    """Draw no fill, one, or an array of them that broadcasts to `shape`."""
    if draw.random() < 0.7:
        return draw.choice([None, _number(draw)])
    own = _broadcastable(draw, shape)
    if dtype in awkward.OPAQUE and dtype.kind != "b":
        return awkward.array(draw, own, dtype)
    return awkward.array(draw, own, draw.choice(awkward.REALS), "small")


def _conversion(draw, shape):
    """Return the source's dtype, the style of its values, and the conversion's arguments."""
    if draw.random() < 0.55:
        return draw.choice(awkward.MOVABLE), "bits", {}
    options, sources, targets = {}, [*awkward.REALS, np.dtype(bool)], awkward.REALS
    if draw.random() < 0.12:
        sources = targets = awkward.COMPLEX
    if draw.random() < 0.8:
        options["dtype"] = draw.choice(targets)
    for name in ("scale", "shift"):
        if draw.random() < 0.2:
            options[name] = draw.choice([0.5, -3, 1 / 255]) * (1 + _number(draw) % 3)
        elif draw.random() < 0.25:
            own = _broadcastable(draw, shape)
            options[name] = awkward.array(draw, own, draw.choice(awkward.FLOATS), "real")
    return draw.choice(sources), draw.choice(["bits", "real"]), options


def _summation(draw):
    """Return the dtype of an adjoint's terms, and now and then another for their sum."""
    if draw.random() < 0.55:
        return draw.choice(awkward.ADDABLE), {}
    source = draw.choice([*awkward.ADDABLE, np.dtype(bool)])
    targets = [d for d in awkward.ADDABLE if source.kind in "biu" or reference.same_kind(source, d)]
    return source, {"dtype": draw.choice(targets)}


def _exact_style(options):
    """Return a style of values whose sums do not depend on the order of the additions."""
    wraps = "scale" not in options and "dtype" in options and options["dtype"].kind in "iu"
    return "whole" if wraps or not options else "small"


def to_plain(draw):
    shape = _any_shape(draw)
    dtype, style, options = _conversion(draw, shape)
    return [awkward.operand(draw, shape, dtype, style, 0.5)], options


def transpose(draw):
    shape = _any_shape(draw)
    axes = draw.sample(range(len(shape)), len(shape))
    dtype, style, options = _conversion(draw, [shape[axis] for axis in axes])
    return [awkward.operand(draw, shape, dtype, style), axes], options


def reorder(draw):
    shape = awkward.shape(draw)
    layout = awkward.tag(draw, len(shape))
    if math.prod(reference.physical_index(layout, shape)[0]) > 400_000:
        return reorder(draw)
    dtype, style, options = _conversion(draw, shape)
    return [awkward.operand(draw, shape, dtype, style, 0.4), layout], options


def add_n(draw):
    count = draw.choice([1, 2, 2, 3, 4, 8, 9, 19])
    shape = _any_shape(draw, 3000 if count > 4 else None)
    dtypes, options = [draw.choice(awkward.ADDABLE)] * count, {}
    if dtypes[0].kind == "c":
        dtypes[1:] = draw.choices([dtypes[0]] * 4 + [np.dtype("c16"), np.dtype("f4")], k=count - 1)
    elif draw.random() < 0.4:
        pool = draw.choice([awkward.REALS, awkward.INTEGERS])
        dtypes, options = draw.choices(pool, k=count), {"dtype": draw.choice(pool)}
    share = draw.choice([0, 0, 0.4, 1])
    layout = awkward.tag(draw, len(shape)) if shape and draw.random() < 0.5 else None
    arrays = [awkward.array(draw, shape, dtype, "real") for dtype in dtypes]
    if draw.random() < 0.3:
        arrays = [x.copy() for x in arrays]
    arrays = [
        awkward.blocked(draw, x, layout) if shape and draw.random() < share else x for x in arrays
    ]
    scales = awkward.generator(draw).uniform(-2, 2, count).tolist()
    return [arrays, scales if draw.random() < 0.4 else None], options


def _indices(draw, shape, length, mode):
    rng, dtype = awkward.generator(draw), draw.choice(awkward.INTEGERS + [np.dtype("i8")] * 8)
    dtype = draw.choice([dtype, dtype, np.dtype("i4"), dtype.newbyteorder()])
    limits = np.iinfo(dtype)
    low, high = draw.choice([0, 0, -length]), draw.choice([length, length, length, 1])
    if mode != "raise":
        low, high = draw.choice([(low, high), (-3 * length, 3 * length), (-(2**63), 2**64)])
    if mode == "drop" and draw.random() < 0.6:
        low, high = -1, length + 1
    low, high = max(low, limits.min), min(high - 1, limits.max)
    values = rng.integers(low, max(low, high), shape, reference.native(dtype), endpoint=True)
    if draw.random() < 0.2:
        values = np.sort(values, None).reshape(shape)
    return awkward.view(draw, values.astype(dtype))


def _lookup(draw):
    """Return a table's shape, indices, the axis, the options, and the gather's shape."""
    shape, mode = awkward.shape(draw), draw.choice(INDEX_MODES)
    form = draw.choice(["rows", "rows", "rows", "elementwise", "several axes"])
    axis = draw.choice([0, draw.randrange(len(shape))])
    end = min(axis + draw.randint(1, 3), len(shape)) if form == "several axes" else axis + 1
    before, lengths, after = shape[:axis], shape[axis:end], shape[end:]
    most = max(1, draw.choice([2000, 60000]) // max(1, math.prod(before + after)))
    own = awkward.shape(draw, 1 if form == "elementwise" else draw.choice([0, 1, 1, 1, 2]), most)
    own = own if all(lengths) or mode == "drop" else (0,)
    batch_dims, gathered = draw.choice([0, draw.randint(0, axis)]), before + own + after
    listed, options = shape[:batch_dims] + own, {"batch_dims": batch_dims, "mode": mode}
    if form == "elementwise":
        listed = [n if k == axis or draw.random() < 0.8 else 1 for k, n in enumerate(gathered)]
        options = {"mode": mode, "elementwise": True}
    axis -= draw.choice([0, len(shape)])
    if form != "several axes":
        return shape, _indices(draw, tuple(listed), lengths[0], mode), axis, options, gathered
    shapes = [listed] + [draw.choice([listed, _broadcastable(draw, listed)]) for _ in lengths[1:]]
    draw.shuffle(shapes)
    indices = tuple(_indices(draw, each, n, mode) for each, n in zip(shapes, lengths))
    return shape, indices, tuple(range(axis, axis + len(lengths))), options, gathered


def gather(draw):
    shape, indices, axis, options, gathered = _lookup(draw)
    dtype, style, conversion = _conversion(draw, gathered)
    return [awkward.operand(draw, shape, dtype, style), indices, axis], options | conversion


def gather_grad(draw):
    shape, indices, axis, options, gathered = _lookup(draw)
    dtype, summation = _summation(draw)
    return [awkward.array(draw, gathered, dtype, "real"), indices, shape, axis], options | summation


def scatter_add(draw):
    shape, indices, axis, options, gathered = _lookup(draw)
    dtype = draw.choice(awkward.ADDABLE)
    others = [d for d in [*awkward.ADDABLE, np.dtype(bool)] if reference.same_kind(d, dtype)]
    if draw.random() < 0.3:
        gathered = tuple(draw.choice([1, n]) for n in gathered)[draw.randint(0, len(gathered)) :]
    values = awkward.array(draw, gathered, draw.choice([dtype, draw.choice(others)]), "real")
    if draw.random() < 0.1:
        values = _number(draw) if dtype.kind in "iu" else _number(draw) / 7
    target = awkward.values(draw, shape, dtype, "real")
    target = (awkward.blocked if draw.random() < 0.15 else awkward.view)(draw, target)
    return [target, indices, values, axis], options


def gather_sum(draw):
    shape = awkward.shape(draw, draw.randint(1, 3))
    most = max(1, 100_000 // max(1, math.prod(shape[1:])))
    count = draw.randint(0, min(most, draw.choice([10, 100, 3000]))) if shape[0] else 0
    cuts = awkward.generator(draw).integers(0, count + 1, min(most, draw.choice([0, 3, 40])))
    offsets = np.array([0, *sorted(cuts), count], draw.choice(["i8", "i4", "u2"]))
    x = awkward.operand(draw, shape, draw.choice([*awkward.FLOATS, np.dtype(">f4")]), "real")
    weights = awkward.array(draw, (count,), np.dtype("f4"), "real") if draw.random() < 0.5 else None
    return [x, _indices(draw, (count,), shape[0], "raise"), offsets], {"weights": weights}


def _pad_widths(draw, shape, mode):
    pairs, room = [], 150_000 // max(1, math.prod(max(n, 1) for n in shape))
    for n in shape:
        pair = [draw.choice([0, 1, 1, 2, 3, 20, 3 * n + 1, -1, -(n // 2)]) for _ in range(2)]
        growth = -(-(n + sum(pair)) // max(n, 1))
        kept = n + (sum(pair) if mode == "constant" else sum(min(width, 0) for width in pair))
        if draw.random() < 0.4 or kept < (mode != "constant") or growth > room:
            pair, growth = [0, 0], 1
        room //= max(growth, 1)
        pairs.append(pair)
    return pairs


def _padded(shape, pairs):
    return tuple(n + sum(pair) for n, pair in zip(shape, pairs))


def pad(draw):
    shape, mode = _any_shape(draw), draw.choice(MODES)
    n = _number(draw)
    fills = draw.choice([0, n, n, (n, 2), [(n + k, k + 11) for k in range(len(shape))] or n])
    pairs = _pad_widths(draw, shape, mode)
    dtype, style, conversion = _conversion(draw, _padded(shape, pairs))
    x = awkward.operand(draw, shape, dtype, style)
    return [x, pairs, mode], {"constant_values": fills} | conversion


def pad_spatial(draw):
    data_format = draw.choice(["NCL", "NCHW", "NCDHW", "NLC", "nhwc", "NDHWC", "HW", "CHW", "HWC"])
    letters = data_format.upper()
    shape = tuple(max(n, 1) for n in awkward.shape(draw, len(letters), 2000))
    pairs = [[0, 0] if c in "NC" else [draw.randint(0, 3), draw.randint(0, 3)] for c in letters]
    widths = np.ravel([pair for pair, c in zip(pairs, letters) if c not in "NC"][::-1])
    mode, value = draw.choice([*MODES, "replicate", "circular"]), _number(draw)
    if "C" in letters and draw.random() < 0.5:
        value = awkward.array(draw, (shape[letters.index("C")],), np.dtype("i2"), "small")
        value = draw.choice([value, value.tolist()])
    dtype, style, conversion = _conversion(draw, _padded(shape, pairs))
    return [
        awkward.operand(draw, shape, dtype, style),
        widths,
        mode,
        value,
        data_format,
    ], conversion


def pad_grad(draw):
    shape, mode = _any_shape(draw), draw.choice(MODES)
    pairs = _pad_widths(draw, shape, mode)
    dtype, summation = _summation(draw)
    grad = awkward.operand(draw, _padded(shape, pairs), dtype, _exact_style(summation))
    return [grad, pairs, mode], summation


def _windows(draw):
    """Return an array's shape, a kernel, the options, and the windows' shape."""
    shape = awkward.shape(draw, draw.randint(1, 5), draw.choice([60, 2000, 12000]))
    axes = sorted(draw.sample(range(len(shape)), draw.randint(1, min(3, len(shape)))))
    axes = draw.choice([axes, list(range(len(shape) - len(axes), len(shape)))])
    kernel, padding, stride, dilation = [], [], [], []
    positions, padded = list(shape), draw.random() < 0.7
    for axis in axes:
        pair = [draw.choice([0, 1, 1, 2, 3, 11]) * padded for _ in range(2)]
        room, gap = shape[axis] + sum(pair), draw.choice([1, 1, 1, 2, 3])
        size = min(draw.choice([1, 2, 3, 3, 3, 4, 7, 16, 70]), (room - 1) // gap + 1)
        step = draw.choice([1, 1, 1, 2, 2, 3, max(size, 1), 9])
        positions[axis] = (room - gap * (size - 1) - 1) // step + 1
        for values, value in zip((kernel, padding, stride, dilation), (size, pair, step, gap)):
            values.append(value)
    if min(kernel) < 1 or math.prod(positions) * math.prod(kernel) > 200_000:
        return _windows(draw)
    order = draw.choice(["windows", "columns", "patches"])
    at = reference.kernel_axes_of(axes, len(shape), order)[0]
    options = {"padding": padding, "stride": stride, "dilation": dilation, "axes": axes}
    options |= {"mode": draw.choice(MODES) if all(shape) else "constant", "order": order}
    return shape, kernel, options, (*positions[:at], *kernel, *positions[at:])


def sliding_window(draw):
    shape, kernel, options, windows = _windows(draw)
    dtype, style, conversion = _conversion(draw, windows)
    x = awkward.operand(draw, shape, dtype, style)
    return [x, kernel], options | conversion | {"constant_values": _fill(draw, windows, dtype)}


def sliding_window_transpose(draw):
    shape, kernel, options, windows = _windows(draw)
    dtype, summation = _summation(draw)
    exact = options["mode"] != "constant"  # The order in which borders are added is not fixed.
    if draw.random() < 0.35:
        own, rng = draw.choice([(), _broadcastable(draw, windows)]), awkward.generator(draw)
        scale = np.asarray(rng.choice([0.5, 1], own) if exact else rng.uniform(0.1, 2, own))
        scale = awkward.view(draw, scale.astype(draw.choice(awkward.FLOATS)))
        summation["scale"] = scale if own else float(scale)
        if dtype.kind != "c" and draw.random() < 0.3:
            summation["dtype"] = draw.choice(awkward.REALS)
    x = awkward.operand(draw, windows, dtype, _exact_style(summation) if exact else "real", 0.03)
    return [x, [shape[axis] for axis in options["axes"]], kernel], options | summation


def tiles(draw):
    """Return a shape, its windowed axes, origins, and the patches' shape."""
    shape = tuple(max(n, 1) for n in awkward.shape(draw, draw.randint(1, 4), 12000))
    axes = sorted(draw.sample(range(len(shape)), draw.randint(1, min(3, len(shape)))))
    patch = [draw.randint(1, n + 2) if axis in axes else n for axis, n in enumerate(shape)]
    count = min(draw.choice([0, 1, 3, 12]), 60_000 // math.prod(patch))
    low, high = [-patch[axis] - 1 for axis in axes], [shape[axis] + 2 for axis in axes]
    origins = awkward.generator(draw).integers(low, high, (count, len(axes)))
    origins = origins.astype(draw.choice(["i8", "i4"]))
    return shape, axes, awkward.view(draw, origins), (count, *patch)


def extract_patches(draw):
    shape, axes, origins, patches = tiles(draw)
    dtype, style, conversion = _conversion(draw, patches)
    x = awkward.operand(draw, shape, dtype, style)
    options = {
        "axes": axes,
        "mode": draw.choice(MODES),
        "constant_values": _fill(draw, patches, dtype),
    }
    return [x, origins, [patches[1 + axis] for axis in axes]], options | conversion


def tile_origins(draw):
    shape = awkward.shape(draw, draw.randint(1, 3), 3000)
    size, stride = ([draw.randint(1, n + 2) for n in shape] for _ in range(2))
    return [shape, size, draw.choice([None, stride])], {}


DRAWS = {
    function.__name__: function
    for function in (
        to_plain, transpose, reorder, add_n, gather, gather_grad, scatter_add, gather_sum, pad,
        pad_spatial, pad_grad, sliding_window, sliding_window_transpose, extract_patches,
        tile_origins,
    )
}  # fmt: skip
DRAWS |= join_calls.DRAWS
DRAWS |= index_calls.DRAWS
DRAWS |= pool_calls.DRAWS
DRAWS |= tile_calls.DRAWS


def assert_same(actual, expected, exact_nans=False):
    """Compare dtype, shape and bits; any NaN equals any other, unless the data was only moved."""
    if type(expected) is tuple:
        assert type(actual) is tuple
        for parts in zip(actual, expected, strict=True):
            assert_same(*parts, exact_nans)
        return
    if isinstance(expected, reference.Bounds):
        expected = expected.nearest(actual)
    if isinstance(expected, reference.Blocked):
        assert (actual.layout, actual.shape) == (fo.Layout(expected.tag), expected.shape)
        actual, expected = actual.data, expected.data
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if not actual.nbytes:
        return
    bits = f"V{actual.itemsize}"
    same = actual.view(bits) == expected.view(bits)
    if not exact_nans and (actual.dtype.kind in "fc" or reference.is_half(actual.dtype)):
        same |= (actual != actual) & (expected != expected)
    wrong = np.argwhere(~same)
    assert not len(wrong), (
        f"{len(wrong)} differ, first at {wrong[0]}: {actual[~same][:4]} != {expected[~same][:4]}"
    )


def only_moves(name, options):
    return name in MOVERS and all(options.get(key) is None for key in ("dtype", "scale", "shift"))


def part_of(result, part=0):
    """Return one of a pair of results, or the only one."""
    return result[part] if type(result) is tuple else result


def stored(x):
    """Return the ndarray that holds a plain or blocked array's elements."""
    return x.data if isinstance(x, fo.BlockedArray) else x


def snapshot(arguments):
    """Return the bytes in and around every array among the arguments."""
    found = []
    for x in map(stored, arguments):
        if isinstance(x, list | tuple):
            found += snapshot(x)
        elif isinstance(x, np.ndarray) and x.itemsize and not x.dtype.hasobject:
            found.append(awkward.surroundings(np.asarray(x)).tobytes())
    return found


def _check_once(name, draw):
    """Check one call, allocated and then into `out`; return the allocated result, and its bytes."""
    args, options = DRAWS[name](draw)
    inputs = [*args[name in IN_PLACE :], *options.values()]
    before, exact_nans = snapshot(inputs), only_moves(name, options)
    expected = getattr(reference, name)(*args, **options)
    result = getattr(fo, name)(*args, **options)
    assert_same(reference.logical(result) if name in IN_PLACE else result, expected, exact_nans)
    result = part_of(result)
    data = stored(result)
    if name in IN_PLACE:
        assert result is args[0]
        awkward.assert_untouched(data)
    else:
        assert type(data) is np.ndarray and data.flags.owndata
        assert data.flags.c_contiguous or (name.startswith("pad") and data.flags.f_contiguous)
    if name not in WITHOUT_OUT:
        out = awkward.buffer(draw, data.shape, data.dtype)
        if data is not result:
            out = fo.BlockedArray(out, result.layout, result.shape)
        returned = getattr(fo, name)(*args, **options, out=out)
        assert part_of(returned) is out
        assert_same(returned, expected, exact_nans)
        awkward.assert_untouched(stored(out))
    assert snapshot(inputs) == before, "an input was modified"
    return data, data.tobytes()


def check(name, draw):
    """Compare a drawn call with the reference, and then the same call on other data.

    The second has the shapes, strides and dtypes of the first, so it runs the cached plans.
    """
    with np.errstate(all="ignore"):
        first, kept = _check_once(name, awkward.replay(draw, 0))
        _check_once(name, awkward.replay(draw, 1))
    assert first.tobytes() == kept, "a later call changed an earlier result"
