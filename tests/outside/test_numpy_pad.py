"""NumPy's own tests of `np.pad`, run from its installed package with `fo.pad` in its place."""

import numpy as np
import pytest
from numpy.lib.tests import test_arraypad as suite

import fastops as fo

MODES = ("constant", "edge", "reflect", "symmetric", "wrap")
# What fastops does otherwise on purpose: it crops, refuses objects, and words its own errors.
DIFFERENT = {
    "test_negative_pad_width", "test_check_large_integers", "test_check_object_array",
    "test_misshaped_pad_width", "test_misshaped_pad_width_2", "test_bad_type",
    "test_pad_empty_dimension",
}  # fmt: skip

for _name, _test in vars(suite).items():
    if _name in ("TestConditionalShortcuts", "TestConstant", "TestEdge", "TestEmptyArray"):
        globals()[_name] = _test
    if _name in ("TestReflect", "TestSymmetric", "TestWrap", "TestPadWidth", "test_order"):
        globals()[_name] = _test
    if _name in (
        "test_memory_layout_persistence",
        "test_dtype_persistence",
        "test_pad_dict_pad_width",
    ):
        globals()[_name] = _test


@pytest.fixture(autouse=True)
def use_fastops(monkeypatch, request):
    def pad(array, pad_width, mode="constant", **options):
        if mode not in MODES or options.pop("reflect_type", "even") != "even":
            pytest.skip("not a mode of fastops")
        return fo.pad(array, pad_width, mode, **options)

    if request.node.originalname in DIFFERENT:
        pytest.skip("differs on purpose")
    monkeypatch.setattr(np, "pad", pad)
