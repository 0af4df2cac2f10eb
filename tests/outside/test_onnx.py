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


ADAPTERS = {"Gather": gather, "Pad": pad, "Sum": lambda *arrays: fo.add_n(arrays), "Col2Im": col2im}
ADAPTERS["Concat"] = lambda *arrays, axis: fo.concatenate(arrays, axis)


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
        for given, (expected,) in case.data_sets:
            remaining = iter(given)
            inputs = [next(remaining) if name else 0 for name in node.input]
            result = ADAPTERS[operator](*inputs, **options)
            np.testing.assert_array_equal(result, expected, case.name, strict=True)
