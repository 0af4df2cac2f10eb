"""Copies between layouts, with conversion in the same pass."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fastops._plan.blocked import BlockedArray
from fastops._plan.copies import rearrange
from fastops._plan.layout import Layout

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from fastops._plan.typing import Array, Ints


def reorder(
    x: ArrayLike,
    layout: str | Layout,
    *,
    dtype: DTypeLike | None = None,
    scale: ArrayLike | None = None,
    shift: ArrayLike | None = None,
    out: BlockedArray | None = None,
) -> BlockedArray:
    """Copy a plain or blocked array into a layout.

    Parameters
    ----------
    x : array_like or BlockedArray
    layout : str or Layout
        A oneDNN tag, such as ``"nChw16c"``.
    dtype, scale, shift : optional
        The result is ``convert(x * scale + shift)``; see `to_plain`.
    out : BlockedArray, optional
        Of that layout and of `x`'s shape.

    Returns
    -------
    BlockedArray
        Of `x`'s logical shape. Its padding lanes are zero.

    Examples
    --------
    >>> fo.reorder(np.ones((2, 20, 5, 7)), "nChw8c").data.shape
    (2, 3, 5, 7, 8)
    """
    tag = layout if type(layout) is str else Layout(layout).tag
    return rearrange(out, x, False, None, tag, BlockedArray, dtype, scale, shift)


def to_plain(
    x: ArrayLike,
    *,
    dtype: DTypeLike | None = None,
    scale: ArrayLike | None = None,
    shift: ArrayLike | None = None,
    out: Array | None = None,
) -> Array:
    """Copy a blocked array, or any view, into a C-contiguous array.

    Parameters
    ----------
    x : array_like or BlockedArray
    dtype : dtype, optional
        By default `out`'s, else `x`'s; a scaled or shifted integer input gives a float type.
        Conversion to an integer rounds half to even, saturates, and turns NaN into 0.
    scale, shift : array_like, optional
        The result is ``convert(x * scale + shift)``. Both broadcast against its shape.
    out : ndarray, optional

    Returns
    -------
    ndarray

    Examples
    --------
    >>> fo.to_plain(np.array([-1.0, 0.5, 2.0]), dtype="uint8", scale=255)
    array([  0, 128, 255], dtype=uint8)
    """
    return rearrange(out, x, False, None, None, None, dtype, scale, shift)


def transpose(
    x: ArrayLike,
    axes: Ints | None = None,
    *,
    dtype: DTypeLike | None = None,
    scale: ArrayLike | None = None,
    shift: ArrayLike | None = None,
    out: Array | None = None,
) -> Array:
    """Permute the axes, into a C-contiguous copy.

    Parameters
    ----------
    x : array_like or BlockedArray
    axes : sequence of int, optional
        As in `numpy.transpose`; by default the axes are reversed.
    dtype, scale, shift : optional
        As in `to_plain`; `scale` and `shift` broadcast against the permuted shape.
    out : ndarray, optional

    Returns
    -------
    ndarray

    Examples
    --------
    >>> bgr = np.zeros((480, 640, 3), np.uint8)
    >>> planes = fo.transpose(bgr[..., ::-1], (2, 0, 1), scale=1 / 255)
    >>> planes.shape, planes.dtype
    ((3, 480, 640), dtype('float32'))
    """
    return rearrange(out, x, True, axes, None, None, dtype, scale, shift)
