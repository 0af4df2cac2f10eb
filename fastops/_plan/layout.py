"""oneDNN's layout tags, and where they put each element."""

import math
import re
from typing import NamedTuple

from fastops._plan.operators import remembered
from fastops._plan.typing import Shape

_LETTERS = "abcdefghijkl"
_NAMED_ORDERS = (
    "x nc ncw nchw ncdhw oi oiw oihw oidhw goiw goihw goidhw tn tnc ldnc ldigo ldio ldgo hw chw"
)
# Each set of letters, and the logical order that it stands for.
_ORDERS = {
    frozenset(order): order
    for order in [_LETTERS[: n + 1] for n in range(len(_LETTERS))] + _NAMED_ORDERS.split()
}
# oneDNN defines these two against their spelling.
_MISNAMED = {"giohw2i8o16i2o": "abcde2c8b16c2b", "giodhw2i8o16i2o": "abcdef2c8b16c2b"}
_MAX_BLOCKS = 12


class Arrangement(NamedTuple):
    """The meaning of a tag."""

    order: Shape  # the logical axes, outermost first
    blocks: tuple[tuple[int, int], ...]  # (size, logical axis), outermost first

    def block_of(self, axis: int) -> int:
        return math.prod([size for size, blocked in self.blocks if blocked == axis])

    def physical_shape(self, shape: Shape) -> Shape:
        outer = list(shape)
        for size, axis in self.blocks:
            outer[axis] = -(-outer[axis] // size)
        return (*[outer[axis] for axis in self.order], *[size for size, _ in self.blocks])

    def transposed(self, axes: Shape) -> "Arrangement":
        """Describe the same memory after its logical axes are permuted."""
        order = tuple([axes.index(axis) for axis in self.order])
        return Arrangement(order, tuple([(size, axes.index(axis)) for size, axis in self.blocks]))


@remembered
def _parse(tag: str) -> Arrangement:
    spelled = _MISNAMED.get(tag.lower(), tag.lower())
    match = re.fullmatch(r"([a-z]+)((?:[1-9][0-9]{0,17}[a-z])*)", spelled)
    if not match or not tag.isascii():
        raise ValueError(
            f"layout is {tag!r:.80}, but a tag is a letter for each axis, then any blocks as a "
            "positive size and a letter, like 'nChw16c'"
        )
    letters = match[1]
    logical = _ORDERS.get(frozenset(letters), "")
    if len(logical) != len(letters):
        raise ValueError(
            f"layout is {tag!r:.80}, but its axes must be the first 1 to 12 letters of the "
            f"alphabet, or those of one of: {_NAMED_ORDERS}; each once"
        )
    blocks = re.findall(r"([0-9]+)([a-z])", match[2])
    if len(blocks) > _MAX_BLOCKS or any(letter not in logical for _, letter in blocks):
        raise ValueError(
            f"layout is {tag!r:.80}, but it may have {_MAX_BLOCKS} blocks at most, each on one "
            f"of its axes ({logical})"
        )
    return Arrangement(
        tuple([logical.index(letter) for letter in letters]),
        tuple([(int(size), logical.index(letter)) for size, letter in blocks]),
    )


class Layout:
    """How an array's logical axes are ordered and blocked in memory.

    Immutable and hashable. Two spellings of one layout compare equal.

    Parameters
    ----------
    tag : str or Layout
        A oneDNN tag: each axis once, outermost first, then the inner blocks, outermost first.

    Examples
    --------
    >>> fo.Layout("nChw8c") == fo.Layout("aBcd8b")
    True
    """

    __slots__ = ("_arrangement", "_tag")
    _arrangement: Arrangement
    _tag: str

    def __new__(cls, tag: "str | Layout") -> "Layout":
        if isinstance(tag, Layout):
            return tag
        if not isinstance(tag, str):
            raise TypeError(f"layout is {tag!r:.80}, but must be a tag like 'nChw16c' or a Layout")
        self = super().__new__(cls)
        self._tag, self._arrangement = str(tag), _parse(tag)
        return self

    @property
    def tag(self) -> str:
        """The tag, as it was spelled."""
        return self._tag

    @property
    def ndim(self) -> int:
        """The number of logical axes."""
        return len(self._arrangement.order)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Layout):
            return NotImplemented
        return self._arrangement == other._arrangement

    def __hash__(self) -> int:
        return hash(self._arrangement)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Layout, (self._tag,)

    def __repr__(self) -> str:
        return f"Layout({self._tag!r})"

    def __str__(self) -> str:
        return self._tag


def physical_shape(layout: Layout, shape: Shape) -> Shape:
    if len(shape) != len(layout._arrangement.order):
        raise ValueError(f"layout {layout.tag!r} has {layout.ndim} axes, but the shape is {shape}")
    return layout._arrangement.physical_shape(shape)


def unnamed_layout(arrangement: Arrangement) -> Layout:
    """Make a layout for internal use, which may have more axes than a tag can spell."""
    layout = object.__new__(Layout)
    layout._tag, layout._arrangement = repr(arrangement), arrangement
    return layout
