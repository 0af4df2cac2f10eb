"""The limit on recycled result memory."""

import operator
import os
import sys

from fastops._runtime import machine, memory

DEFAULT_LIMIT = min(machine.usable_memory() // 16, 1 << 30)


def set_cache_limit(nbytes: int | None) -> None:
    """Bound the memory that is kept from freed results for later ones.

    Parameters
    ----------
    nbytes : int or None
        0 frees the cache and turns it off. None restores the default: a sixteenth of the
        memory that the process may use, and 1 GiB at most.

    Examples
    --------
    >>> fo.set_cache_limit(0)
    >>> fo.set_cache_limit(None)
    """
    if nbytes is None:
        nbytes = DEFAULT_LIMIT
    if isinstance(nbytes, bool) or not hasattr(nbytes, "__index__"):
        raise TypeError(f"nbytes is {nbytes!r}, but must be an integer")
    if nbytes < 0:
        raise ValueError(f"nbytes is {nbytes}, but must not be negative")
    memory.set_limit(min(operator.index(nbytes), sys.maxsize))


memory.set_limit(DEFAULT_LIMIT)
memory.use_huge_pages(os.environ.get("NUMPY_MADVISE_HUGEPAGE", "").strip() != "0")
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=memory.dismiss_janitor)
