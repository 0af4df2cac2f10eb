"""A report of how fastops was built and what it is using."""

import numpy as np

from fastops._kernels import table
from fastops._runtime import isa, memory, team, threads
from fastops._version import __version__


def show_config() -> None:
    """Print the version, compiler, OpenMP support, instruction set, threads and cache.

    Examples
    --------
    >>> fo.show_config()  # doctest: +ELLIPSIS
    fastops ...
    """
    blocks, size, limit = memory.usage()
    openmp = f"yes ({team.openmp_version})" if team.openmp_version else "no (serial build)"
    print(
        f"fastops {__version__} on NumPy {np.__version__}",
        f"compiler: {table.compiler()}",
        f"OpenMP: {openmp}",
        f"instruction set: {isa.current}",
        f"threads: {threads.get_num_threads()}",
        f"cache: {size / 2**20:.1f} MiB in {blocks} blocks, limit {limit / 2**20:.0f} MiB",
        sep="\n",
    )
