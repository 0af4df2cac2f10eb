"""The loops that a numba user would write for reductions by index."""

import numpy as np
from numba import njit, prange

parallel = njit(parallel=True, fastmath=True)


@parallel
def bag_sum(x, indices, offsets, divides, out):
    result = np.empty_like(x) if out is None else out
    rows, sums = x.reshape(len(x), -1), result.reshape(len(x), -1)
    for bag in prange(len(offsets) - 1):
        total = sums[bag]
        total[:] = 0
        for i in range(offsets[bag], offsets[bag + 1]):
            row = rows[indices[i]]
            for k in range(len(row)):
                total[k] += row[k]
        if divides:
            for k in range(len(total)):
                total[k] /= offsets[bag + 1] - offsets[bag]
    return result


@parallel
def bag_max(x, indices, offsets, divides, out):
    result = np.empty_like(x) if out is None else out
    rows, largest = x.reshape(len(x), -1), result.reshape(len(x), -1)
    for bag in prange(len(offsets) - 1):
        best = largest[bag]
        best[:] = -np.inf
        for i in range(offsets[bag], offsets[bag + 1]):
            row = rows[indices[i]]
            for k in range(len(row)):
                best[k] = max(best[k], row[k])
    return result


@parallel
def bag_heads(x, indices, offsets, weights, out):
    result = np.empty(x.shape, np.float32) if out is None else out
    for bag in prange(len(offsets) - 1):
        result[bag] = 0
        for i in range(offsets[bag], offsets[bag + 1]):
            for head in range(x.shape[1]):
                total, row, weight = result[bag, head], x[indices[i], head], weights[i, head]
                for k in range(len(row)):
                    total[k] += weight * np.float32(row[k])
    return result


@parallel
def sparse_times_vector(x, indices, offsets, weights, out):
    result = np.empty_like(x) if out is None else out
    for bag in prange(len(offsets) - 1):
        total = np.float32(0)
        for i in range(offsets[bag], offsets[bag + 1]):
            total += weights[i] * x[indices[i]]
        result[bag] = total
    return result


@njit
def group_sum(x, groups, count):
    result = np.zeros((count, *x.shape[1:]), x.dtype)
    if x.ndim == 1:
        for i in range(len(x)):
            result[groups[i]] += x[i]
    else:
        for i in range(len(x)):
            total, row = result[groups[i]], x[i]
            for k in range(len(row)):
                total[k] += row[k]
    return result


@njit
def sort(groups, count):
    places, order = np.zeros(count + 1, np.intp), np.empty(len(groups), np.intp)
    for group in groups:
        places[group + 1] += 1
    places = places.cumsum()
    for i, group in enumerate(groups):
        order[places[group]] = i
        places[group] += 1
    return order
