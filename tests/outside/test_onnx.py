"""ONNX's node cases, run from its installed package."""

import warnings
from functools import partial

import numpy as np
import pytest

import fastops as fo

onnx = pytest.importorskip("onnx")


def gather(x, indices, axis=0):
    return fo.gather(x, indices, axis)


def pad(x, pads, value=0, axes=None, mode=b"constant"):
    axes = range(x.ndim) if axes is None else axes.tolist()
    return fo.pad(x, dict(zip(axes, pads.reshape(2, -1).T)), mode.decode(), constant_values=value)


def col2im(columns, size, kernel, pads=None, strides=1, dilations=1):
    padding = np.reshape(pads or [0] * 2 * len(size), (2, -1)).T
    positions = (size + padding.sum(1) - np.multiply(dilations, kernel - 1) - 1) // strides + 1
    windows = columns.reshape(len(columns), -1, *kernel, *positions)
    options = {"padding": padding, "stride": strides, "dilation": dilations}
    return fo.sliding_window_transpose(windows, size, kernel, order="columns", **options)


def gather_elements(x, indices, axis=0):
    return fo.gather(x, indices, axis, elementwise=True)


def scatter_elements(x, indices, values, axis=0, reduction=b"none"):
    reduce = REDUCTIONS[reduction]
    return fo.scatter(x.copy(), indices, values, axis, reduce=reduce, elementwise=True)


def one_for_each_axis(indices, first=0):
    return tuple(np.moveaxis(indices, -1, 0)), tuple(range(first, first + indices.shape[-1]))


def gather_nd(x, indices, batch_dims=0):
    return fo.gather(x, *one_for_each_axis(indices, batch_dims), batch_dims=batch_dims)


def scatter_nd(x, indices, values, reduction=b"none"):
    indices, axes = one_for_each_axis(indices)
    return fo.scatter(x.copy(), indices, values, axes, reduce=REDUCTIONS[reduction])


REDUCTIONS = {b"none": "set", b"add": "sum", b"max": "max", b"min": "min"}
ADAPTERS = {"Gather": gather, "Pad": pad, "Sum": lambda *arrays: fo.add_n(arrays), "Col2Im": col2im}
ADAPTERS["Concat"] = lambda *arrays, axis: fo.concatenate(arrays, axis)
ADAPTERS |= {"GatherElements": gather_elements, "ScatterElements": scatter_elements}
ADAPTERS |= {"GatherND": gather_nd, "ScatterND": scatter_nd}


def pool(
    reduce,
    x,
    kernel_shape,
    strides=1,
    dilations=1,
    pads=None,
    auto_pad=b"",
    ceil_mode=0,
    count_include_pad=0,
    storage_order=0,
):
    size = np.array(x.shape[2:])
    span = np.multiply(dilations, np.subtract(kernel_shape, 1)) + 1
    before, after = np.reshape(pads or [0] * 2 * len(size), (2, -1))
    if auto_pad.startswith(b"SAME"):
        total = np.maximum((size - 1) // strides * strides + span - size, 0)
        before = (total + (auto_pad == b"SAME_LOWER")) // 2
        after = total - before
    extra = -(size + before + after - span) % strides * ceil_mode
    extra *= size + after + extra - span < size  # No window may start in the padding.
    options = {
        "padding": np.stack([before, after + extra], 1),
        "stride": strides,
        "dilation": dilations,
    }
    if reduce == "mean":
        mode = "constant" if count_include_pad else "ignore"
        return [fo.window_reduce(x, kernel_shape, reduce, **options, mode=mode)]
    values, positions = fo.window_reduce(x, kernel_shape, reduce, **options, return_indices=True)
    if storage_order:
        positions = np.ravel_multi_index(np.unravel_index(positions, size), size, order="F")
    return values, positions + np.arange(0, x.size, size.prod()).reshape(
        *x.shape[:2], *[1] * len(size)
    )


def argmax(x, axis=0, keepdims=1, select_last_index=0):
    found = (
        x.shape[axis] - 1 - fo.argmax(np.flip(x, axis), axis)
        if select_last_index
        else fo.argmax(x, axis)
    )
    return [np.expand_dims(found, axis) if keepdims else found]


REDUCERS = {"MaxPool": partial(pool, "max"), "AveragePool": partial(pool, "mean"), "ArgMax": argmax}


@pytest.fixture(scope="module")
def cases():
    from onnx.backend.test.case import node

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [case for case in node.collect_testcases(None) if len(case.model.graph.node) == 1]


@pytest.mark.parametrize("operator", ADAPTERS)
def test_node_cases(operator, cases):
    own = [case for case in cases if case.model.graph.node[0].op_type == operator]
    assert len(own) >= 3
    for case in own:
        node = case.model.graph.node[0]
        options = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        if options.get("reduction") in (b"mul", b"mean"):  # `scatter` has neither.
            continue
        for given, (expected,) in case.data_sets:
            remaining = iter(given)
            inputs = [next(remaining) if name else 0 for name in node.input]
            result = ADAPTERS[operator](*inputs, **options)
            np.testing.assert_array_equal(result, expected, case.name, strict=True)


@pytest.mark.parametrize("operator", REDUCERS)
def test_reducing_node_cases(operator, cases):
    own = [case for case in cases if case.model.graph.node[0].op_type == operator]
    assert len(own) >= 10
    for case in own:
        node = case.model.graph.node[0]
        options = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        for given, outputs in case.data_sets:
            for result, expected in zip(REDUCERS[operator](*given, **options), outputs):
                np.testing.assert_allclose(
                    result, expected, case.rtol, 1e-6, err_msg=case.name, strict=True
                )
