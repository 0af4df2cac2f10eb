"""Gathers and scatters."""

from functools import partial

import numpy as np
from drawing import KB, MB, Shapes
from peers import session, tensor, torch

import fastops as fo
from cases.case import ALLOCATES, Case

# The table, the number of indices, and the axis.
LOOKUPS = {
    "wide rows, about 1 MB": (Shapes(..., (90, 170), size=2 * MB), (1700, 2500), 0),
    "wide rows of 8 MB": (Shapes(..., (7, 13), (15, 27), size=8 * MB), (4000, 6500), 0),
    "wide rows of 200 MB": (Shapes(..., [48, 64, 80, 96], size=200 * MB), (110_000, 170_000), 0),
    "rows of 9 to 23": (Shapes(..., (9, 23), size=40 * MB), (250_000, 400_000), 0),
    "rows of 2 to 7": (Shapes(..., (2, 7), size=24 * MB), (500_000, 900_000), 0),
    "scalars of 24 MB": (Shapes(..., size=24 * MB), (1_600_000, 2_500_000), 0),
    "scalars of 200 kB": (Shapes(..., size=200 * KB), (750_000, 1_300_000), 0),
    "short rows on axis 1": (Shapes(..., (3000, 5000), (2, 3), size=8 * MB), (1500, 2600), 1),
    "scalars on the last axis": (Shapes(..., (1500, 2600), size=16 * MB), (750, 1300), 1),
}


def numpy_take(x, indices, axis, out):
    """Return NumPy's gather. To raise on a bad index it would write `out` through a temporary."""
    return partial(x.take, indices, axis, out, "raise" if out is None else "clip")


def torch_take(x, indices, axis, out):
    return partial(torch.index_select, tensor(x), axis, tensor(indices), out=tensor(out))


def _gather(draw, tables, count, axis):
    x = draw.array(tables)
    indices = draw.indices(x.shape[axis], count)
    read = x.nbytes // x.shape[axis] * len(indices) + indices.nbytes
    case = Case(partial(fo.gather, x, indices, axis), read)
    case.against("NumPy", partial(numpy_take, x, indices, axis))
    case.against("torch", partial(torch_take, x, indices, axis))
    return case.against("ORT", lambda out: session("Gather", [x, indices], out=out, axis=axis))


def gather():
    for name, (tables, count, axis) in LOOKUPS.items():
        yield name, partial(_gather, tables=tables, count=count, axis=axis)


def _gather_sum(draw, tables, bags, mean_size, weighted=False, dtype="float32"):
    x = draw.array(tables, dtype)
    sizes = draw.rng.integers(1, 2 * draw.length(mean_size), draw.length(bags))
    offsets = np.concatenate([[0], sizes.cumsum()])
    indices = draw.indices(len(x), int(offsets[-1]))
    draw.note(f"in {len(sizes)} bags")
    weights = draw.array(indices.shape, dtype) if weighted else None

    def numpy(out):
        rows = np.take(x, indices, 0)
        if weighted:
            rows *= weights[:, None]
        return np.add.reduceat(rows, offsets[:-1], out=out)

    def embedding_bag(_):
        return partial(
            torch.nn.functional.embedding_bag, tensor(indices), tensor(x), tensor(offsets),
            mode="sum", include_last_offset=True, per_sample_weights=tensor(weights),
        )  # fmt: skip

    ours = partial(fo.gather_sum, x, indices, offsets, weights=weights)
    case = Case(ours, x[0].nbytes * len(indices) + indices.nbytes, tolerance=2e-2)
    case.against("NumPy", lambda out: partial(numpy, out))
    return case.against("torch", embedding_bag, ALLOCATES, tuned=dtype != "float64")


def gather_sum():
    for name, tables, bags, mean_size in [
        ("200 MB", Shapes(..., [48, 64, 80, 96], size=200 * MB), (6000, 9000), (15, 25)),
        ("10 MB", Shapes(..., (90, 170), size=10 * MB), (1500, 2600), (30, 50)),
    ]:
        build = partial(_gather_sum, tables=tables, bags=bags, mean_size=mean_size)
        yield f"table of {name}", build
        yield f"table of {name}, weighted", partial(build, weighted=True)
        for dtype in ("float16", "float64"):
            yield f"table of {name}, {dtype}", partial(build, dtype=dtype)


def _scatter(draw, tables, count, axis, spread):
    target = draw.array(tables)
    shape = target.shape
    indices = draw.indices(shape[axis], count, spread)
    values = draw.array((*shape[:axis], len(indices), *shape[axis + 1 :]))

    def index_add(_):
        return partial(tensor(target).index_add_, axis, tensor(indices), tensor(values))

    def scatter_add(_):
        lined_up = tensor(indices).view([-1 if k == axis else 1 for k in range(len(shape))])
        return partial(
            tensor(target).scatter_add_, axis, lined_up.expand(values.shape), tensor(values)
        )

    ours = partial(fo.scatter_add, target, indices, values, axis)
    case = Case(ours, 2 * values.nbytes + indices.nbytes, values.nbytes, target, tolerance=1e-2)
    case.against(
        "NumPy", lambda _: partial(np.add.at, target, (*[slice(None)] * axis, indices), values)
    )
    return case.against("torch: index_add_", index_add).against("torch: scatter_add_", scatter_add)


def scatter():
    for name, (tables, count, axis) in LOOKUPS.items():
        for spread in ("uniform", "Zipf", "sorted"):
            build = partial(_scatter, tables=tables, count=count, axis=axis, spread=spread)
            yield f"{name}, {spread}", build
