"""Times a step without its model. The model still runs, and disturbs threads and caches."""

import time
from collections.abc import Callable

from peers import jax, torch


class _Untimed:
    """A context that adds up the time spent inside it."""

    seconds = 0.0

    def __enter__(self) -> None:
        self.start = time.perf_counter()

    def __exit__(self, *error: object) -> None:
        self.seconds += time.perf_counter() - self.start


untimed = _Untimed()


def matmul(a, b):
    """Multiply in the library that `b` belongs to, so that no form meets another's idle threads."""
    if torch and torch.is_tensor(b):
        return torch.as_tensor(a) @ b
    if jax and isinstance(b, jax.Array):
        return jax.numpy.matmul(a, b).block_until_ready()
    return a @ b


def seconds_of(form: Callable[[], object]) -> tuple[float, float]:
    """Run a form once. Return its time outside `untimed`, and inside."""
    untimed.seconds = 0.0
    start = time.perf_counter()
    form()
    return time.perf_counter() - start - untimed.seconds, untimed.seconds
