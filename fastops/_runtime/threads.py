"""How many threads a call may use, and what happens to them in a fork."""

import contextlib
import contextvars
import operator
import os
import re
import threading
from collections.abc import Iterator

from fastops._runtime import limits, machine, team

_cores = machine.usable_cores()
MAX_THREADS = max(256, _cores)  # more is taken for a mistake


def _from_environment() -> int | None:
    first = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(int(first), MAX_THREADS) if first.isdecimal() else None


def _worker_stack_bytes() -> int:
    """Give the size of stack that OpenMP has been told to use, or 0."""
    text = os.environ.get("OMP_STACKSIZE") or os.environ.get("GOMP_STACKSIZE", "")
    size = re.fullmatch(r"\s*([0-9]{1,10})\s*([BKMG]?)\s*", text.upper())
    return int(size[1]) << 10 * "BKMG".index(size[2] or "K") if size else 0


_default = _from_environment() or (1 if team.forked else _cores)
_process_count: int | None = None
# With the thread that set it, since on free-threaded Python new threads inherit the context.
_context_count = contextvars.ContextVar[tuple[int | None, int]](
    "fastops.num_threads", default=(None, 0)
)
_process_limits = limits.Limits()
_thread_limits = limits.ThreadLimits()


def _checked(n: int) -> int:
    if isinstance(n, bool) or not hasattr(n, "__index__"):
        raise TypeError(f"n is {n!r}, but a thread count must be an integer")
    if not 1 <= operator.index(n) <= MAX_THREADS:
        raise ValueError(f"n is {n}, but a thread count must be from 1 to {MAX_THREADS}")
    return operator.index(n)


def get_num_threads() -> int:
    """Return the most threads that a call from here may use.

    The count is `num_threads`'s, else `set_num_threads`'s, else ``OMP_NUM_THREADS``, else the
    usable cores. An active threadpoolctl limit lowers it.

    Returns
    -------
    int

    Examples
    --------
    >>> fo.get_num_threads() >= 1
    True
    """
    count, thread = _context_count.get()
    if count is None or thread != threading.get_ident():
        count = _process_count or _default
    if _process_limits.newest or _thread_limits.newest:
        count = min(count, _process_limits.newest or count, _thread_limits.newest or count)
    return count if team.openmp_version else 1


def set_num_threads(n: int | None) -> None:
    """Cap the threads of every later call in this process.

    Parameters
    ----------
    n : int or None
        From 1 to 256, or to the number of cores if that is more. None restores the default.

    Examples
    --------
    >>> fo.set_num_threads(1)
    >>> fo.get_num_threads()
    1
    >>> fo.set_num_threads(None)
    """
    global _process_count
    _process_count = None if n is None else _checked(n)


def num_threads(n: int | None) -> contextlib.AbstractContextManager[None]:
    """Cap the threads within a ``with`` block, for this thread or asyncio task only.

    Parameters
    ----------
    n : int or None
        As for `set_num_threads`. None defers to the process-wide count.

    Examples
    --------
    >>> with fo.num_threads(1):
    ...     fo.get_num_threads()
    1
    """
    return _counting(None if n is None else _checked(n))


@contextlib.contextmanager
def _counting(n: int | None) -> Iterator[None]:
    token = _context_count.set((n, threading.get_ident()))
    try:
        yield
    finally:
        _context_count.reset(token)


def _in_child() -> None:
    global _default
    _default = _from_environment() or 1
    limits.reset()


team.prepare(get_num_threads, threading.main_thread().ident or 0, _worker_stack_bytes())
# threadpoolctl gives each library file one API, so the two scopes use two of ours.
limits.register("fastops", "team", _process_limits, get_num_threads)
limits.register("openmp", "governor", _thread_limits, get_num_threads)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=team.end_workers, after_in_child=_in_child)
