"""The sum of many arrays, in one pass."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, overload

import numpy as np

from fastops._core import dtypes, transfer
from fastops._core.arrays import as_array, deliver, destination, writable
from fastops._core.blocked import BlockedArray, blocked_out, operand, wrap
from fastops._core.caching import cached
from fastops._core.layout import Layout
from fastops._core.pieces import TooManyPiecesError
from fastops._runtime.memory import empty

if TYPE_CHECKING:
    from collections.abc import Iterable

    from numpy.typing import ArrayLike, DTypeLike

    from fastops._core.layout import Arrangement
    from fastops._core.transfer import Form
    from fastops._core.typing import Array, DType, Shape

_WRAPPING = {1: dtypes.U8, 2: dtypes.U16, 4: dtypes.U32, 8: dtypes.U64}


@cached
def _arithmetic(forms: tuple[Form, ...], dtype: DType | None, scaled: bool) -> tuple[DType, int]:
    """Return the sum's dtype, and the kind in which it is computed."""
    given = {form[2] for form in forms}
    numbers = [dtypes.number(each) or dtypes.addable(each, "arrays") for each in given]
    if dtype is None:
        dtype = np.result_type(*given)
        if scaled and dtype.kind in "biu":
            dtype = dtypes.FLOATS[dtypes.float_kind(dtypes.real_kind(dtype, "arrays"))]
    target = dtypes.addable(dtype, "the sum")
    if not target.is_complex and any(number.is_complex for number in numbers):
        raise TypeError(f"dtype is {dtype}, which would drop the arrays' imaginary parts")
    kinds = [target.kind, *[number.kind for number in numbers]]
    if not scaled and max(kinds) <= dtypes.U64:
        return dtype, target.kind if set(kinds) == {target.kind} else _WRAPPING[dtype.itemsize]
    return dtype, dtypes.float_kind(*kinds)


@cached
def _usual(shape: Shape, forms: tuple[Form, ...], count: int) -> list[Any]:
    """Return where the commonest call, plain and without options, keeps its dtype and kernel."""
    return []


def _scales(scales: Any, count: int, compute: int) -> Array:
    array = as_array(scales, "scales")
    dtypes.real_kind(array.dtype, "scales")
    if array.shape != (count,):
        raise ValueError(f"scales has shape {array.shape}, but there are {count} arrays")
    return array.astype(dtypes.FLOATS[compute])


@overload
def add_n(
    arrays: Iterable[ArrayLike],
    scales: ArrayLike | None = None,
    *,
    dtype: DTypeLike | None = None,
    out: BlockedArray,
) -> BlockedArray: ...
@overload
def add_n(
    arrays: Iterable[ArrayLike],
    scales: ArrayLike | None = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array,
) -> Array: ...
@overload
def add_n(
    arrays: Iterable[BlockedArray],
    scales: ArrayLike | None = None,
    *,
    dtype: DTypeLike | None = None,
    out: None = None,
) -> BlockedArray: ...
@overload
def add_n(
    arrays: Iterable[Array],
    scales: ArrayLike | None = None,
    *,
    dtype: DTypeLike | None = None,
    out: None = None,
) -> Array: ...
@overload
def add_n(
    arrays: Iterable[ArrayLike],
    scales: ArrayLike | None = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | BlockedArray | None = None,
) -> Array | BlockedArray: ...
def add_n(
    arrays: Iterable[ArrayLike],
    scales: ArrayLike | None = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | BlockedArray | None = None,
) -> Array | BlockedArray:
    """Compute ``scales[0] * arrays[0] + scales[1] * arrays[1] + ...``, left to right.

    Parameters
    ----------
    arrays : sequence of array_like or BlockedArray
        One or more, of one logical shape, in any mix of layouts.
    scales : sequence of float, optional
        One real number for each array.
    dtype : dtype, optional
        By default `out`'s, else the arrays' common type. Unscaled integers wrap in an integer
        type; every other sum converts as in `to_plain`.
    out : ndarray or BlockedArray, optional
        It may be any or all of the arrays.

    Returns
    -------
    ndarray or BlockedArray
        In `out`'s layout, else the first blocked array's, else plain.

    Examples
    --------
    >>> fo.add_n([np.ones(2), np.arange(2.0)], [0.5, 10])
    array([ 0.5, 10.5])
    """
    try:
        given = list(arrays)
    except TypeError:
        raise TypeError(f"arrays is {arrays!r:.80}, but must be a sequence of arrays") from None
    if not given:
        raise ValueError("arrays is empty, but a sum needs one array at least")
    sources: list[Array] = []
    kinds: list[int] = []
    numbering: dict[Form, int] = {}
    like: Any = out
    shape = None
    for x in given:
        data, of, own = operand(x, "arrays")
        if own != shape and sources:
            raise ValueError(f"arrays[{len(sources)}] has shape {own}, but arrays[0] has {shape}")
        if like is None and of is not None:
            like = x
        shape = own
        sources.append(data)
        kinds.append(numbering.setdefault((of, data.strides, data.dtype), len(numbering)))
    assert shape is not None
    forms = tuple(numbering)
    usual = None
    if like is None and dtype is None and scales is None:
        usual = _usual(shape, forms, len(sources))
        if usual:
            result = empty(shape, usual[0])
            usual[1].run(result, sources, kinds)
            return result

    to: Arrangement | None = None
    layout: Layout | None = None
    target: Any = out
    physical = shape
    if isinstance(like, BlockedArray):
        layout, physical = like._layout, like._physical
        to, target = layout._arrangement, blocked_out(out, layout, shape)
    if dtype is not None:
        dtype = np.dtype(dtype)
    elif out is not None:
        dtype = (target if type(target) is np.ndarray else writable(target, "out")).dtype
    summed, compute = _arithmetic(forms, dtype, scales is not None)
    factors = None if scales is None else _scales(scales, len(sources), compute)
    if summed.kind == "c" and any(form[2].kind != "c" for form in forms):
        widened = [x if np.iscomplexobj(x) else np.asarray(x, summed) for x in given]
        return _through_plain(widened, scales, summed, like, out)

    alike: list[Array] = sources
    unlike: list[Array] = []
    if out is not None and (len(forms) > 1 or forms[0][0] != to):
        alike = [data for data, kind in zip(sources, kinds) if forms[kind][0] == to]
        unlike = [data for data, kind in zip(sources, kinds) if forms[kind][0] != to]
    result = destination(target, physical, summed, unlike, alike)
    if result.size:
        forms = ((to, result.strides, result.dtype), *forms)
        try:
            kernel = transfer.plan("sum", shape, forms, compute, len(sources), scales is not None)
        except TooManyPiecesError:
            return _through_plain(given, scales, summed, like, out)
        kernel.run(result, sources, kinds, factors)
        if usual is not None:
            usual[:] = summed, kernel
    if out is not None:
        deliver(result, target)
        return out
    return result if layout is None else wrap(result, layout, shape)


def _through_plain(
    arrays: list[Any], scales: Any, dtype: DType, like: Any, out: Array | BlockedArray | None
) -> Array | BlockedArray:
    """Sum plain copies of the arrays, into the layout of `like`."""
    if out is None and like is not None:
        out = wrap(empty(like._physical, dtype), like.layout, like.shape)
    return add_n([np.asarray(x) for x in arrays], scales, dtype=dtype, out=out)
