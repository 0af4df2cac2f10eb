"""A minibatch embedding lookup and its update step, beside NumPy."""

import time

import numpy as np

import fastops as fo

rng = np.random.default_rng(0)
start_table = rng.random((200_000, 64), np.float32)
lengths = rng.integers(1, 40, 2048)  # items in each bag
offsets = np.concatenate([[0], np.cumsum(lengths)])
items = rng.zipf(1.1, offsets[-1]) % len(start_table)
bag_of_item = np.repeat(np.arange(len(lengths)), lengths)
wanted = rng.random((len(lengths), 64), np.float32)
RATE = np.float32(1e-5)


def step_with_fastops(table):
    error = fo.gather_sum(table, items, offsets) - wanted
    # Each item receives the gradient of its bag.
    fo.scatter_add(table, items, fo.gather(-RATE * error, bag_of_item))


def step_with_numpy(table):
    error = np.add.reduceat(table[items], offsets[:-1]) - wanted
    np.add.at(table, items, (-RATE * error)[bag_of_item])


tables = []
for step in (step_with_fastops, step_with_numpy):
    tables.append(start_table.copy())
    start = time.perf_counter()
    for _ in range(10):
        step(tables[-1])
    print(f"{step.__name__}: {(time.perf_counter() - start) * 100:.1f} ms a step")
np.testing.assert_allclose(*tables, atol=1e-5)
