"""threadpoolctl's limits, kept so that each block can end without a trace.

threadpoolctl ends a block by setting the count that it read at the start. When two blocks
overlap, the later one would put back the earlier one's limit for good. So a reading here is an
integer that carries a ticket: a limit belongs to the reading before it, and getting that
reading back removes the limit instead of setting a new one.
"""

import abc
import threading
import weakref
from collections.abc import Callable
from typing import Any, final

import threadpoolctl

from fastops._version import __version__


class _Ticket:
    """Lives as long as someone can still end the limit."""


@final
class _Reading(int):
    ticket: _Ticket

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


class Limits:
    """The limits in force, of which the newest counts."""

    def __init__(self) -> None:
        self.newest: int | None = None
        self._active: dict[weakref.ref[_Ticket], int] = {}

    def begin(self, ticket: _Ticket, count: int) -> None:
        entries = list(self._active.copy())
        for earlier, later in zip(entries, entries[1:]):  # noqa: RUF007
            if later() is None:  # It can never end, so it hides `earlier` for good.
                self._active.pop(earlier, None)
        self._active.pop(weakref.ref(ticket), None)
        self._active[weakref.ref(ticket)] = count
        self.newest = count

    def end(self, ticket: _Ticket) -> None:
        self._active.pop(weakref.ref(ticket), None)
        self.newest = next(reversed(self._active.copy().values()), None)


class ThreadLimits(Limits, threading.local):
    """The limits of the calling thread."""


class _Controller(threadpoolctl.LibController, abc.ABC):  # type: ignore[misc]
    internal_api = "fastops"
    limits: Limits
    count: Callable[[], int]
    last_read: threading.local

    def get_num_threads(self) -> int:
        reading = _Reading(self.count())
        reading.ticket = _Ticket()
        self.last_read.ticket = weakref.ref(reading.ticket)
        return reading

    def set_num_threads(self, num_threads: int) -> None:
        if isinstance(num_threads, _Reading):
            self.limits.end(num_threads.ticket)
        else:
            ticket = vars(self.last_read).pop("ticket", lambda: None)()
            self.limits.begin(ticket or _Ticket(), max(1, int(num_threads)))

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
