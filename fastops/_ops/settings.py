"""The limit on recycled memory, and a report of how fastops was built and what it is using."""

import operator
import os
import sys

import numpy as np

from fastops._engine import cache
from fastops._runtime import machine, memory, team, threads
from fastops._simd import isa, table
from fastops._version import __version__

DEFAULT_LIMIT = min(machine.usable_memory() // 16, 1 << 30)


def set_cache_limit(nbytes: int | None) -> None:
    """Bound the memory that is kept from freed results for later ones.

    Parameters
    ----------
    nbytes : int or None
        0 frees the cache and turns it off, and frees the plans of earlier calls too. None restores
        the default: a sixteenth of the memory that the process may use, and 1 GiB at most.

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
    if not nbytes:
        cache.clear()
    memory.set_limit(min(operator.index(nbytes), sys.maxsize))


def show_config() -> None:
    """Print the version, compiler, OpenMP support, instruction set, threads and cache.

    Examples
    --------
    >>> fo.show_config()  # doctest: +ELLIPSIS
    fastops ...
    """
    blocks, size, limit = memory.usage()
    plans, plan_bytes = cache.usage()
    openmp = f"yes ({team.openmp_version})" if team.openmp_version else "no (serial build)"
    print(
        f"fastops {__version__} on NumPy {np.__version__}",
        f"compiler: {table.compiler()}",
        f"OpenMP: {openmp}",
        f"instruction set: {isa.current}",
        f"threads: {threads.get_num_threads()}",
        f"cache: {size / 2**20:.1f} MiB in {blocks} blocks, limit {limit / 2**20:.0f} MiB",
        f"plans: {plan_bytes / 2**20:.1f} MiB in {plans}",
        sep="\n",
    )


memory.set_limit(DEFAULT_LIMIT)
memory.use_huge_pages(os.environ.get("NUMPY_MADVISE_HUGEPAGE", "").strip() != "0")
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=memory.dismiss_janitor)
