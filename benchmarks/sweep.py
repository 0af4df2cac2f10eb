"""Time fresh random calls of every operator against NumPy's best idiom."""

import argparse
import functools
import itertools
import math
import operator
import random
import statistics
from functools import partial

import numpy as np
import timing
from drawing import add_seed_option, repeated
from numpy.lib.stride_tricks import sliding_window_view

import fastops as fo

MOVED = ["u1", "i2", "f4", "f4", "f8", "c16", "S3", "S12"]
ADDED = ["i1", "i4", "f2", "f4", "f4", "f8", "c16"]
ORDERED = ["i1", "i4", "f2", "f4", "f4", "f8"]
UFUNCS = {"sum": np.add, "mean": np.add, "max": np.maximum, "min": np.minimum}
MODES = ["constant", "edge", "reflect", "symmetric", "wrap"]
VIEWS = ["C", "C", "C", "Fortran", "reversed", "stepped", "broadcast"]
SIZES = (3e4, 1e8)  # bytes of the least and the largest arrays
BURST = 0.002  # seconds of calls in a round


class Draw(random.Random):
    """The random choices of one case, and notes that describe them.

    Floats are small whole numbers, whose sums are the same in any order. With `fractions` they
    are not, so that another order of additions shows in the bits.
    """

    def __init__(self, seed: int, case: int, sizes=SIZES, fractions: bool = False) -> None:
        super().__init__(f"{seed} {case}")
        least, most = sizes
        self.fractions = fractions
        self.size = least * (most / least) ** self.random()
        self.rng = np.random.default_rng(self.getrandbits(32))
        self.notes: list[object] = []

    def __new__(cls, *_, **__):
        return super().__new__(cls)

    def shape(self, dtype, shrink=1, least_rank=1) -> tuple[int, ...]:
        left = max(self.size / np.dtype(dtype).itemsize / shrink, 1)
        lengths = []
        for remaining in range(self.randint(least_rank, 6), 1, -1):
            lengths.append(max(1, round(min(left ** min(1, self.uniform(0, 2 / remaining)), 5000))))
            left /= lengths[-1]
        lengths.append(max(1, round(left)))
        self.shuffle(lengths)
        return tuple(lengths)

    def array(self, shape, dtype, views=VIEWS) -> np.ndarray:
        return self.recipe(shape, dtype, views)()

    def recipe(self, shape, dtype, views):
        """Return a function that makes the same array, with the same strides, on every call."""
        view, axis = self.choice(views), self.randrange(len(shape))
        stored = list(shape)
        stored[axis] = {"stepped": 2 * shape[axis], "broadcast": 1}.get(view, shape[axis])
        pattern = self.rng.integers(1, 9, 1009).astype(dtype)
        if self.fractions and pattern.dtype.kind in "fc":
            pattern /= 7
        step = {"reversed": -1, "stepped": 2}.get(view, 1)
        self.notes.append(
            f"{dtype}{list(shape)} {view}" + (f" {axis}" if view[0].islower() else "")
        )

        def make():
            x = (
                repeated(pattern, stored[::-1]).T
                if view == "Fortran"
                else repeated(pattern, stored)
            )
            x = x[(*[slice(None)] * axis, slice(None, None, step))]
            return np.broadcast_to(x, shape) if view == "broadcast" else x

        return make

    def note(self, value):
        self.notes.append(value)
        return value


def _copy(draw, shape, axes):
    dtype = draw.choice(MOVED)
    if draw.random() < 0.6:
        x = draw.array(shape(dtype), dtype)
        order = axes(x.ndim)
        return partial(fo.transpose, x, order), x.transpose(order).copy
    dtype = draw.choice(["u1", "i2", "f2", "f4", "f8"])
    x = draw.array(shape(dtype), dtype)
    order, to = axes(x.ndim), draw.note(draw.choice(["u1", "f2", "f4", "f4"]))
    compute = "f8" if dtype == "f8" else "f4"

    def numpy():
        scaled = np.multiply(x.transpose(order), 2, dtype=compute, order="C")
        if to == "u1":
            np.clip(np.rint(scaled, out=scaled), 0, 255, out=scaled)
        return scaled.astype(to, copy=False)

    return partial(fo.transpose, x, order, dtype=to, scale=2.0), numpy


def transpose(draw):
    return _copy(
        draw, partial(draw.shape, least_rank=2), lambda n: draw.note(draw.sample(range(n), n))
    )


def _blocks(draw, shape):
    """Return a tag, and NumPy's ways into and out of that layout."""
    axis = draw.choice([k for k, n in enumerate(shape) if n >= min(4, max(shape))])
    block, letters = draw.choice([4, 8, 16]), "abcdef"[: len(shape)]

    def into(x):
        if shape[axis] % block:
            x = np.pad(
                x,
                [(0, -n % block * (k == axis)) for k, n in enumerate(shape)],
                constant_values=np.zeros((), x.dtype),
            )
        return np.moveaxis(
            x.reshape(*shape[:axis], -1, block, *shape[axis + 1 :]), axis + 1, -1
        ).copy()

    def back(data):
        whole = np.moveaxis(data, -1, axis + 1).reshape(*shape[:axis], -1, *shape[axis + 1 :])
        x = whole[tuple(map(slice, shape))]
        return x.copy() if np.may_share_memory(x, data) else np.ascontiguousarray(x)

    return draw.note(f"{letters}{block}{letters[axis]}"), into, back


def reorder(draw):
    dtype = draw.choice(MOVED)
    x = draw.array(draw.shape(dtype, least_rank=2), dtype)
    tag, into, _ = _blocks(draw, x.shape)
    return lambda: fo.reorder(x, tag).data, partial(into, x)


def to_plain(draw):
    if draw.random() < 0.5:
        return _copy(draw, draw.shape, lambda n: tuple(range(n)))
    dtype = draw.choice(MOVED)
    x = draw.array(draw.shape(dtype, least_rank=2), dtype, ["C"])
    tag, _, back = _blocks(draw, x.shape)
    blocked = fo.reorder(x, tag)
    return partial(fo.to_plain, blocked), partial(back, blocked.data)


def add_n(draw):
    dtype, count = draw.choice(ADDED), draw.choice([2, 3, 4, 8])
    shape = draw.shape(dtype)
    arrays = [draw.array(shape, dtype, ["C"] * 6 + VIEWS) for _ in range(count)]
    return partial(fo.add_n, arrays), lambda: functools.reduce(
        operator.iadd, arrays[2:], np.add(arrays[0], arrays[1], order="C")
    )


def _lookup(draw, dtype):
    shape = draw.shape(dtype)
    axis = draw.note(draw.randrange(len(shape)))
    count = draw.note(max(1, round(shape[axis] * draw.choice([0.3, 1, 1]))))
    indices = draw.rng.integers(0, shape[axis], count, draw.choice(["i4", "i8"]))
    return (
        shape,
        axis,
        indices,
        (*[slice(None)] * axis, indices),
        (*shape[:axis], count, *shape[axis + 1 :]),
    )


def gather(draw):
    dtype = draw.choice(MOVED)
    shape, axis, indices, index, _ = _lookup(draw, dtype)
    x = draw.array(shape, dtype)
    return (
        partial(fo.gather, x, indices, axis),
        partial(np.take, x, indices, axis),
        lambda: np.ascontiguousarray(x[index]),
    )


def scatter_add(draw):
    dtype = draw.choice(ADDED)
    shape, axis, indices, index, gathered = _lookup(draw, dtype)
    make_target, values = draw.recipe(shape, dtype, VIEWS[:-1]), draw.array(gathered, dtype)
    ours, numpys = make_target(), make_target()
    return (
        lambda: fo.scatter_add(ours, indices, values, axis),
        lambda: np.add.at(numpys, index, values) or numpys,
    )


def gather_grad(draw):
    dtype = draw.choice(ADDED)
    shape, axis, indices, index, gathered = _lookup(draw, dtype)
    grad = draw.array(gathered, dtype)

    def numpy():
        result = np.zeros(shape, dtype)
        np.add.at(result, index, grad)
        return result

    return partial(fo.gather_grad, grad, indices, shape, axis), numpy


def gather_sum(draw):
    dtype, size = draw.choice(["f2", "f4", "f8"]), draw.note(draw.choice([2, 5, 30]))
    x = draw.array(draw.shape(dtype), dtype)
    offsets = np.arange(0, len(x) + size, size)
    indices = draw.rng.integers(0, len(x), offsets[-1])
    return partial(fo.gather_sum, x, indices, offsets), lambda: np.add.reduceat(
        x[indices], offsets[:-1]
    )


def _indexing(draw, dtype):
    """Draw the other ways to index: a shape, our arguments, NumPy's index, the gather's shape."""
    shape = draw.shape(dtype, least_rank=2)
    axis = draw.note(draw.randrange(len(shape) - 1))
    if draw.note(draw.choice(["elementwise", "two axes"])) == "elementwise":
        axis += draw.note(draw.randrange(2))
        index = list(np.indices(shape, sparse=True))
        index[axis] = draw.rng.integers(0, shape[axis], shape)
        return shape, index[axis], {"axis": axis, "elementwise": True}, tuple(index), shape
    count = shape[axis] * shape[axis + 1]
    pair = tuple(draw.rng.integers(0, n, count) for n in shape[axis : axis + 2])
    gathered = (*shape[:axis], count, *shape[axis + 2 :])
    return shape, pair, {"axis": (axis, axis + 1)}, (*[slice(None)] * axis, *pair), gathered


def gather_elements(draw):
    dtype = draw.choice(MOVED)
    shape, indices, options, index, _ = _indexing(draw, dtype)
    x = draw.array(shape, dtype)
    return partial(fo.gather, x, indices, **options), lambda: np.ascontiguousarray(x[index])


def gather_or_drop(draw):
    dtype = draw.choice(MOVED)
    shape, axis, indices, _, _ = _lookup(draw, dtype)
    x, indices[::7] = draw.array(shape, dtype), -1

    def numpy():
        result = np.take(x, indices, axis)
        np.moveaxis(result, axis, 0)[indices < 0] = np.zeros((), dtype)
        return result

    return partial(fo.gather, x, indices, axis, mode="drop"), numpy


def scatter(draw):
    reduce = draw.note(draw.choice(["set", "set", "sum", "max", "min"]))
    dtype = draw.choice({"set": MOVED, "sum": ADDED}.get(reduce, ORDERED))
    if draw.random() < 0.6:
        shape, axis, indices, index, gathered = _lookup(draw, dtype)
        options = {"axis": axis}
    else:
        shape, indices, options, index, gathered = _indexing(draw, dtype)
    make_target, values = draw.recipe(shape, dtype, VIEWS[:-1]), draw.array(gathered, dtype)
    ours, numpys = make_target(), make_target()
    write = operator.setitem if reduce == "set" else UFUNCS[reduce].at
    return (
        lambda: fo.scatter(ours, indices, values, reduce=reduce, **options),
        lambda: write(numpys, index, values) or numpys,
    )


def _bags(draw, dtype):
    """Draw a shape, indices and offsets. The bags' size is a power of two, so means are exact."""
    shape = draw.shape(dtype)
    size = min(draw.note(draw.choice([2, 4, 32, 1024])), 1 << shape[0].bit_length())
    offsets = np.arange(0, shape[0] + size, size)
    return shape, draw.rng.integers(0, shape[0], offsets[-1]), offsets, size


def gather_reduce(draw):
    reduce, dtype = draw.note(draw.choice(list(UFUNCS))), draw.choice(ORDERED)
    shape, indices, offsets, size = _bags(draw, dtype)
    x = draw.array(shape, dtype)
    return partial(fo.gather_reduce, x, indices, offsets, reduce), lambda: getattr(np, reduce)(
        x[indices.reshape(-1, size)], 1
    )


def gather_reduce_grad(draw):
    reduce, dtype = draw.note(draw.choice(["sum", "mean"])), draw.choice(["f2", "f4", "f4", "f8"])
    shape, indices, offsets, size = _bags(draw, dtype)
    grad = draw.array((len(offsets) - 1, *shape[1:]), dtype)

    def numpy():
        result = np.zeros(shape, dtype)
        np.add.at(result, indices, np.repeat(grad / size if reduce == "mean" else grad, size, 0))
        return result

    return partial(fo.gather_reduce_grad, grad, indices, offsets, shape, reduce), numpy


def _groups(draw, length):
    """Draw groups that are none of them empty, and whose sums float32 holds exactly."""
    count = max(length // draw.note(draw.choice([2, 30, 5000])), 1)
    groups = np.arange(length) % count
    in_order = draw.note(draw.choice(["sorted", "shuffled", "shuffled"])) == "sorted"
    return np.sort(groups) if in_order else draw.rng.permutation(groups), count


def group_reduce(draw):
    reduce, dtype = draw.note(draw.choice(["sum", "max", "min"])), draw.choice(ORDERED)
    x = draw.array(draw.shape(dtype), dtype)
    axis = draw.note(draw.randrange(x.ndim))
    groups, count = _groups(draw, x.shape[axis])
    result_type, ufunc = getattr(np, reduce)(np.ones(1, dtype)).dtype, UFUNCS[reduce]

    def at():
        shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
        result = np.full(shape, 9 if reduce == "min" else 0, result_type)
        ufunc.at(result, (*[slice(None)] * axis, groups), x)
        return result

    def by_sorting():
        order = np.argsort(groups, kind="stable")
        starts = np.searchsorted(groups[order], np.arange(count))
        return ufunc.reduceat(np.take(x, order, axis), starts, axis, result_type)

    return partial(fo.group_reduce, x, groups, reduce, count=count, axis=axis), at, by_sorting


def group_indices(draw):
    groups, count = _groups(draw, round(draw.size / 8))
    return lambda: fo.group_indices(groups, count)[0], partial(np.argsort, groups, kind="stable")


def _widths(draw, shape):
    chosen = draw.sample(range(len(shape)), draw.randint(1, min(3, len(shape))))
    widths = [
        [min(draw.choice([0, 1, 2, 9]), n - 1) * (k in chosen) for _ in "ab"]
        for k, n in enumerate(shape)
    ]
    return draw.note(widths), draw.note(draw.choice(MODES))


def pad(draw):
    dtype = draw.choice(MOVED)
    x = draw.array(draw.shape(dtype, 2), dtype)
    arguments = x, *_widths(draw, x.shape)
    return partial(fo.pad, *arguments), partial(np.pad, *arguments)


def _members(draw, ragged):
    """Draw a list of arrays that lie alike. `ragged(ndim)` says along which axes they differ."""
    dtype, count = draw.choice(MOVED), draw.note(draw.choice([2, 3, 4, 9, 40]))
    x = draw.array(draw.shape(dtype, count), dtype)
    axes = draw.note(ragged(x.ndim))
    lengths = [
        [draw.randint((n + 1) // 2, n) if axis in axes else n for axis, n in enumerate(x.shape)]
        for _ in range(count)
    ]
    return [x[tuple(map(slice, own))] for own in lengths], axes


def concatenate(draw):
    arrays, (axis,) = _members(draw, lambda ndim: [draw.randrange(ndim)])
    return partial(fo.concatenate, arrays, axis), partial(np.concatenate, arrays, axis)


def stack(draw):
    arrays, _ = _members(draw, lambda _: [])
    axis = draw.note(draw.randint(0, arrays[0].ndim))
    return partial(fo.stack, arrays, axis), partial(np.stack, arrays, axis)


def pad_stack(draw):
    arrays, _ = _members(draw, lambda ndim: draw.sample(range(ndim), min(ndim, 2)))

    def numpy():
        shape = map(max, zip(*[x.shape for x in arrays]))
        batch = np.zeros((len(arrays), *shape), arrays[0].dtype)
        for x, slot in zip(arrays, batch):
            slot[tuple(map(slice, x.shape))] = x
        return batch

    return partial(fo.pad_stack, arrays), numpy


def pad_grad(draw):
    dtype = draw.choice(ADDED)
    shape = draw.shape(dtype, 2)
    widths, mode = _widths(draw, shape)
    grad = draw.array([n + sum(pair) for n, pair in zip(shape, widths)], dtype)

    def numpy():
        sums = grad if mode == "constant" else grad.copy()
        for axis, (n, (before, after)) in enumerate(zip(shape, widths)):
            lines = np.moveaxis(sums, axis, 0)
            if mode != "constant" and before + after:
                for outside in (*range(-before, 0), *range(n, n + after)):
                    mirror = -1 - outside if outside < 0 else 2 * n - 1 - outside
                    inside = {
                        "edge": min(max(outside, 0), n - 1),
                        "wrap": outside % n,
                        "symmetric": mirror,
                    }
                    lines[before + inside.get(mode, mirror + (1 if outside < 0 else -1))] += lines[
                        before + outside
                    ]
            sums = np.moveaxis(lines[before : before + n], 0, axis)
        return sums.copy()

    return partial(fo.pad_grad, grad, widths, mode), numpy


def _windows(draw, dtype):
    count, size, step = (
        draw.choice([1, 2, 2, 3]),
        draw.choice([2, 3, 3, 5]),
        draw.choice([1, 1, 2, 3]),
    )
    shape = draw.shape(dtype, (size / step) ** count if size > step else 1, count)
    axes = sorted(draw.sample(range(len(shape)), count))
    kernel = [min(size, shape[axis]) for axis in axes]
    order, padding = draw.choice(["windows", "columns", "patches"]), draw.choice([0, 1])
    options = draw.note({"stride": step, "padding": padding, "axes": axes, "order": order})
    first = {"windows": len(shape), "columns": axes[0], "patches": axes[-1] + 1}[order]
    widths = [(padding * (axis in axes),) * 2 for axis in range(len(shape))]
    index = tuple(slice(None, None, step if axis in axes else 1) for axis in range(len(shape)))

    def view(padded):
        windows = sliding_window_view(padded, kernel, axes, writeable=padded.flags.writeable)[index]
        return np.moveaxis(windows, range(-count, 0), range(first, first + count))

    return shape, draw.note(kernel), options, widths, view, first


def sliding_window(draw):
    dtype = draw.choice(MOVED[:-2])
    shape, kernel, options, widths, view, _ = _windows(draw, dtype)
    x = draw.array(shape, dtype)
    return partial(fo.sliding_window, x, kernel, **options), lambda: view(
        np.pad(x, widths) if options["padding"] else x
    ).copy()


def sliding_window_transpose(draw):
    dtype = draw.choice(ADDED)
    shape, kernel, options, widths, view, first = _windows(draw, dtype)
    padded_shape = [n + sum(pair) for n, pair in zip(shape, widths)]
    windows = draw.array(view(np.empty(padded_shape, dtype)).shape, dtype)

    def numpy():
        padded = np.zeros(padded_shape, dtype)
        target = view(padded)
        for offset in np.ndindex(*kernel):
            index = (*[slice(None)] * first, *offset)
            target[index] += windows[index]
        return np.ascontiguousarray(
            padded[tuple(slice(b, b + n) for n, (b, _) in zip(shape, widths))]
        )

    sizes = [shape[axis] for axis in options["axes"]]
    return partial(fo.sliding_window_transpose, windows, sizes, kernel, **options), numpy


def window_reduce(draw):
    dtype, reduce = draw.choice(ADDED), draw.note(draw.choice(["sum", "max"]))
    shape, kernel, options, widths, view, first = _windows(draw, dtype)
    x, over = draw.array(shape, dtype), tuple(range(first, first + len(kernel)))
    options = {key: value for key, value in options.items() if key != "order"}
    reduce = "sum" if x.dtype.kind == "c" else reduce
    return partial(
        fo.window_reduce, x, kernel, reduce, mode="constant", **options
    ), lambda: getattr(view(np.pad(x, widths) if options["padding"] else x), reduce)(over)


def argmax(draw):
    dtype = draw.choice(ADDED)
    x = draw.array(draw.shape(dtype, 2), dtype)
    axis = draw.note(draw.randrange(x.ndim))
    return partial(fo.argmax, x, axis), partial(np.argmax, x, axis)


def _tiles(draw, dtype):
    shape = draw.shape(dtype, 2)
    axes = draw.note(sorted(draw.sample(range(len(shape)), draw.randint(1, min(3, len(shape))))))
    size = draw.note([max(1, shape[axis] // draw.choice([1, 2, 5])) for axis in axes])
    origins = fo.tile_origins(
        [shape[axis] for axis in axes], size, [max(1, 3 * n // 4) for n in size]
    )
    places = []
    for origin in origins.tolist():
        cuts = {axis: slice(start, start + n) for axis, start, n in zip(axes, origin, size)}
        places.append(tuple(cuts.get(axis, slice(None)) for axis in range(len(shape))))
    return shape, axes, size, origins, places


def extract_patches(draw):
    dtype = draw.choice(MOVED)
    shape, axes, size, origins, places = _tiles(draw, dtype)
    x = draw.array(shape, dtype)
    return partial(fo.extract_patches, x, origins, size, axes=axes), lambda: np.ascontiguousarray(
        np.stack([x[place] for place in places])
    )


def stitch(draw):
    shape, axes, _, origins, places = _tiles(draw, "f4")
    patches = draw.array(
        (len(places), *np.empty(shape, "V0")[places[0]].shape), draw.choice(["u1", "f2", "f4"])
    )

    def ours():
        stitcher = fo.Stitcher(shape, axes=axes)
        stitcher.add(patches, origins)
        return stitcher.result()

    def numpy():
        sums = np.zeros(shape, "f4")
        totals = np.zeros([n if axis in axes else 1 for axis, n in enumerate(shape)], "f4")
        for patch, place in zip(patches, places):
            sums[place] += patch
            totals[place] += 1
        return np.divide(sums, totals, out=sums)

    return ours, numpy


OPERATORS = [
    transpose,
    reorder,
    to_plain,
    add_n,
    gather,
    scatter_add,
    gather_grad,
    gather_sum,
    pad,
    pad_grad,
    sliding_window,
    sliding_window_transpose,
    window_reduce,
    argmax,
    extract_patches,
    stitch,
    concatenate,
    stack,
    pad_stack,
    gather_elements,
    gather_or_drop,
    scatter,
    gather_reduce,
    gather_reduce_grad,
    group_reduce,
    group_indices,
]


def calls(build, draw: Draw) -> list:
    """Return our call and NumPy's idioms. Of those that can, some write into a strided array."""
    ours, *idioms = build(draw)
    if isinstance(ours, partial) and draw.random() < 0.15 and np.ndim(ours()):
        draw.note("into")
        result = np.asarray(ours())
        out = draw.array(result.shape, result.dtype.str[1:], ["reversed", "stepped", "Fortran"])
        ours = partial(ours, out=out)
        idioms = [lambda idiom=idiom: np.copyto(out, idiom()) or out for idiom in idioms]
    return [ours, *idioms]


def measure(build, draw: Draw) -> float:
    """Return the fastest NumPy idiom's time over ours."""
    ours, *idioms = calls(build, draw)
    result = np.array(ours())
    if build is stitch:  # A running mean rounds at other steps than a sum that is divided.
        assert np.allclose(result, idioms[0](), 1e-5, equal_nan=True), draw.notes
    elif result.dtype != "f2":  # NumPy rounds after every addition.
        assert np.array_equal(result, idioms[0]()), draw.notes
    del result
    times = timing.race(dict(enumerate([ours, *idioms])), rounds=2, burst=BURST, rest=0)
    return min(list(times.values())[1:]) / times[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*", help="by default all")
    parser.add_argument("--cases", type=int, default=1000)
    add_seed_option(parser)
    parser.add_argument("--bytes", type=float, nargs=2, default=SIZES, metavar=("LEAST", "MOST"))
    parser.add_argument("--worst", type=int, default=15)
    options = parser.parse_args()
    chosen = [each for each in OPERATORS if each.__name__ in (options.operators or [each.__name__])]
    rows = []
    for case, build in zip(range(options.cases), itertools.cycle(chosen)):
        draw = Draw(options.seed, case, options.bytes)
        rows.append(
            (measure(build, draw), build.__name__, draw.size, " ".join(map(str, draw.notes)))
        )
    rows.sort()
    for score, name, size, notes in rows[: options.worst]:
        print(f"{score:5.2f}x {name} {math.ceil(size / 1000)} kB: {notes}")
    groups = {each.__name__: [row for row in rows if row[1] == each.__name__] for each in chosen}
    groups["below 300 kB"] = [row for row in rows if row[2] < 3e5]
    groups["300 kB and more"] = [row for row in rows if row[2] >= 3e5]
    for name, group in (groups | {"all": rows}).items():
        if scores := [row[0] for row in group]:
            slow = sum(score < 0.9 for score in scores) / len(scores)
            print(f"{name:26} median {statistics.median(scores):5.1f}x, {slow:.1%} below 0.9x")
    print(f"seed {options.seed}, {fo.get_num_threads()} threads")


if __name__ == "__main__":
    main()
