"""Copies with conversion, and sums of arrays."""

import numpy as np

from reference.dtypes import arithmetic, by_parts, convert, native, part_type
from reference.layouts import block, logical


def to_plain(x, *, dtype=None, scale=None, shift=None):
    x = logical(x)
    if scale is None and shift is None:
        return x.copy() if dtype is None else convert(x, np.dtype(dtype))
    if dtype is None:
        dtype = arithmetic(x.dtype) if x.dtype.kind in "biu" else x.dtype
    dtype = np.dtype(dtype)
    compute = arithmetic(x.dtype, dtype)

    def affine(part):
        value = part(x).astype(compute)
        if scale is not None:
            value = value * np.asarray(scale).astype(compute)
        if shift is not None and part is np.real:
            value = value + np.asarray(shift).astype(compute)
        return convert(np.asarray(value), part_type(dtype))

    return by_parts(dtype, affine) if dtype.kind == "c" else affine(np.real)


def transpose(x, axes=None, **conversion):
    return to_plain(np.transpose(logical(x), axes), **conversion)


def reorder(x, layout, **conversion):
    return block(to_plain(x, **conversion), layout)


def add_n(arrays, scales=None, *, dtype=None):
    tags = [x.layout.tag for x in arrays if hasattr(x, "layout")]
    arrays = [logical(x) for x in arrays]
    if dtype is None:
        dtype = np.result_type(*{x.dtype for x in arrays})
        if scales is not None and dtype.kind in "biu":
            dtype = arithmetic(dtype)
    dtype = np.dtype(dtype)
    dtypes = [dtype, *[x.dtype for x in arrays]]
    wraps = scales is None and all(d.kind in "biu" for d in dtypes)
    compute = native(dtype) if wraps else arithmetic(*dtypes)

    def total(parts):
        terms = [part.astype(compute) for part in parts]
        if scales is not None:
            terms = [term * compute.type(scale) for term, scale in zip(terms, scales)]
        return np.asarray(sum(terms[1:], terms[0]))

    if dtype.kind == "c":
        result = by_parts(dtype, lambda part: total(map(part, arrays)))
    else:
        result = convert(total(arrays), dtype)
    return block(result, tags[0]) if tags else result
