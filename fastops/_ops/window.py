"""Sliding windows and their adjoint."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from fastops._engine.bands import WindowReader
from fastops._plan.borders import Border, border_mode, broadcast_fill, reading
from fastops._plan.conversion import Conversion, Factors, accumulation, dtype_of
from fastops._plan.copies import plain
from fastops._plan.folds import FoldAxis, fold_piece, require_c_order
from fastops._plan.geometry import geometry_of_array, geometry_of_windows
from fastops._plan.operators import FILL, planned
from fastops._plan.operators import SOURCE as SOURCE_ROLE
from fastops._plan.results import Result
from fastops._plan.tracks import EXTRA, SCALE, SOURCE, TARGET, Loops, strides_along

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from fastops._plan.typing import Array, Ints, PadWidths


@planned(constant_values=FILL)
def _sliding_window(
    out: Any, x: Any, kernel_size: Any, padding: Any, stride: Any, dilation: Any, axes: Any,
    mode: Any, constant_values: Any, order: Any, dtype: Any, scale: Any, shift: Any,
) -> Any:  # fmt: skip
    x, rule = plain(x, "x"), border_mode(mode)
    geometry = geometry_of_array(x.shape, rule, kernel_size, axes, padding, stride, dilation, order)
    shape = geometry.windows_shape
    convert = Conversion(x.dtype, shape, out, dtype, scale, shift)
    fill = broadcast_fill(constant_values, convert.dtype, shape, rule)
    result = Result(out, shape, convert.dtype, (x, scale, shift, constant_values))
    if result.is_empty:
        return result.plan()
    strides = {TARGET: result.strides} | fill.tracks() | convert.factors.strides
    source, borders, offsets = list(x.strides), [], {}
    if geometry.is_padded:
        for track, k in enumerate(geometry.kernel_at, EXTRA):
            borders.append(Border(x.shape[k], source[k]))
            axis, loops = geometry.axes[k], (geometry.position_at[k], geometry.kernel_at[k])
            strides[track] = strides_along((axis.stride, axis.dilation), loops, len(shape))
            source[k], offsets[track] = 0, -axis.before
        over_kernel = tuple(geometry.kernel_at.values())
        strides[EXTRA + len(borders)] = strides_along((1,) * len(borders), over_kernel, len(shape))
    strides[SOURCE] = geometry.along_windows(source)
    pieces = reading(WindowReader, borders, rule, Loops(shape, strides, offsets), fill, convert)
    return result.plan(pieces, **convert.operands(fill.constant, fill.cast))


def sliding_window(
    x: ArrayLike,
    kernel_size: Ints,
    *,
    padding: PadWidths = 0,
    stride: Ints = 1,
    dilation: Ints = 1,
    axes: Ints | None = None,
    mode: str = "constant",
    constant_values: Any = None,
    order: str = "windows",
    dtype: DTypeLike | None = None,
    scale: ArrayLike | None = None,
    shift: ArrayLike | None = None,
    out: Array | None = None,
) -> Array:
    """Copy out every window of an array (im2col).

    Parameters
    ----------
    x : array_like or BlockedArray
    kernel_size : int or sequence of int
        A bare integer needs `axes`, unless `x` has one axis, or four (then the last two).
    padding : int or sequence
        For each windowed axis, an integer or ``(before, after)``.
    stride, dilation : int or sequence of int
    axes : sequence of int, optional
        Ascending; by default the last ``len(kernel_size)``.
    mode : str
        What the padding holds, as in `pad`.
    constant_values : scalar or array_like, optional
        The fill in constant mode, which broadcasts against the result; by default all zero bytes.
    order : {"windows", "columns", "patches"}
        The kernel axes go last, before the first position axis, or after the last.
    dtype, scale, shift : optional
        Convert in the same pass, as `to_plain` would convert the result. Fills are stored
        as given.
    out : ndarray, optional

    Returns
    -------
    ndarray

    Examples
    --------
    >>> fo.sliding_window([1, 2, 3, 4], 3, padding=1, stride=2).tolist()
    [[0, 1, 2], [2, 3, 4]]
    """
    return _sliding_window(
        out, x, kernel_size, padding, stride, dilation, axes, mode, constant_values, order, dtype,
        scale, shift,
    )  # fmt: skip


@planned(windows=SOURCE_ROLE)
def _sliding_window_transpose(
    out: Any, windows: Any, output_size: Any, kernel_size: Any, padding: Any, stride: Any,
    dilation: Any, axes: Any, mode: Any, order: Any, dtype: Any, scale: Any,
) -> Any:  # fmt: skip
    windows, rule = plain(windows, "windows"), border_mode(mode)
    scales = scale is not None
    of_out = dtype_of(out) if scales and out is not None else None
    sums = accumulation(windows.dtype, "windows", dtype, of_out, scales)
    geometry = geometry_of_windows(
        windows.shape, output_size, rule, kernel_size, axes, padding, stride, dilation, order
    )
    factors = Factors()
    if scale is not None:
        factors.add(SCALE, scale, "scale", windows.shape, sums.sum.scalar_type)
    result = Result(out, geometry.shape, sums.dtype, (windows, scale))
    if result.is_empty:
        return result.plan()
    if scale is None and geometry.tiles_the_array():  # There is nothing to add.
        strides = {TARGET: geometry.along_windows(result.strides), SOURCE: windows.strides}
        return result.plan(sums.copying(Loops(windows.shape, strides)))
    require_c_order(windows, "windows")
    scale_strides = factors.strides.get(SCALE, (0,) * windows.ndim)
    folded = [
        FoldAxis(axis.length, axis.before, axis.length + axis.before + axis.after, *axis[3:], *own)
        for axis, *own in zip(
            geometry.axes, geometry.by_axis(windows.strides), geometry.by_axis(scale_strides)
        )
    ]
    return result.plan([fold_piece(folded, rule, sums, result.strides)], **factors.operands())


def sliding_window_transpose(
    windows: ArrayLike,
    output_size: Ints,
    kernel_size: Ints,
    *,
    padding: PadWidths = 0,
    stride: Ints = 1,
    dilation: Ints = 1,
    axes: Ints | None = None,
    mode: str = "constant",
    order: str = "windows",
    dtype: DTypeLike | None = None,
    scale: ArrayLike | None = None,
    out: Array | None = None,
) -> Array:
    """The adjoint of `sliding_window`: add the windows back, summing overlaps (col2im).

    Parameters
    ----------
    windows : array_like
    output_size : sequence of int
        The windowed axes' lengths, without padding.
    kernel_size, padding, stride, dilation, axes, mode, order
        As given to `sliding_window`.
    dtype : dtype, optional
        Of the result. The terms are widened to it before they are added.
    scale : array_like, optional
        Multiplies each term, and broadcasts against `windows`: a taper, for overlap-add.
    out : ndarray, optional

    Returns
    -------
    ndarray

    Examples
    --------
    >>> fo.sliding_window_transpose(np.ones((2, 3)), (4,), 3)
    array([1., 2., 2., 1.])
    """
    return _sliding_window_transpose(
        out, windows, output_size, kernel_size, padding, stride, dilation, axes, mode, order, dtype,
        scale,
    )  # fmt: skip
