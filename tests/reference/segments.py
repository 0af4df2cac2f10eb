"""Reductions by bag or group.

Each lists its terms with the number of the bag that each one belongs to, and then reduces them.
The order of a float sum is not fixed, so its result is the `Bounds` of the accuracy rule.
"""

import math
from dataclasses import dataclass

import numpy as np

from reference.dtypes import by_parts, convert, native, part_type, usual_dtype, wide
from reference.gathers import rows_of
from reference.layouts import logical

TOLERANCES = {"float32": 1e-5, "float64": 1e-13}  # as a share of the terms' magnitude
LONGEST_BAG_IN_ORDER = 256


@dataclass
class Bounds:
    """The least and the largest value that each element may have, part by part if complex."""

    low: np.ndarray
    high: np.ndarray

    def astype(self, dtype, **options):
        return Bounds(self.low.astype(dtype, **options), self.high.astype(dtype, **options))

    def nearest(self, actual):
        """Return `actual` where it is within the bounds, and the lower one elsewhere."""
        assert (actual.shape, actual.dtype) == (self.low.shape, self.low.dtype)
        inside = np.ones(actual.shape, bool)
        for part in (np.real, np.imag) if actual.dtype.kind == "c" else (np.asarray,):
            low, value, high = (part(each) for each in (self.low, actual, self.high))
            inside &= ((low <= value) & (value <= high)) | ((low != low) & (value != value))
        nearest = self.low.copy()
        nearest[inside] = actual[inside]
        return nearest


def _each(result, function):
    """Apply a function to an array, or to both bounds."""
    if isinstance(result, Bounds):
        return Bounds(function(result.low), function(result.high))
    return function(result)


def _fold(ufunc, terms, bags, count):
    """Reduce the terms of each bag, and give 0 for none. `bags` ascends."""
    result = np.zeros((count, *terms.shape[1:]), terms.dtype)
    used, starts = np.unique(bags, return_index=True)
    if terms.size:
        result[used] = ufunc.reduceat(terms, starts)
    return result


def _trailing(x, ndim):
    return x.reshape(x.shape + (1,) * (ndim - x.ndim))


def _float_sums(terms, factors, bags, count, divisors, compute, dtype):
    def bound(part, sign):
        products = part(terms).astype(np.longdouble) * factors
        total = _fold(np.add, products, bags, count)
        slack = TOLERANCES[compute.name] * _fold(np.add, np.abs(products), bags, count)
        value = np.where(np.isfinite(total), total + sign * slack, total) / divisors
        return convert(value.astype(compute), part_type(dtype))

    def side(sign):
        if dtype.kind == "c":
            return by_parts(dtype, lambda part: bound(part, sign))
        return bound(np.real, sign)

    return Bounds(side(-1), side(1))


def _computed_in(usual, dtype):
    doubles = {usual.name, dtype.name} & {"float64", "complex128"}
    return np.dtype("f8" if doubles else "f4")


def _first_extremes(terms, counted, bags, count, reduce):
    """Return which term wins each element, or `len(terms)` where none is counted."""
    winners = np.full((count, *terms.shape[1:]), len(terms))
    least, most = (terms.min(), terms.max()) if terms.dtype.kind != "f" else (-np.inf, np.inf)
    ufunc, loser = (np.maximum, least) if reduce == "max" else (np.minimum, most)
    best = _fold(ufunc, np.where(counted, terms, loser), bags, count)[bags]
    wins = counted & ((terms == best) | (terms != terms))
    numbers = np.where(wins, _trailing(np.arange(len(terms)), terms.ndim), len(terms))
    winners[bags] = _fold(np.minimum, numbers, bags, count)[bags]
    return winners


def _reduced(
    x, rows, bags, count, reduce, weights=None, dtype=None, empty=0, ignore_nan=False,
    return_indices=False,
):  # fmt: skip
    """Reduce `x[rows[k]]` into bag `bags[k]`. Where either is negative, there is no term."""
    usual = usual_dtype(x.dtype, reduce, weights is not None)
    dtype = usual if dtype is None else np.dtype(dtype)
    kept = np.flatnonzero((rows >= 0) & (bags >= 0))
    kept = kept[np.argsort(bags[kept], kind="stable")]
    rows, bags = rows[kept], bags[kept]
    terms = x[rows].astype(wide(x.dtype))
    counted = terms == terms if ignore_nan else np.ones(terms.shape, bool)
    sizes = _fold(np.add, counted.astype(np.intp), bags, count)
    positions = np.full(sizes.shape, -1, np.int64)
    if not terms.size:
        result = np.zeros(sizes.shape, dtype)
    elif reduce in ("max", "min"):
        winners = _first_extremes(terms, counted, bags, count, reduce)
        positions[...] = np.append(rows, -1)[winners]
        extremes = np.take_along_axis(terms, np.minimum(winners, len(terms) - 1), 0)
        result = convert(extremes, dtype)
    elif usual.kind in "iu":
        result = convert(_fold(np.add, terms.astype(usual), bags, count), dtype)
    else:
        factors = 1 if weights is None else _trailing(weights[kept].astype("f8"), terms.ndim)
        divisors = np.maximum(sizes, 1) if reduce == "mean" else 1
        terms, compute = np.where(counted, terms, 0), _computed_in(usual, dtype)
        result = _float_sums(terms, factors, bags, count, divisors, compute, dtype)

    def with_empty(values):
        values[sizes == 0] = empty
        return values

    result = _each(result, with_empty)
    return (result, positions) if return_indices else result


def _reshaped(result, function):
    if isinstance(result, tuple):
        return tuple(_each(part, function) for part in result)
    return _each(result, function)


def _bags(length, indices, offsets, weights, mode):
    """Return each term's row, bag and weights, and the shape that the bags have."""
    indices = np.arange(length) if indices is None else np.asarray(indices)
    if offsets is None:
        shape = indices.shape[:-1]
        sizes = np.full(math.prod(shape), indices.shape[-1])
    else:
        shape, sizes = (len(offsets) - 1,), np.diff(np.asarray(offsets, np.intp))
    if weights is not None:
        weights = logical(weights)
        weights = weights.reshape(indices.size, *weights.shape[indices.ndim :])
    rows = rows_of(indices, length, mode).ravel()
    return rows, np.repeat(np.arange(len(sizes)), sizes), weights, shape


def gather_reduce(x, indices, offsets=None, reduce="sum", *, weights=None, mode="raise", **options):
    x = logical(x)
    rows, bags, weights, shape = _bags(len(x), indices, offsets, weights, mode)
    result = _reduced(x, rows, bags, math.prod(shape), reduce, weights, **options)
    return _reshaped(result, lambda values: values.reshape(shape + x.shape[1:]))


def gather_sum(x, indices, offsets, *, weights=None, dtype=None):
    """Short bags of floats are added in order, which fixes their bits. `dtype` is `out`'s."""
    x = logical(x)
    if x.dtype.kind in "biuc" or (dtype is not None and dtype != native(x.dtype)):
        return gather_reduce(x, indices, offsets, weights=weights, dtype=dtype)
    rows, bags, factors, shape = _bags(len(x), indices, offsets, weights, "raise")
    sizes = np.bincount(bags, minlength=math.prod(shape)).reshape(shape)
    terms = x[rows].astype(wide(x.dtype))
    if weights is not None:
        terms = terms * _trailing(factors.astype(terms.dtype), x.ndim)
    sums = np.zeros((sizes.size, *x.shape[1:]), terms.dtype)
    np.add.at(sums, bags, terms)
    sums = sums.astype(native(x.dtype)).reshape(shape + x.shape[1:])
    short = sizes <= LONGEST_BAG_IN_ORDER
    if short.all():
        return sums
    bounds = gather_reduce(x, indices, offsets, weights=weights)
    return _each(bounds, lambda bound: np.where(_trailing(short, sums.ndim), sums, bound))


def gather_reduce_grad(
    grad, indices, offsets, shape, reduce="sum", *, weights=None, mode="raise", dtype=None,
    add=False, out=None,
):  # fmt: skip
    """The bags and the rows change roles. `dtype` is `out`'s, and `out` is only read."""
    grad, shape = logical(grad), tuple(shape)
    rows, bags, weights, bag_shape = _bags(shape[0], indices, offsets, weights, mode)
    grad = grad.reshape(math.prod(bag_shape), *shape[1:])
    usual = usual_dtype(grad.dtype, reduce, weights is not None)
    dtype = usual if dtype is None else np.dtype(dtype)
    if reduce == "mean":
        shares = 1 / np.bincount(bags[rows >= 0], minlength=len(grad))[bags].clip(1)
        weights = shares if weights is None else weights * _trailing(shares, weights.ndim)
    if not add:
        return _reduced(grad, bags, rows, shape[0], "sum", weights, dtype)
    # What `out` holds is one more term of each row that is used.
    used = np.unique(rows[rows >= 0])
    common = np.result_type(wide(usual), wide(dtype))
    terms = np.concatenate([grad.astype(common), out[used].astype(common)])
    bags, rows = np.append(bags, len(grad) + np.arange(len(used))), np.append(rows, used)
    if weights is not None:
        weights = np.concatenate([weights.astype("f8"), np.ones((len(used), *weights.shape[1:]))])

    def onto_out(sums):
        result = out.astype(dtype)
        result[used] = sums[used]
        return result

    return _each(_reduced(terms, bags, rows, shape[0], "sum", weights, dtype), onto_out)


def _numbered(groups, count):
    groups = np.asarray(groups).astype(np.intp)
    return groups, int(groups.max(initial=-1)) + 1 if count is None else count


def group_reduce(x, groups, reduce="sum", *, count=None, axis=0, **options):
    x, (groups, count) = np.moveaxis(logical(x), axis, 0), _numbered(groups, count)
    result = _reduced(x, np.arange(len(x)), groups, count, reduce, **options)
    return _reshaped(result, lambda values: np.moveaxis(values, 0, axis))


def group_indices(groups, count=None):
    groups, count = _numbered(groups, count)
    order = np.argsort(groups, kind="stable")[np.count_nonzero(groups < 0) :]
    return order, np.searchsorted(groups[order], np.arange(count + 1))
