"""The benchmark's cases.

A family yields `(name, build)`. The name says which class of inputs the case stands for.
`build(draw)` draws one of them and returns a `Case`, so only one case's arrays exist at a time.
"""

from cases import (
    everyday,
    fused,
    indexed,
    joins,
    layouts,
    pads,
    pools,
    segments,
    sums,
    tiles,
    windows,
)

FAMILIES = {
    family.__name__: family
    for family in (
        layouts.reorder,
        layouts.transpose,
        layouts.convert,
        layouts.strides,
        layouts.layouts,
        sums.add_n,
        indexed.gather,
        indexed.gather_sum,
        indexed.scatter,
        pads.pad,
        windows.window,
        windows.fold,
        pools.pool,
        tiles.extract,
        tiles.stitch,
        tiles.tiles,
        everyday.everyday,
        fused.fused,
        joins.join,
        segments.segments,
    )
}
