"""ONNX's node cases, run from its installed package."""

import warnings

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
