"""Pools and their gradients, filters, rolling statistics and argmax."""

from functools import partial

import numpy as np
from drawing import MB, Shapes
from peers import bottleneck, compiled, cv2, jax, numbagg, session, tensor, torch

import fastops as fo
from cases.case import ALLOCATES, Case

_PLANES = Shapes(..., (40, 75), (40, 120), (40, 120), size=8 * MB)
_SMALL_PLANES = Shapes(..., (200, 400), (13, 29), (13, 29), size=3 * MB)
_PIXELS = Shapes(..., (40, 75), (40, 75), [48, 64, 80, 96], size=8 * MB)


def _channels_first(x, last):
    return tensor(x).permute(0, 3, 1, 2) if last else tensor(x)


def _as_given(result, last):
    return result.permute(0, 2, 3, 1) if last else result


def _pool(draw, shapes, reduce, kernel, stride, positions=False, grad=False):
    x, last, padding = draw.array(shapes), shapes is _PIXELS, (kernel - 1) // 2
    axes = (1, 2) if last else (2, 3)
    options = {"stride": stride, "padding": padding, "axes": axes}
    geometry = [kernel] * 2, [stride] * 2, [padding] * 2
    pool = partial(fo.window_reduce, x, kernel, reduce, **options)
    if grad:
        terms, indices = pool(return_indices=True) if reduce == "max" else (pool(), None)
        size = [x.shape[axis] for axis in axes]
        ours = partial(
            fo.window_reduce_grad, terms, size, kernel, reduce, indices=indices, **options
        )

        def backward(_):
            arguments = _channels_first(terms, last), _channels_first(x, last), *geometry
            if reduce == "mean":
                call = partial(torch.ops.aten.avg_pool2d_backward, *arguments, False, False, None)
            else:
                call = partial(
                    torch.ops.aten.max_pool2d_with_indices_backward, *arguments, [1, 1], False,
                    _channels_first(indices, last),
                )  # fmt: skip
            return lambda: _as_given(call(), last)

        return Case(ours, terms.nbytes).against("torch", backward, ALLOCATES)

    def forward(_):
        functional, given = torch.nn.functional, _channels_first(x, last)
        if reduce == "mean":
            return lambda: _as_given(functional.avg_pool2d(given, *geometry, False, False), last)
        return lambda: _as_given(functional.max_pool2d(given, *geometry), last)

    if positions:  # torch finds them on every call.
        case = Case(lambda out=None: pool(return_indices=True, out=out)[0], x.nbytes)
        return case.against("torch", forward, ALLOCATES)
    case = Case(pool, x.nbytes).against("torch", forward, ALLOCATES)
    if not last:
        name = "MaxPool" if reduce == "max" else "AveragePool"
        attributes = {"kernel_shape": geometry[0], "strides": geometry[1], "pads": [padding] * 4}
        case.against("ORT", lambda out: session(name, [x], out=out, **attributes))
    if reduce == "max":
        sizes, steps, pads = (
            [value if axis in axes else other for axis in range(4)]
            for value, other in ((kernel, 1), (stride, 1), ((padding, padding), (0, 0)))
        )
        case.against(
            "XLA",
            lambda _: compiled(
                lambda x: jax.lax.reduce_window(x, -np.inf, jax.lax.max, sizes, steps, pads), x
            ),
            ALLOCATES,
        )
    return case


def _filter(draw, reduce, kernel, dtype):
    x = draw.array(Shapes((900, 1300), (1100, 1900)), dtype)
    mode = "reflect" if reduce == "mean" else "ignore"
    ours = partial(
        fo.window_reduce, x, (kernel, kernel), reduce, padding=kernel // 2, mode=mode, dtype=dtype
    )
    case = Case(ours, x.nbytes, tolerance=1 if dtype == "u1" else 1e-4)
    if reduce == "mean":
        return case.against("OpenCV", lambda out: partial(cv2.blur, x, (kernel, kernel), out))
    square = np.ones((kernel, kernel), "u1")
    return case.against("OpenCV", lambda out: partial(cv2.dilate, x, square, out))


def _rolling(draw, shapes, reduce, kernel, axis):
    x = draw.array(shapes, "f8")
    case = Case(
        partial(fo.window_reduce, x, kernel, reduce, axes=axis, padding=((kernel - 1, 0),)),
        x.nbytes,
    )
    case.against(
        "bottleneck",
        lambda _: partial(getattr(bottleneck, f"move_{reduce}"), x, kernel, 1, axis),
        ALLOCATES,
    )
    if reduce == "mean":
        case.against(
            "numbagg",
            lambda _: partial(numbagg.move_mean, x, window=kernel, min_count=1, axis=axis),
            ALLOCATES,
        )
    return case


def _argmax(draw, shapes, axis):
    x = draw.array(shapes)
    case = Case(partial(fo.argmax, x, axis), x.nbytes)
    case.against("NumPy", lambda out: partial(np.argmax, x, axis, out))
    case.against("torch", lambda _: lambda: tensor(x).max(axis).indices, ALLOCATES)
    return case.against("XLA", lambda _: compiled(lambda x: x.argmax(axis), x), ALLOCATES)


def pool():
    for layout, shapes in [("NCHW", _PLANES), ("NHWC", _PIXELS)]:
        for reduce in ("max", "mean"):
            build = partial(_pool, shapes=shapes, reduce=reduce)
            for kernel, stride in [(2, 2), (3, 2), (3, 1)]:
                yield (
                    f"{reduce} k{kernel} s{stride}, {layout}",
                    partial(build, kernel=kernel, stride=stride),
                )
            yield (
                f"{reduce} k3 s2, {layout}, gradient",
                partial(build, kernel=3, stride=2, grad=True),
            )
        yield (
            f"max k3 s2, {layout}, positions",
            partial(build, reduce="max", kernel=3, stride=2, positions=True),
        )
    for kernel, stride in [(3, 2), (13, 1)]:
        yield (
            f"max k{kernel} s{stride}, small planes",
            partial(_pool, shapes=_SMALL_PLANES, reduce="max", kernel=kernel, stride=stride),
        )
    for reduce in ("mean", "max"):
        for kernel in (3, 11, 101):
            for dtype in ("f4", "u1"):
                yield (
                    f"{reduce} filter k{kernel}, {np.dtype(dtype)}",
                    partial(_filter, reduce=reduce, kernel=kernel, dtype=dtype),
                )
        table = Shapes(..., (200, 900), size=8 * MB)
        for name, shapes, axis in [
            ("series", Shapes(..., size=8 * MB), 0),
            ("across rows", table, 0),
            ("along rows", table, 1),
        ]:
            for kernel in (11, 101):
                yield (
                    f"rolling {reduce} k{kernel}, {name}",
                    partial(_rolling, shapes=shapes, reduce=reduce, kernel=kernel, axis=axis),
                )
    for name, shapes, axis in [
        ("class planes", Shapes((9, 23), ..., (300, 600), size=12 * MB), 0),
        ("short rows", Shapes(..., (9, 23), size=8 * MB), 1),
        ("long rows", Shapes(..., (700, 1500), size=8 * MB), 1),
        ("columns", Shapes(..., (200, 900), size=8 * MB), 0),
    ]:
        yield f"argmax, {name}", partial(_argmax, shapes=shapes, axis=axis)
