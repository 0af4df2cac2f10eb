"""Results recorded from the systems that fastops stands in for."""

import json
from pathlib import Path

import numpy as np
import pytest

import fastops as fo


@pytest.mark.parametrize("system", ["caffe2", "megengine", "onednn", "paddle"])
def test_recorded_results(system, instruction_set):
    with np.load(Path(__file__).parents[1] / "data" / f"{system}.npz") as file:

        def value(entry):
            return file[entry[1:]] if isinstance(entry, str) and entry.startswith("@") else entry

        for case in json.loads(str(file["cases"])):
            options = {name: value(entry) for name, entry in case["kwargs"].items()}
            result = getattr(fo, case["op"])(*map(value, case["args"]), **options)
            result = result.data.ravel() if isinstance(result, fo.BlockedArray) else result
            np.testing.assert_array_equal(result, value(case["expect"]), str(case), strict=True)
