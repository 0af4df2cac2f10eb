"""Runs both sides of the rows in docs/migrating.md, and checks the differences that they name."""

import manual
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import importorskip

import fastops as fo


def rows_of(library):
    return pytest.mark.parametrize(("there", "here"), manual.rows("migrating.md", library + "\n"))


def both(there, here, names):
    """Evaluate the two cells. Ours goes second, and its functions hide any of the same name."""
    return eval(there, {"np": np} | names), eval(here, {"np": np} | names | vars(fo))


def assert_close(theirs, ours, tolerance=1e-6):
    assert np.shape(ours) == np.shape(theirs)
    assert_allclose(np.asarray(ours, complex), np.asarray(theirs, complex), 1e-6, tolerance)


def centred(k):
    return [(k // 2, (k - 1) // 2)] * 2


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("k", [3, 4, 9])
@rows_of("SciPy")
def test_scipy(there, here, k, rng):
    names = {name: importorskip(f"scipy.{name}") for name in ("ndimage", "signal")}
    csr = importorskip("scipy.sparse").csr_array(rng.random((5, 13)) * (rng.random((5, 13)) < 0.3))
    names |= dict(x=rng.random((13, 17)), k=k, p=centred(k), v=0.1, csr=csr, y=rng.random((5, 17)))
    names |= dict(
        labels=rng.integers(0, 6, (13, 17)), n=7, s=rng.random(50), w=rng.random(k), hop=2
    )
    assert_close(*both(there, here, names))


@pytest.mark.parametrize("k", [3, 4, 9])
@rows_of("OpenCV")
def test_opencv(there, here, k, rng):
    x, y = rng.integers(0, 256, (2, 13, 17, 3), np.uint8)
    names = dict(cv2=importorskip("cv2"), x=x, y=y, xs=[x, y], k=k, p=centred(k), u=0.75, v=0.5)
    names |= dict(t=1, b=k, l=2, r=5, rgb=(124, 116, 104), s=1 / 255)
    theirs, ours = both(there, here, names)
    assert ours.dtype == theirs.dtype
    assert_close(theirs, ours, 1 if "blur" in there else 1e-6)


@rows_of("JAX")
def test_jax(there, here, rng):
    jax = importorskip("jax")
    x, v, nchw = (jax.numpy.asarray(rng.normal(size=n)) for n in [(7, 9), (4, 9), (2, 5, 7, 9)])
    names = dict(
        jax=jax, jnp=jax.numpy, lax=jax.lax, x=x, v=v, nchw=nchw, k=3, s=2, c=5, oh=3, ow=4
    )
    names |= dict(g=np.array([3, 0, -1, 3, 1, 0, 3]), n=5, i=np.array([2, 99, 2, 6]))
    assert_close(*both(there, here, names | {"j": rng.integers(-9, 9, (7, 4))}))


@pytest.mark.parametrize(("r", "d"), [("sum", 0), ("mean", 1), ("max", 0), ("min", 1)])
@rows_of("torch_scatter")
def test_torch_scatter(there, here, r, d, rng):
    library, tensor = importorskip("torch_scatter"), importorskip("torch").tensor
    g = np.array([3, 0, 3, 1, 0, 3])
    arrays = dict(x=rng.normal(size=(6, 6)), rows=rng.normal(size=(6, 3)), g=g, i=g)
    arrays |= dict(sorted_g=np.sort(g), indptr=[0, 2, 2, 6], j=rng.integers(0, 6, (6, 6)))
    arrays["y"] = rng.normal(size=(6, 6))

    def names():  # Each side gets its own, since one row writes in place.
        return {name: tensor(a) for name, a in arrays.items()} | dict(r=r, d=d, n=5)

    theirs, ours = eval(there, vars(library) | names()), eval(here, vars(fo) | names())
    if type(ours) is tuple:
        assert_array_equal(ours[1], np.where(theirs[1] == 6, -1, theirs[1]))
        theirs, ours = theirs[0], ours[0]
    assert_close(theirs.numpy(), np.asarray(ours))


@pytest.mark.parametrize("w", [1, 4, 25])
@rows_of("bottleneck")
def test_bottleneck(there, here, w, rng):
    x = rng.normal(size=(3, 90))
    x[1, [0, 40]] = x[2, 10:50] = np.nan
    assert_close(*both(there, here, dict(bn=importorskip("bottleneck"), x=x, w=w, p=[(w - 1, 0)])))


@pytest.mark.parametrize("s", [8, 12, 16])
@rows_of("MONAI")
def test_monai(there, here, s, rng):
    monai, torch = importorskip("monai"), importorskip("torch")
    x, other = (torch.tensor(rng.random(shape, "f4")) for shape in [(3, 37, 42), (3, 40, 21)])
    ramp = np.linspace(0, 1, 256, dtype="f4").reshape(16, 16)  # Overlapping tiles disagree.

    def f(tiles):
        return tiles[:, :2] * (torch.tensor(ramp) if torch.is_tensor(tiles) else ramp)

    names = vars(monai.transforms) | vars(monai.inferers) | vars(monai.data.utils)
    size = (40, 30) if "Crop" in there else (40, 47)
    names |= dict(x=x, xs=[x, other], f=f, k=16, s=s, b=3, size=size)
    assert_close(*both(there, here, names))


def test_differences_from_numpy():
    for x, dtype in [([2], bool), ([2.0], complex), ([2j], float)]:
        with pytest.raises(TypeError):
            fo.to_plain(x, dtype=dtype)


def test_differences_from_torch():
    torch = importorskip("torch")
    x, index = torch.ones(3, 4), torch.tensor(1)
    assert (x.index_select(0, index).shape, fo.gather(x, index).shape) == ((1, 4), (4,))
    with pytest.raises(TypeError, match="bfloat16"):
        torch.from_numpy(fo.to_plain(x.bfloat16()))


def test_add_n_reads_a_lone_array_as_a_list():
    x = np.ones((2, 3))
    assert (fo.add_n(x).tolist(), fo.add_n([x]).tolist()) == ([2, 2, 2], x.tolist())


def test_differences_from_scipy():
    ndimage, x = importorskip("scipy.ndimage"), np.ones(9)
    x[1] = np.nan
    ours = fo.window_reduce(x, (3,), "mean", padding=1, mode="symmetric")
    assert np.isnan(ours).sum() == 3 < np.isnan(ndimage.uniform_filter(x, 3)).sum()
    assert fo.gather_reduce(np.ones(2, "f4"), [0], [0, 1], weights=np.ones(1)).dtype == "f4"


def test_differences_from_opencv():
    cv2, x = importorskip("cv2"), np.zeros((1, 1, 3), np.uint8)
    theirs = cv2.copyMakeBorder(x, 1, 0, 0, 0, cv2.BORDER_CONSTANT, value=9)
    ours = fo.pad_spatial(x, [0, 0, 1, 0], "constant", 9, "HWC")
    assert (theirs[0, 0].tolist(), ours[0, 0].tolist()) == ([9, 0, 0], [9, 9, 9])


def test_differences_from_jax():
    jax = importorskip("jax")
    x = jax.numpy.array([1, 2])
    assert (x.at[-1].get(mode="fill"), fo.gather(x, -1, mode="drop")) == (2, 0)
    assert jax.ops.segment_sum(x, np.array([0, 5]), 1).tolist() == [1]
    with pytest.raises(IndexError):
        fo.group_reduce(x, [0, 5], count=1)


def test_differences_from_bottleneck():
    x = np.array([1e20, 1, 1, 1, 1])
    assert importorskip("bottleneck").move_mean(x, 2)[-1] != 1
    assert fo.window_reduce(x, (2,), "mean")[-1] == 1


def test_differences_from_monai():
    monai, torch = importorskip("monai"), importorskip("torch")
    x = torch.arange(1.0, 7)[None]
    assert monai.transforms.ResizeWithPadOrCrop((3,))(x).tolist() == [[3, 4, 5]]
    assert fo.pad_stack([x], (None, 3), align="center", crop=True)[0].tolist() == [[2, 3, 4]]

    seen = []

    def record(tiles):
        seen.append(tiles[0, 0].tolist())
        return tiles

    monai.inferers.sliding_window_inference(x[None], (8,), 1, record)
    fo.map_tiles(record, x, (8,), mode="constant")
    assert seen == [[0, 1, 2, 3, 4, 5, 6, 0], [1, 2, 3, 4, 5, 6, 0, 0]]


def test_monais_gaussian_is_ours_with_a_floor():
    theirs = importorskip("monai").data.utils.compute_importance_map((16, 16), "gaussian").numpy()
    bell = np.exp(-0.5 * ((np.arange(16) - 7.5) / 2) ** 2)
    assert_close(theirs, np.maximum(np.outer(bell, bell), 0.001))
    tiles, results = np.arange(2.0).repeat(256).reshape(2, 16, 16), []
    for weights in ("gaussian", np.outer(bell, bell)):
        stitcher = fo.Stitcher((16, 24), weights=weights)
        stitcher.add(tiles, [(0, 0), (0, 8)])
        results.append(stitcher.result())
    assert_close(*results)
