"""Locks that a fork waits for.

A forked child has none of its parent's other threads. A lock that one of them held would stay
held for ever, and what it guards would stay half changed. So the forking thread first takes
every such lock, and both processes then let go.
"""

from __future__ import annotations

import os
import threading
import weakref

_locks: weakref.WeakSet[threading.RLock] = weakref.WeakSet()
_registering = threading.RLock()  # No lock appears while a fork is taking them.
_taken: list[threading.RLock] = []


def fork_safe_lock() -> threading.RLock:
    """Make a reentrant lock. Never call this, or take a second such lock, while holding one."""
    lock = threading.RLock()
    with _registering:
        _locks.add(lock)
    return lock


def _take_all() -> None:
    _registering.acquire()
    for lock in list(_locks):
        lock.acquire()
        _taken.append(lock)


def _release_all() -> None:
    while _taken:
        _taken.pop().release()
    _registering.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_take_all, after_in_parent=_release_all, after_in_child=_release_all)
