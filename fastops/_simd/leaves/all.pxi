# Gathers the leaves into one table. Each leaf is an if-chain that calls an inline function
# with constant sizes or types, so that the C compiler specialises one source many times.

from cpython.pycapsule cimport PyCapsule_New
from libc.string cimport memcpy, memset

from fastops._simd.table cimport (
    ANY_SOURCES, ANY_TARGETS, CLIP, DESCENDS, LONG_SOURCES, NEAREST, NEGATIVE, ODD, OUTSIDE,
    PACKED_SOURCES, RAISE, WRAP, Affine, Handover, Hints, Leaves, Lookup, Loop, Owner, Program,
    RelayRows, Step, Sum, Tile, owns,
)
from fastops._simd.vector cimport (
    BF16, BOOL, F16, F32, F64, F64_INTO_F32, I8, I16, I32, I64, LINE, U8, U16, U32, U64, WIDTH,
    WINDOW, PICKED, add, alternate_lanes, any_sign, by_sign, can_pick, compress, divide, extract,
    f32, f64, i8, i16, i32, i64, idx, insert, interleave, keep, load, move_in_line, multiply,
    narrow, pick, prefetch, read_index,
    size_of, splat, store, stream, subtract, sum_type, u8, u16, u32, u64, vec, widen,
)

include "move.pxi"
include "permute.pxi"
include "cast.pxi"
include "scale.pxi"
include "zip.pxi"
include "bytes.pxi"
include "add.pxi"
include "blend.pxi"
include "overlap.pxi"
include "pool.pxi"
include "scan.pxi"
include "contest.pxi"
include "index.pxi"
include "reduce.pxi"
include "tally.pxi"

cdef Leaves _leaves
_leaves.width = WIDTH
_leaves.window = WINDOW if can_pick() else 0
_leaves.picked = PICKED
_leaves.move = move
_leaves.transpose = transpose
_leaves.shuffle = shuffle
_leaves.relay = relay
_leaves.zip_rows = zip_rows
_leaves.cast = cast
_leaves.swap_bytes = swap_bytes
_leaves.affine = affine
_leaves.sum = sum_sources
_leaves.accumulate = accumulate
_leaves.sum_overlaps = sum_overlaps
_leaves.weigh = weigh
_leaves.repeat = repeat_items
_leaves.blend = blend
_leaves.combine_taps = combine_taps
_leaves.cross = cross
_leaves.count_numbers = count_numbers
_leaves.divide_by_counts = divide_by_counts
_leaves.any_missing = any_missing
_leaves.are_positions = are_positions
_leaves.hold_contest = hold_contest
_leaves.search_rows = search_rows
_leaves.survey = survey
_leaves.resolve = resolve
_leaves.longest_step = longest_step
_leaves.number_bags = number_bags
_leaves.select = select
_leaves.take = take
_leaves.look_up_bytes = look_up_bytes
_leaves.put = put
_leaves.scatter = scatter
_leaves.scatter_extreme = scatter_extreme
_leaves.reduce_bags = reduce_bags
_leaves.tally_rows = tally_rows
_leaves.divide_bags = divide_bags
_leaves.locate = locate
leaves = PyCapsule_New(&_leaves, "fastops.leaves", NULL)
