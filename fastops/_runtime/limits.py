"""threadpoolctl's limits, kept so that each block can end without a trace.

threadpoolctl ends a block by setting the count that it read at the start. When two blocks
overlap, the later one would put back the earlier one's limit for good. So a reading here is an
integer that carries a ticket: a limit belongs to the reading before it, and getting that
reading back removes the limit instead of setting a new one.
"""

import abc
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, final

from fastops._version import __version__

# Importing threadpoolctl sets this variable, which turns off a safety check of Intel's and LLVM's
# OpenMP, in child processes too. That is for the user to choose.
_SET_BY_THREADPOOLCTL = "KMP_DUPLICATE_LIB_OK"
_was_set = _SET_BY_THREADPOOLCTL in os.environ

import threadpoolctl  # noqa: E402

if not _was_set:
    os.environ.pop(_SET_BY_THREADPOOLCTL, None)

_lock = threading.RLock()


class _Ticket:
    """Lives as long as someone can still restore the reading that it came with."""

    def __init__(self, before: list["_Limit"]) -> None:
        self.before = before


class _Limit:
    def __init__(self, ticket: _Ticket, count: int) -> None:
        self.ticket, self.count, self.ended = weakref.ref(ticket), count, False


@final
class _Reading(int):
    ticket: _Ticket

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


class Limits:
    """The limits in force, of which the newest counts."""

    def __init__(self) -> None:
        self.newest: int | None = None
        self.active: list[_Limit] = []

    def begin(self, ticket: _Ticket, count: int) -> None:
        # Of the limits that nobody can end, the last hides the others.
        endless = [limit for limit in self.active if limit.ticket() is None]
        self._keep(
            [limit for limit in self.active if limit not in endless[:-1]] + [_Limit(ticket, count)]
        )

    def end(self, ticket: _Ticket) -> None:
        """End the ticket's limit, and any later one that nobody else could end."""
        later = [limit for limit in self.active if limit not in ticket.before]
        for limit in later:
            limit.ended |= limit.ticket() is ticket
        self._keep(ticket.before + [limit for limit in later if limit.ticket()])

    def _keep(self, limits: list[_Limit]) -> None:
        self.active = [limit for limit in limits if not limit.ended]
        self.newest = self.active[-1].count if self.active else None


class ThreadLimits(Limits, threading.local):
    """The limits of the calling thread."""


class _Controller(threadpoolctl.LibController, abc.ABC):  # type: ignore[misc]
    internal_api = "fastops"
    limits: Limits
    count: Callable[[], int]
    last_read: threading.local

    def get_num_threads(self) -> int:
        reading = _Reading(self.count())
        reading.ticket = _Ticket(self.limits.active)
        self.last_read.ticket = weakref.ref(reading.ticket)
        return reading

    def set_num_threads(self, num_threads: int) -> None:
        with _lock:
            if isinstance(num_threads, _Reading):
                self.limits.end(num_threads.ticket)
            else:
                ticket = vars(self.last_read).pop("ticket", lambda: None)()
                self.limits.begin(ticket or _Ticket([]), max(1, int(num_threads)))

    def get_version(self) -> str:
        return __version__


def register(api: str, module: str, limits: Limits, count: Callable[[], int]) -> None:
    """List an extension module in threadpoolctl under `api`, and record its limits."""
    attributes = {
        "user_api": api,
        "filename_prefixes": (f"{module}.",),
        "check_symbols": (f"PyInit_{module}",),
        "limits": limits,
        "count": staticmethod(count),
        "last_read": threading.local(),
    }
    threadpoolctl.register(type("FastopsController", (_Controller,), attributes))


def reset() -> None:
    """Drop the lock of a thread that a fork left behind."""
    global _lock
    _lock = threading.RLock()
