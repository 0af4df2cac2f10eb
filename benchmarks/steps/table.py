"""A table of readings: each day's mean and maximum, then their rolling mean and maximum.

Rows come in any order, with a day's number each. A few readings are NaN, and take no part. The
rolling statistics cover whole windows only. This step has no model.
"""

import numpy as np
from peers import bottleneck, jax, ndimage, numbagg, pandas, torch

import fastops as fo

ROWS_A_DAY = 24
MISSING = 0.02  # the share of readings that are NaN


def grouped_statistics(draw, scale):
    window, columns = draw.length((20, 60)), draw.length((9, 20))
    days = max(2 * window, round(draw.length((8_000, 12_000)) * scale))
    draw.note(f"{days * ROWS_A_DAY} rows of {columns}, {days} groups, window {window}")
    day = draw.rng.permutation(np.arange(days).repeat(ROWS_A_DAY))
    readings = draw.rng.random((len(day), columns), np.float32)
    readings[draw.rng.random(readings.shape, np.float32) < MISSING] = np.nan

    def rolling(daily):
        return tuple(fo.window_reduce(x, window, reduce, axes=0) for reduce, x in daily.items())

    def with_groups():
        daily = {
            reduce: fo.group_reduce(readings, day, reduce, count=days, ignore_nan=True)
            for reduce in ("mean", "max")
        }
        return rolling(daily)

    def with_one_sort():
        bags = fo.group_indices(day, days)
        daily = {
            reduce: fo.gather_reduce(readings, *bags, reduce, ignore_nan=True)
            for reduce in ("mean", "max")
        }
        return rolling(daily)

    def with_scipy():
        means, highs = np.empty((columns, days)), np.full((columns, days), -np.inf, np.float32)
        rows = np.bincount(day, minlength=days)
        for column, mean, high in zip(readings.T.copy(), means, highs):
            missing = np.flatnonzero(np.isnan(column))
            column[missing] = -np.inf
            np.maximum.at(high, day, column)
            column[missing] = 0
            counts = rows - np.bincount(day[missing], minlength=days)
            mean[:] = np.bincount(day, column, days) / counts
        whole = slice(window // 2, days - (window - 1) // 2)
        return (
            ndimage.uniform_filter1d(means, window).T[whole],
            ndimage.maximum_filter1d(highs, window).T[whole],
        )

    def with_pandas():
        groups = frame.groupby("day", observed=False)
        rolled = groups.mean().rolling(window).mean(), groups.max().rolling(window).max()
        return tuple(each.to_numpy()[window - 1 :] for each in rolled)

    def with_numbagg():
        means = numbagg.group_nanmean(readings.T, day, axis=-1, num_labels=days)
        highs = numbagg.group_nanmax(readings.T, day, axis=-1, num_labels=days)
        rolled = bottleneck.move_mean(means, window), bottleneck.move_max(highs, window)
        return tuple(each.T[window - 1 :] for each in rolled)

    def with_torch():
        x = torch.from_numpy(readings)
        index = torch.from_numpy(day)[:, None].expand_as(x)
        sums = torch.zeros(days, columns).scatter_add_(0, index, x.nan_to_num(0))
        counts = torch.zeros(days, columns).scatter_add_(0, index, (x == x).float())
        highs = torch.full((days, columns), -np.inf)
        highs.scatter_reduce_(0, index, x.nan_to_num(-np.inf), "amax")
        return (sums / counts).unfold(0, window, 1).mean(2), highs.unfold(0, window, 1).amax(2)

    def in_jax(x, day):
        present, lax = x == x, jax.lax
        sums = jax.ops.segment_sum(jax.numpy.where(present, x, 0), day, days)
        counts = jax.ops.segment_sum(present.astype(x.dtype), day, days)
        highs = jax.ops.segment_max(jax.numpy.where(present, x, -np.inf), day, days)
        windows = (window, 1), (1, 1), "VALID"
        return (
            lax.reduce_window(sums / counts, 0.0, lax.add, *windows) / window,
            lax.reduce_window(highs, -np.inf, lax.max, *windows),
        )

    forms = {"fastops, group_reduce": with_groups, "fastops, one sort": with_one_sort}
    if ndimage:
        forms["SciPy"] = with_scipy
    if pandas:
        frame = pandas.DataFrame(readings).assign(day=pandas.Categorical(day))
        forms["pandas"] = with_pandas
    if numbagg and bottleneck:
        forms["numbagg"] = with_numbagg
    if torch:
        forms["torch"] = with_torch
    if jax:
        compiled, on_device = jax.jit(in_jax), jax.device_put((readings, day))
        forms["jax.jit"] = lambda: jax.block_until_ready(compiled(*on_device))
    return forms
