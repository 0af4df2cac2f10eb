"""`extract_patches` reads only the patches from an array that is not in memory."""

import random

import awkward
import calls
import numpy as np
import pytest
import reference
from numpy.testing import assert_array_equal

import fastops as fo
from fastops._ops import stored

MODES = ["constant", "edge", "reflect", "symmetric", "wrap"]


class Store:
    """Has a shape, a dtype and plain slices, and counts how often each element is read."""

    def __init__(self, array, chunks=None):
        self.array, self.shape, self.dtype, self.chunks = array, array.shape, array.dtype, chunks
        self.reads, self.seen = 0, np.zeros(array.shape, "u1")

    def __getitem__(self, key):
        for part, length in zip(np.index_exp[key], self.shape, strict=True):
            assert part.step is None and 0 <= part.start <= part.stop <= length
        self.reads += 1
        self.seen[key] += 1
        return self.array[key]


@pytest.fixture(scope="module")
def image():
    return np.arange(4_000_000, dtype="i4").reshape(2000, 2000)


@pytest.mark.parametrize("read_bytes", [0, stored._READ_BYTES])
@pytest.mark.parametrize("mode", MODES)
def test_matches_reference(mode, read_bytes, monkeypatch):
    monkeypatch.setattr(stored, "_READ_BYTES", read_bytes)
    draw = random.Random(f"{mode} {read_bytes}")
    for _ in range(150):
        shape, axes, origins, batch = calls.tiles(draw)
        origins = origins.astype("i8") * draw.choice([1, 1, 3, 10**12])
        size = [draw.choice([batch[1 + axis], 1, 2]) for axis in axes]
        x = awkward.array(draw, shape, draw.choice(awkward.MOVABLE), "bits")
        store = Store(x, draw.choice([None, tuple(draw.randint(1, n) for n in shape)]))
        options = {"axes": axes, "mode": mode, "constant_values": draw.choice([None, 7])}
        expected = reference.extract_patches(x, origins, size, **options)
        calls.assert_same(fo.extract_patches(store, origins, size, **options), expected, True)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("origin", [(700, 900), (-15, 1985), (-50, 2100), (4030, -7000)])
def test_reads_just_what_a_patch_shows(image, mode, origin):
    store, options = Store(image), {"axes": (0, 1), "mode": mode, "constant_values": -1}
    patch = fo.extract_patches(store, [origin], 32, **options)
    assert_array_equal(patch, fo.extract_patches(image, [origin], 32, **options))
    assert_array_equal(np.flatnonzero(store.seen), np.unique(patch[patch >= 0]))


@pytest.mark.parametrize("mode", MODES)
def test_overlapping_patches_are_read_once(image, mode):
    store, origins = Store(image), fo.tile_origins((256, 2000), 256, 128) - 16
    origins = np.concatenate([origins, [[1500, 1500], [1510, 1520]]])[::-1]
    patches = fo.extract_patches(store, origins, 256, mode=mode)
    assert_array_equal(patches, fo.extract_patches(image, origins, 256, mode=mode))
    assert store.seen.max() == 1 and not store.seen[300:1500].any()
    assert store.reads <= (3 if mode == "wrap" else 2)


def test_a_diagonal_does_not_load_its_hull(image):
    store, origins = Store(image), np.arange(0, 1900, 90).repeat(2).reshape(-1, 2)
    patches = fo.extract_patches(store, origins, 100)
    assert_array_equal(patches, fo.extract_patches(image, origins, 100))
    assert store.seen.sum() < image.size / 4


def test_a_chunk_is_read_once_for_all_its_patches(image):
    store = Store(image, (500, 500))
    fo.extract_patches(store, [[0, 0], [1600, 1600], [480, 480], [1900, 1900], [0, 400]], 8)
    assert store.reads == 2 and not store.seen[500:1500].any()


def test_out_is_written_only_after_every_read(image):
    class Failing(Store):
        def __getitem__(self, key):
            if self.reads:
                raise OSError("the disk is gone")
            return super().__getitem__(key)

    out, origins = np.zeros((2, 8, 8), "i4"), [[1, 1], [1900, 1900]]
    with pytest.raises(OSError, match="disk"):
        fo.extract_patches(Failing(image), origins, 8, out=out)
    with pytest.raises(ValueError, match="out has shape"):
        fo.extract_patches(Store(image), origins, 4, out=out)
    assert not out.any()
    assert fo.extract_patches(Store(image), origins, 8, out=out) is out
    assert_array_equal(out, fo.extract_patches(image, origins, 8))


def test_the_slices_decide_the_dtype_and_must_fit():
    store = Store(np.arange(9) / 2)
    store.dtype = np.dtype("i2")
    assert fo.extract_patches(store, [1], 2).tolist() == [[0.5, 1]]
    store.shape = (12,)
    with pytest.raises(ValueError, match="its slice"):
        fo.extract_patches(store, [8], 3)


def test_masked_slices_are_refused_only_where_a_value_is_missing():
    store = Store(np.ma.masked_equal([1, 2, 3, 0], 0))
    assert fo.extract_patches(store, [0], 2).tolist() == [[1, 2]]
    with pytest.raises(TypeError, match="mask"):
        fo.extract_patches(store, [2], 2)


def test_empty_axes():
    assert fo.extract_patches(Store(np.ones((0, 5))), [1], 2, mode="wrap").shape == (1, 0, 2)
    assert fo.extract_patches(Store(np.ones(0)), [0], 2).tolist() == [[0, 0]]
    with pytest.raises(ValueError, match="empty axis"):
        fo.extract_patches(Store(np.ones(0)), [0], 2, mode="wrap")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("library", ["zarr", "h5py", "dask.array"])
def test_an_array_of_terabytes(library, mode, tmp_path, request):
    module = pytest.importorskip(library)
    shape, chunks = (2, 10**6, 10**6), (1, 64, 64)
    corner = np.arange(2 * 40 * 40, dtype="u2").reshape(2, 40, 40)
    if library == "zarr":
        x = module.zeros(shape, chunks=chunks, dtype="u2")
    elif library == "h5py":
        file = module.File(tmp_path / "x.h5", "w")
        request.addfinalizer(file.close)
        x = file.create_dataset("x", shape, "u2", chunks=chunks)
    else:
        lengths = (64, 10**6 - 128, 64)
        x = module.zeros(shape, dtype="u2", chunks=(1, lengths, lengths))
    x[:, :40, :40] = corner
    origins, small = [[-3, -4], [20, 30], [-9, 5]], np.pad(corner, [(0, 0), (0, 60), (0, 60)])
    expected = fo.extract_patches(small, origins, 16, mode=mode)
    assert_array_equal(fo.extract_patches(x, origins, 16, mode=mode), expected)
