"""The one way that plans are remembered."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

_PLANS_PER_CACHE = 256
_Function = TypeVar("_Function", bound=Callable[..., Any])

caches: list[Any] = []


def cached(function: _Function) -> _Function:
    """Keep a planner's latest results. Its arguments must be geometry, with exact integers."""
    wrapper = functools.lru_cache(_PLANS_PER_CACHE)(function)
    caches.append(wrapper)
    return cast(_Function, wrapper)
