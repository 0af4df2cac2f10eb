"""Every oneDNN tag, byte for byte against the library itself."""

import json
from pathlib import Path

import numpy as np
import pytest

import fastops as fo

onednn = pytest.importorskip("onednn", exc_type=ImportError)
ALIASES = json.loads((Path(__file__).parents[1] / "data" / "onednn_aliases.json").read_text())
TAGS = sorted({*ALIASES.items(), *[(tag, tag) for tag in ALIASES.values()]})


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_every_tag_and_alias(dtype):
    rng = np.random.default_rng(0)
    for name, tag in TAGS:
        letters = "abcdefghijkl"[: fo.Layout(tag).ndim]
        lengths = [(17, 35, 70) if c.upper() in tag else (2, 3) for c in letters]
        x = rng.normal(0, 60, [rng.choice(options) for options in lengths]).astype("f4")
        ours = fo.reorder(x, name, dtype=dtype)
        theirs = onednn.reorder(x.shape, (x, letters), (np.ones_like(ours.data), tag))()
        assert ours.data.tobytes() == theirs.tobytes(), name
        back = onednn.reorder(x.shape, (theirs, tag), (np.ones(x.shape, dtype), letters))()
        assert fo.to_plain(ours).tobytes() == back.tobytes(), name
