"""Moves that convert, scale and shift as they go."""

from functools import partial

import numpy as np
from drawing import MB, Shapes
from numpy.lib.stride_tricks import sliding_window_view
from peers import compiled, cv2, jax, tensor, torch

import fastops as fo
from cases.case import ALLOCATES, Case, copy
from cases.pads import OPENCV_MODES, TORCH_MODES
from cases.shapes import PHOTO, photos

_MEAN, _SCALE = np.float32([123.7, 116.3, 103.5]), np.float32(1 / 58)
_CLIPS = {
    "one clip": Shapes(1, (70_000, 150_000)),
    "a batch": Shapes((11, 23), (110_000, 220_000)),
}


def _framing(draw, clips):
    """Return the clips' shape, cut to whole frames; a frame's taper; the hop; the frame count."""
    clip_count, length = draw.shape(clips)
    size, hop = draw.length((300, 520)), draw.length((110, 210))
    draw.note(f"k{size} s{hop}")
    count = (length - size) // hop + 1
    return (clip_count, (count - 1) * hop + size), np.hanning(size).astype("f4"), hop, count


def _tapered_frames(draw, clips):
    shape, taper, hop, count = _framing(draw, clips)
    audio, size, scale = draw.array(shape, "int16"), len(taper), taper / 32768
    frames = sliding_window_view(audio, size, 1)[:, ::hop]

    def unfold(out):
        view = tensor(audio).unfold(1, size, hop)
        return partial(torch.mul, view, tensor(scale), out=tensor(out))

    def xla(audio, scale):
        def frame(clip, start):
            return jax.lax.dynamic_slice(clip, [start], [size])

        return (
            jax.vmap(jax.vmap(frame, (None, 0)), (0, None))(audio, np.arange(count) * hop) * scale
        )

    case = Case(partial(fo.sliding_window, audio, (size,), stride=hop, scale=scale), audio.nbytes)
    case.against("NumPy", lambda out: partial(np.multiply, frames, scale, out))
    case.against("torch", unfold)
    return case.against("XLA", lambda _: compiled(xla, audio, scale), ALLOCATES)


def _overlap_add(draw, clips):
    (clip_count, length), taper, hop, count = _framing(draw, clips)
    size = len(taper)
    frames = draw.array((clip_count, count, size))
    # Cut into pieces of one hop, the frames' k-th pieces do not overlap, and add in one step.
    pieces = [slice(start, start + hop) for start in range(0, size, hop)]

    def by_pieces(zeros, wrap):
        source, weights = wrap(frames), wrap(taper)

        def run():
            sums = zeros((clip_count, count + len(pieces) - 1, hop))
            for k, piece in enumerate(pieces):
                terms = source[..., piece] * weights[piece]
                sums[:, k : k + count, : terms.shape[-1]] += terms
            return sums.reshape(clip_count, -1)[:, :length]

        return run

    def xla(frames, taper):
        sums = 0
        for k, piece in enumerate(pieces):
            terms = frames[..., piece] * taper[piece]
            widths = [(0, 0), (k, len(pieces) - 1 - k), (0, hop - terms.shape[-1])]
            sums += jax.numpy.pad(terms, widths)
        return sums.reshape(clip_count, -1)[:, :length]

    ours = partial(fo.sliding_window_transpose, frames, (length,), (size,), stride=hop, scale=taper)
    case = Case(ours, frames.nbytes)
    case.against("NumPy", lambda _: by_pieces(partial(np.zeros, dtype="f4"), np.asarray), ALLOCATES)
    case.against("torch", lambda _: by_pieces(torch.zeros, tensor), ALLOCATES)
    return case.against("XLA", lambda _: compiled(xla, frames, taper), ALLOCATES)


def _numpy_normalised(x, scale, shift, out):
    floats = copy(x, out, "float32")
    floats *= scale
    floats += shift
    return floats


def _torch_normalised(x, scale, shift, out):
    floats = torch.empty(x.shape) if out is None else out
    return floats.copy_(x).mul_(scale).add_(shift)


def _blob(images, mean):
    return cv2.dnn.blobFromImages(images, float(_SCALE), mean=mean.tolist())


def _minibatch(draw, datasets, dtype, count, axes):
    """Pick samples, permute each one's axes, and normalise along the last axis that it had."""
    data = draw.array(datasets, dtype)
    indices = draw.indices(len(data), count)
    if dtype == "uint8":
        scale, shift = np.full(3, _SCALE), -_MEAN * _SCALE
    else:
        scale, shift = (draw.array(data.shape[-1:]) for _ in range(2))
    scale, shift = (np.array(each, ndmin=data.ndim).transpose(axes) for each in (scale, shift))

    def numpy(out):
        return _numpy_normalised(data.take(indices, 0).transpose(axes), scale, shift, out)

    def index_select(out):
        x, where, *rest = map(tensor, (data, indices, scale, shift, out))
        return lambda: _torch_normalised(x.index_select(0, where).permute(axes), *rest)

    def xla(data, indices, scale, shift):
        return data[indices].transpose(axes).astype("float32") * scale + shift

    ours = partial(fo.gather, data.transpose(axes), indices, dtype="f4", scale=scale, shift=shift)
    case = Case(ours, data[0].nbytes * len(indices))
    case.against("NumPy", lambda out: partial(numpy, out)).against("torch", index_select)
    if axes == (0, 3, 1, 2):
        case.against(
            "OpenCV", lambda _: lambda: _blob([data[k] for k in indices], _MEAN), ALLOCATES
        )
    return case.against("XLA", lambda _: compiled(xla, data, indices, scale, shift), ALLOCATES)


def _pad_and_normalise(draw, shapes, mode):
    """Turn uint8 pixels into padded float32 planes."""
    images = draw.array(shapes, "uint8")
    planes = images.transpose(0, 3, 1, 2)
    border = top, bottom, left, right = draw.note([draw.length((3, 39)) for _ in range(4)])
    widths = [(0, 0), (0, 0), (top, bottom), (left, right)]
    # fastops does not shift a fill, and peers that pad the bytes first would.
    mean = _MEAN * (mode != "constant")
    shift = (-mean * _SCALE)[:, None, None]

    def numpy(out):
        return _numpy_normalised(np.pad(planes, widths, mode), _SCALE, shift, out)

    def torch_pad(out):
        pad = partial(torch.nn.functional.pad, tensor(planes), [left, right, top, bottom])
        rest = float(_SCALE), tensor(shift), tensor(out)
        return lambda: _torch_normalised(pad(TORCH_MODES[mode]), *rest)

    def opencv():
        return _blob([cv2.copyMakeBorder(x, *border, OPENCV_MODES[mode]) for x in images], mean)

    def xla(images, shift):
        return jax.numpy.pad(images.transpose(0, 3, 1, 2), widths, mode) * _SCALE + shift

    case = Case(partial(fo.pad, planes, widths, mode, scale=_SCALE, shift=shift), images.nbytes)
    case.against("NumPy", lambda out: partial(numpy, out)).against("torch", torch_pad)
    case.against("OpenCV", lambda _: opencv, ALLOCATES)
    return case.against("XLA", lambda _: compiled(xla, images, shift), ALLOCATES)


def fused():
    for name, clips in _CLIPS.items():
        yield f"tapered int16 frames, {name}", partial(_tapered_frames, clips=clips)
        yield f"weighted overlap-add, {name}", partial(_overlap_add, clips=clips)
    thumbnails = Shapes(..., (27, 45), (27, 45), 3, size=100 * MB)
    features = Shapes(..., (190, 790), size=100 * MB)
    for name, datasets, dtype, count, axes in [
        ("thumbnails", thumbnails, "uint8", (190, 390), (0, 1, 2, 3)),
        ("photos to planes", photos((450, 750)), "uint8", (23, 45), (0, 3, 1, 2)),
        ("float16 rows", features, "float16", (3000, 6000), (0, 1)),
    ]:
        build = partial(_minibatch, datasets=datasets, dtype=dtype, count=count, axes=axes)
        yield f"normalised minibatch, {name}", build
    for name, shapes, mode in [
        ("one photo", Shapes(1, *PHOTO.lengths), "constant"),
        ("one small photo", photos(1), "edge"),
        ("a batch", photos((11, 23)), "reflect"),
    ]:
        yield f"pad and normalise, {name}", partial(_pad_and_normalise, shapes=shapes, mode=mode)
