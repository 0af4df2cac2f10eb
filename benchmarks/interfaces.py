"""Other ways to call, each against the usual one: python benchmarks/interfaces.py."""

import tracemalloc
from functools import partial

import numpy as np
import timing
from cases.indexed import LOOKUPS
from drawing import Draw

import fastops as fo


def operators(batch: int) -> dict:
    x = Draw(0, "interfaces", "images").array((batch, 64, 56, 56))
    blocked, windows = fo.reorder(x, "nChw16c"), fo.sliding_window(x[:, :8], 3, padding=1)
    table = x.reshape(-1, 64)
    indices = np.random.default_rng(0).integers(0, len(table), len(table))
    return {
        "to_plain": partial(fo.to_plain, blocked),
        "transpose": partial(fo.transpose, x, (0, 2, 3, 1)),
        "add_n": partial(fo.add_n, [x, x[::-1], x]),
        "gather": partial(fo.gather, table, indices),
        "gather_grad": partial(fo.gather_grad, table, indices, table.shape),
        "pad": partial(fo.pad_spatial, x, [1, 1, 1, 1], "reflect"),
        "pad, blocked": partial(fo.pad_spatial, blocked, [1, 1, 1, 1], "reflect"),
        "pad_grad": partial(fo.pad_grad, x, {2: 1, 3: 1}, "reflect"),
        "sliding_window": partial(fo.sliding_window, x[:, :8], 3, padding=1),
        "fold": partial(fo.sliding_window_transpose, windows, (56, 56), 3, padding=1),
    }


def ratio(usual, other) -> float:
    times = timing.race({"usual": usual, "other": other}, rest=0)
    return times["other"] / times["usual"]


def extra_bytes(call) -> int:
    """Return the peak of array memory during a call, beyond its result."""
    tracemalloc.start()
    result = call()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del result
    return peak - kept


def on_one_thread(call) -> None:
    with fo.num_threads(1):
        call()


def main() -> None:
    print("100 MB: time with out= from fastops, from NumPy; time at ten times the size; extra kB")
    large = operators(1280)
    for name, call in operators(128).items():
        ours = call()
        numpys = np.empty_like(ours) if isinstance(ours, np.ndarray) else ours
        outs = [ratio(call, partial(call, out=out)) for out in (ours, numpys)]
        growth = ratio(call, partial(large[name], out=large[name]()))
        extra = extra_bytes(large[name]) / 1e3
        print(f"  {name:16} {outs[0]:5.2f}x {outs[1]:5.2f}x {growth:5.1f}x {extra:6.1f}")
    del large

    print("gather: time with out=; scatter_add to one row: time against one thread's")
    for name, (tables, count, axis) in LOOKUPS.items():
        draw = Draw(0, "interfaces", name)
        x = draw.array(tables)
        indices = draw.indices(x.shape[axis], count)
        gather = partial(fo.gather, x, indices, axis)
        values, hot = gather(), np.where(np.arange(len(indices)) % 50, 7, indices)
        scatter = partial(fo.scatter_add, x, hot, values, axis)
        ratios = (
            ratio(gather, partial(gather, out=values)),
            ratio(partial(on_one_thread, scatter), scatter),
        )
        print(f"  {name:28} {ratios[0]:5.2f}x {ratios[1]:5.2f}x")


if __name__ == "__main__":
    main()
