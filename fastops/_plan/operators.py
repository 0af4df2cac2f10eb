"""Makes an operator of a planner.

A planner is a function of a call's arguments, `out` first. It validates them and returns a `Plan`,
or else a detour: a function to call with the same arguments. Either is kept, and serves all calls
with the same signature. So a planner may look at the shapes, strides, dtypes and overlap of its
operands, but not at their contents, and what it returns must not hold on to them. If it returns
a plan with free lengths, it must not have decided anything by the lengths of `free` operands,
except by which of them are 0 or 1.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from fastops._engine.cache import make_operator
from fastops._plan import tracks
from fastops._plan.arrays import as_array, as_operand, as_target, mark_written
from fastops._simd import isa  # noqa: F401  (importing it gives the engine its leaves)

Operator = Callable[..., Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Role(NamedTuple):
    """What a parameter is. By default it is an option, whose value is part of the signature."""

    operand: int = -1  # which of the call's operands it is
    intake: Callable[[Any, str], Any] | None = None  # checks it and makes an array of it
    optional: bool = False  # None is not taken in
    number: bool = False  # a Python float is an operand too, and other Python numbers options
    literal: bool = False  # anything but an array is an option
    many: bool = False  # it is a list of arrays
    free: bool = False  # a plan may serve any lengths of it
    unsized: bool = False  # every plan must, and any strides and number of arrays; see `Sizer`
    scalar: bool = False  # a plan with a `cast` serves any nonzero real number or time of one type
    on_write: Callable[[Any], None] | None = None  # gets a target that NumPy does not own

    def freed(self) -> "Role":
        return self._replace(free=True)


def _as_number(value: Any, name: str) -> Any:
    """Make an integer a float, whose value no plan depends on, unless it is too large to use."""
    if type(value) is bool or (type(value) is int and abs(value) <= 1e38):
        return float(value)
    return value if type(value) in (float, int, complex) else as_array(value, name)


OUT = Role(tracks.TARGET, as_target, optional=True, on_write=mark_written)
SOURCE = Role(tracks.SOURCE, as_operand)
SCALE = Role(tracks.SCALE, _as_number, optional=True, number=True)
SHIFT = SCALE._replace(operand=tracks.SHIFT)
FILL = Role(tracks.FILL, literal=True, scalar=True)
FILL_OPTION = Role(scalar=True)  # The planner reads the values of an array too.
_OPTION = Role()
_BY_NAME = {"out": OUT, "x": SOURCE, "scale": SCALE, "shift": SHIFT}


class Prepare(Exception):
    """Raised by a planner: on each call, pass these arguments through these functions first."""

    def __init__(self, **steps: Callable[[Any], Any]) -> None:
        self.steps = steps


def _prepared(operator: Operator, steps: list[tuple[int, Any]], *given: Any) -> Any:
    arguments = list(given)
    for position, step in steps:
        arguments[position] = step(arguments[position])
    return operator(*arguments)


def planned(**roles: Role) -> Callable[[Callable[..., Any]], Operator]:
    """Decorate a planner. `out`, `x`, `scale` and `shift` have their usual roles unless named."""

    def decorate(planner: Callable[..., Any]) -> Operator:
        names = planner.__code__.co_varnames[: planner.__code__.co_argcount]

        def plan(*arguments: Any) -> Any:
            try:
                return planner(*arguments)
            except Prepare as needed:
                steps = [(names.index(name), step) for name, step in needed.steps.items()]
                return functools.partial(_prepared, operator, steps)

        operator = make_operator(
            plan, [(name, (_BY_NAME | roles).get(name, _OPTION)) for name in names]
        )
        return operator

    return decorate


def remembered(function: _Function) -> _Function:
    """Keep what a function makes of options alone among the plans, so new shapes plan sooner.

    It takes positional arguments only, and must not return None.
    """
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    return make_operator(function, [(name, _OPTION) for name in names])  # type: ignore[return-value]
