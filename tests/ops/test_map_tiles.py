"""Tiling beyond memory: a stitcher's `argmax` and `out`, and `map_tiles`."""

import collections
import copy
import itertools
import pickle
import sys

import calls
import modes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastops as fo
from fastops._ops import stored


@pytest.fixture(autouse=True)
def thin_bands():
    with modes.thin_bands():
        yield


class Store:
    """Counts the reads and writes of each row of chunks along axis 0."""

    def __init__(self, array, chunk=1, fails_at=None):
        self.array, self.shape, self.dtype = array, array.shape, array.dtype
        self.chunks, self.fails_at = (chunk, *array.shape[1:]), fails_at
        self.touches = collections.Counter()

    def touch(self, place):
        rows = range(self.shape[0])[place[0] if isinstance(place, tuple) else place]
        if self.fails_at in rows:
            raise OSError("no space")
        self.touches.update({row // self.chunks[0] for row in rows})

    def __getitem__(self, place):
        self.touch(place)
        return self.array[place].copy()

    def __setitem__(self, place, rows):
        self.touch(place)
        self.array[place] = rows


def values(*shape, dtype="f4"):
    return (np.random.default_rng(0).random(shape) * 100).astype(dtype)


def identity(tiles):
    return tiles


@pytest.mark.parametrize("seed", range(150))
def test_a_band_gives_the_bits_of_a_whole_canvas(seed):
    rng = np.random.default_rng(seed)
    stored._BAND_SPARE_BYTES = int(rng.choice([0, 0, 300]))  # The fixture restores it.
    shape, axes, classes = [
        ((40,), (0,), None), ((3, 30, 9), (1, 2), 0), ((30, 9, 3), (0, 1), -1),
        ((2, 33, 4), (1,), 2),
    ][seed % 4]  # fmt: skip
    classes, dtype = classes if seed % 3 else None, rng.choice(["f4", "f4", "f8", "u1", "f2"])
    options = {"axes": axes, "weights": rng.choice([None, "hann"]), "argmax": classes}
    whole = fo.Stitcher(shape, dtype, **options)
    out = np.full_like(whole.result(), 77)
    target = Store(out, int(rng.integers(1, 9))) if rng.random() < 0.5 else out
    banded = fo.Stitcher(shape, dtype, **options, out=target)
    count = rng.choice([0, 3, 30, 12000])  # So many overlap that float32 gives way.
    origins = rng.integers(-6, 9, (count, len(axes)))
    origins[:, 0] = np.sort(rng.integers(-8, 45, count))
    for batch in np.array_split(origins, 4):
        tile = [rng.integers(1, 8) if k in axes else n for k, n in enumerate(shape)]
        patches = (100 * rng.random((len(batch), *tile))).astype(rng.choice([*["f4"] * 9, "f8"]))
        whole.add(patches, batch)
        banded.add(patches, batch)
    assert banded.result() is target is banded.result()
    calls.assert_same(out, whole.result())


@pytest.mark.parametrize(("classes", "label"), [(1, "u1"), (256, "u1"), (257, "u2")])
@pytest.mark.parametrize("dtype", ["f4", "u1"])
def test_argmax_is_that_of_the_means(classes, label, dtype):
    batch = values(3, classes, 4, 5), [[0, 0], [1, 1], [2, 0]]
    means, labels = (fo.Stitcher((classes, 7, 6), dtype, argmax=axis) for axis in (None, 0))
    for each in (means, labels):
        each.add(*batch)
    for each in (labels, pickle.loads(pickle.dumps(labels))):
        calls.assert_same(each.result(), means.result().argmax(0).astype(label))


@pytest.mark.parametrize("wrap", [identity, Store])
@pytest.mark.parametrize(
    ("argmax", "out", "error"),
    [
        (None, np.zeros((300, 5), "f4"), ValueError),
        (None, np.zeros((300, 4), "f8"), TypeError),
        (0, np.zeros((300, 4), "u2"), ValueError),
        (0, np.zeros(4, "u1"), ValueError),
        (0, np.zeros(4, "f4"), TypeError),
        (1, np.zeros(300, "u1"), ValueError),
    ],
)
def test_an_out_or_argmax_that_does_not_fit(argmax, out, error, wrap):
    with pytest.raises(error, match=r"out has|argmax"):
        fo.Stitcher((300, 4), argmax=argmax, out=wrap(out))


def test_the_life_of_a_banded_stitcher():
    out = np.full(8, -1, "f4")
    stitcher = fo.Stitcher((8,), out=out)
    stitcher.add([[1, 1], [2, 2]], [0, 3])
    assert out.tolist() == [1, 1, 0, -1, -1, -1, -1, -1]
    for origins in ([2, 6], [6, 5]):
        with pytest.raises(ValueError, match="must not decrease"):
            stitcher.add([[9, 9], [9, 9]], origins)
    for duplicate in (pickle.dumps, copy.copy, copy.deepcopy):
        with pytest.raises(TypeError, match="cannot be pickled or copied"):
            duplicate(stitcher)
    stitcher.add([[4, 4]], [3])
    assert stitcher.result().tolist() == [1, 1, 0, 3, 3, 0, 0, 0]
    with pytest.raises(ValueError, match="nothing more"):
        stitcher.add([[4, 4]], [6])


def test_after_a_failed_write_a_stitcher_gives_no_result():
    stitcher = fo.Stitcher((8,), out=Store(np.zeros(8, "f4"), fails_at=3))
    with pytest.raises(OSError, match="no space"):
        stitcher.add(np.ones((4, 2)), [0, 2, 4, 6])
    with pytest.raises(RuntimeError, match="the 2 rows"):
        stitcher.result()


@pytest.mark.parametrize("batch_size", [1, 5, 100])
def test_map_tiles_is_the_loop(batch_size):
    def model(tiles):
        return np.cumsum(tiles, 2)[..., :2]

    x, origins = values(45, 30, 3), fo.tile_origins((45, 30), (8, 11), (6, 8))
    stitcher = fo.Stitcher((45, 30, 2), axes=(0, 1), weights="gaussian")
    stitcher.add(model(fo.extract_patches(x, origins, (8, 11), axes=(0, 1))), origins)
    lengths = []
    result = fo.map_tiles(
        model, x, (8, 11), axes=(0, 1), batch_size=batch_size,
        progress=lambda batches: lengths.append(len(batches)) or batches,
    )  # fmt: skip
    calls.assert_same(result, stitcher.result())
    assert lengths == [-(-len(origins) // batch_size)]


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2"])
@pytest.mark.parametrize("widens_at", [0, 1, 9, 17, None])
def test_a_band_within_the_result_gives_the_bits_of_a_whole_canvas(widens_at, dtype):
    x, numbers = values(2, 61, 13), itertools.count()

    def model(tiles):
        return np.sqrt(tiles, dtype="f8" if next(numbers) == widens_at else "f4")

    result = fo.map_tiles(model, x, (9, 5), batch_size=2, dtype=dtype)
    stitcher, numbers = fo.Stitcher(x.shape, dtype, weights="gaussian"), itertools.count()
    for batch in fo.tile_origins(x.shape[1:], (9, 5), (6, 3)).reshape(-1, 2, 2):
        stitcher.add(model(fo.extract_patches(x, batch, (9, 5))), batch)
    calls.assert_same(result, stitcher.result())


@pytest.mark.parametrize(
    "progress", [reversed, lambda b: b[1:], lambda b: b[:-1], lambda b: [*b, 0]]
)
def test_progress_may_not_change_the_batches(progress):
    with pytest.raises(ValueError, match="progress must yield every batch"):
        fo.map_tiles(identity, values(30), 4, batch_size=2, progress=progress)


def test_a_long_list_of_origins():
    lines = [np.append(np.arange(0, n - 4, 3), n - 4) for n in (9, 12, 4001)]
    expected = np.stack(np.meshgrid(*lines, indexing="ij"), -1).reshape(-1, 3)
    assert_array_equal(fo.tile_origins((9, 12, 4001), 4, 3), expected)


@pytest.mark.parametrize("mode", ["reflect", "symmetric", "edge", "wrap", "constant"])
@pytest.mark.parametrize("shape", [(41, 23), (3, 2), (1, 30)])
@pytest.mark.parametrize("wrap", [identity, lambda x: Store(x, 4)])
def test_a_function_whose_reach_fits_the_margin_is_exact(mode, shape, wrap):
    def model(tiles):
        mixed = np.roll(tiles, 2, 1) * np.roll(tiles, -1, 2) - np.roll(tiles, -2, 1)
        return mixed.repeat(2, 1).repeat(3, 2)

    x = values(*shape)
    whole = model(np.pad(x, [(2, 2), (1, 1)], mode)[None])[0, 4:-4, 3:-3]
    for stride, weights in [(None, "gaussian"), (3, np.ones((20, 27))), (2, np.ones((12, 21)))]:
        options = {"margin": (2, 1), "mode": mode, "stride": stride, "weights": weights}
        calls.assert_same(fo.map_tiles(model, wrap(x), (10, 9), **options), whole)


def test_dtypes_and_empty_arrays():
    x = values(9, 9, dtype="u1")
    calls.assert_same(fo.map_tiles(identity, x, (4, 4)), x)
    calls.assert_same(fo.map_tiles(identity, x, (4, 4), out=np.zeros((9, 9))), x.astype("f8"))
    calls.assert_same(fo.map_tiles(lambda t: t > 50, x, (4, 4)), (x > 50).astype("f4"))
    assert fo.map_tiles(lambda t: t[:, :2], x[:, :0], 4).shape == (2, 0)


@pytest.mark.parametrize("chunk", [3, 8, 16])
def test_each_chunk_is_read_and_written_once(chunk):
    x, out = Store(values(101, 40), chunk), Store(np.zeros((101, 40), "f4"), chunk)
    fo.map_tiles(identity, x, (10, 10), margin=1, stride=5, batch_size=3, out=out)
    assert_array_equal(out.array, x.array)
    assert set(x.touches.values()) == set(out.touches.values()) == {1}


@pytest.mark.parametrize("culprit", ["function", "write"])
def test_an_error_names_the_tile_and_leaves_final_rows(culprit):
    x, turns = values(40, 8), itertools.count()
    out = Store(np.full(x.shape, -1, "f4"), fails_at=13 if culprit == "write" else None)

    def model(tiles):
        if next(turns) == 4 and culprit == "function":
            raise OSError("no space")
        return tiles

    with pytest.raises(OSError, match="no space") as caught:
        fo.map_tiles(model, x, (8, 8), stride=4, batch_size=1, out=out)
    assert "[16, 0]" in caught.value.__notes__[-1]
    assert_array_equal(out.array[:12], x[:12])
    assert_array_equal(out.array[12:], -1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"function": lambda t: t[:, 1:]}, "function returned"),
        ({"function": lambda t: t[1:]}, "function returned"),
        ({"function": lambda t: t[..., 0]}, "function returned"),
        ({"function": lambda t: t.repeat(2, 1)}, "out has shape"),
        ({"stride": 5}, "gaps"),
        ({"stride": 3, "margin": 1}, "gaps"),
        ({"margin": 2}, "margin"),
        ({"batch_size": 0}, "batch_size"),
        ({"mode": "mirror"}, "mode"),
        ({"argmax": 0}, "argmax"),
        ({"weights": np.ones(4)}, r"weights has shape \(4,\).*size \(4, 4\)"),
        ({"weights": np.ones((3, 3)), "margin": 1}, r"size \(4, 4\), or \(2, 2\) without"),
    ],
)
def test_misfits_are_refused_before_anything_is_written(options, words):
    out = np.zeros((20, 9), "f4")
    with pytest.raises(ValueError, match=words):
        fo.map_tiles(**{"function": identity, **options}, x=values(20, 9), size=(4, 4), out=out)
    assert not out.any()


@pytest.mark.parametrize(("name", "value"), [("progress", True), ("out", np.zeros(9, bool))])
def test_an_argument_of_the_wrong_type_is_named(name, value):
    with pytest.raises(TypeError, match=f"^{name} "):
        fo.map_tiles(identity, values(9), 4, **{name: value})


@pytest.mark.parametrize("kind", ["memmap", "zarr", "h5py"])
def test_files_as_source_and_target(kind, tmp_path):
    library = np if kind == "memmap" else pytest.importorskip(kind)

    def open_array(name, shape, dtype):
        path = tmp_path / name
        if kind == "memmap":
            return np.memmap(path, dtype, "r+" if path.exists() else "w+", shape=shape)
        if kind == "zarr":
            return library.open_array(path, mode="a", shape=shape, dtype=dtype, chunks=7)
        return library.File(path, "a").require_dataset("data", shape, dtype)

    data, x, out = (
        values(3, 30, 12),
        open_array("x", (3, 30, 12), "f4"),
        open_array("y", (30, 12), "i2"),
    )
    x[:] = data
    assert fo.map_tiles(identity, x, (8, 8), argmax=0, out=out) is out
    assert_array_equal(out[:], data.argmax(0))
    for source, same in [(x, x), (x, open_array("x", x.shape, "f4")), (data, data[::-1])]:
        with pytest.raises(ValueError, match="overlaps x"):
            fo.map_tiles(identity, source, (8, 8), out=same)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_zarr_to_zarr_under_a_cap_on_the_address_space(tmp_path):
    """The cap is on the whole process, and the longer canvas is over ten times as large."""
    pytest.importorskip("zarr")
    code = """
        import os, resource, sys
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        import ctypes, threading
        getattr(ctypes.CDLL(None), "mallopt", max)(-8, 1)  # one arena; each reserves 64 MB
        threading.stack_size(1 << 19)
        import numpy as np, zarr
        import fastops as fo

        fo.set_num_threads(1)
        cap = 400 << 20
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        scales = np.arange(256, dtype="f4")
        for length in (3400, 34000):
            x = zarr.create_array(f"x{length}", shape=(length, 125, 1), chunks=(256, 125, 1),
                                  dtype="f4", fill_value=1)
            x[::1000] = -1
            out = zarr.create_array(f"y{length}", shape=(length, 125), chunks=(64, 125), dtype="u1")
            fo.map_tiles(lambda t: t * scales, x, (66, 125), stride=(64, 125), axes=(0, 1),
                         batch_size=1, argmax=2, out=out)
            assert (out[3000] == 0).all() and (out[-399:] == 255).all()
            print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        assert 256 * 4 * length * 125 > 10 * cap
    """
    short, long = map(int, modes.run_python(code, cwd=tmp_path).split())
    print(f"peak: {short} kB, then {long} kB")
    assert long < 1.15 * short


def test_an_out_that_overlaps_x_is_seen_through_xarray():
    xarray, x = pytest.importorskip("xarray"), np.ones((8, 8), "f4")
    for source, out in [(xarray.DataArray(x), x), (x, xarray.DataArray(x))]:
        with pytest.raises(ValueError, match="overlaps"):
            fo.map_tiles(np.negative, source, (4, 4), out=out)
