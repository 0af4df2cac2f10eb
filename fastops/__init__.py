"""Fast tensor data movement for NumPy: layouts, sums, gathers, pads and sliding windows."""

try:
    from fastops._runtime.threads import get_num_threads, num_threads, set_num_threads
except ImportError as _error:
    if not (_error.name or "").startswith("fastops"):
        raise
    raise ImportError(
        f"the fastops in {__path__[0]} is not compiled. Start Python in another folder to use "
        "an installed copy, or build this one in place with `pip install -e .`"
    ) from _error

from fastops._ops.argmax import argmax, argmin
from fastops._ops.embedding import gather_reduce, gather_sum
from fastops._ops.embedding_grad import gather_reduce_grad
from fastops._ops.gather import batch_gather, gather
from fastops._ops.gather_grad import batch_gather_grad, gather_grad
from fastops._ops.groups import group_indices, group_reduce
from fastops._ops.join import concatenate, pad_stack, stack
from fastops._ops.pad import pad, pad_grad, pad_spatial
from fastops._ops.pool import window_reduce, window_reduce_grad
from fastops._ops.reorder import reorder, to_plain, transpose
from fastops._ops.scatter import scatter, scatter_add
from fastops._ops.settings import set_cache_limit, show_config
from fastops._ops.stitch import Stitcher
from fastops._ops.sum import add_n
from fastops._ops.tiled import map_tiles
from fastops._ops.tiling import extract_patches, tile_origins
from fastops._ops.window import sliding_window, sliding_window_transpose
from fastops._plan.blocked import BlockedArray
from fastops._plan.layout import Layout
from fastops._version import __version__

__all__ = [
    "BlockedArray",
    "Layout",
    "Stitcher",
    "__version__",
    "add_n",
    "argmax",
    "argmin",
    "batch_gather",
    "batch_gather_grad",
    "concatenate",
    "extract_patches",
    "gather",
    "gather_grad",
    "gather_reduce",
    "gather_reduce_grad",
    "gather_sum",
    "get_num_threads",
    "group_indices",
    "group_reduce",
    "map_tiles",
    "num_threads",
    "pad",
    "pad_grad",
    "pad_spatial",
    "pad_stack",
    "reorder",
    "scatter",
    "scatter_add",
    "set_cache_limit",
    "set_num_threads",
    "show_config",
    "sliding_window",
    "sliding_window_transpose",
    "stack",
    "tile_origins",
    "to_plain",
    "transpose",
    "window_reduce",
    "window_reduce_grad",
]

# Pickles name these classes, so the name must not depend on the private modules.
BlockedArray.__module__ = Layout.__module__ = Stitcher.__module__ = __name__
