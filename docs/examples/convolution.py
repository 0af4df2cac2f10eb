"""A 3x3 convolution and its backward pass: windows, a matmul, and the windows' transpose."""

import numpy as np

import fastops as fo

OPTIONS = {"padding": 1, "order": "columns"}


def forward(x, weight):
    n, _, h, w = x.shape
    columns = fo.sliding_window(x, 3, **OPTIONS).reshape(n, -1, h * w)
    return (weight.reshape(len(weight), -1) @ columns).reshape(n, -1, h, w), columns


def backward(grad, columns, weight):
    n, filters, h, w = grad.shape
    grad = grad.reshape(n, filters, h * w)
    grad_weight = (grad @ columns.transpose(0, 2, 1)).sum(0).reshape(weight.shape)
    grad_columns = (weight.reshape(filters, -1).T @ grad).reshape(n, -1, 3, 3, h, w)
    return fo.sliding_window_transpose(grad_columns, (h, w), 3, **OPTIONS), grad_weight


rng = np.random.default_rng(0)
x, weight = rng.normal(size=(8, 16, 32, 32)), rng.normal(size=(24, 16, 3, 3))
y, columns = forward(x, weight)
grad = rng.normal(size=y.shape)
grad_x, grad_weight = backward(grad, columns, weight)

# The convolution is linear in x and in the weight, so these three numbers must agree.
products = [np.vdot(y, grad), np.vdot(x, grad_x), np.vdot(weight, grad_weight)]
np.testing.assert_allclose(products, products[0])
print(f"y {y.shape}, grad_x {grad_x.shape}, grad_weight {grad_weight.shape}: gradients check out")
