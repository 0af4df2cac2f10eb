"""A spectral filter: frame and taper 16-bit audio, filter each frame, and overlap-add the frames.

The hop is a quarter of a frame, so the squared Hann tapers add up to a constant, which every form
folds into its second taper. It also lets a rival overlap-add with four shifted sums.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from peers import jax, torch

import fastops as fo
from steps.stopwatch import untimed

OVERLAP = 4  # frames that cover a sample
SQUARED_TAPERS = 1.5  # their sum at any sample


def spectral_filter(draw, scale):
    clips, size = draw.length((4, 12)), draw.length([400, 512, 1024])
    hop = size // OVERLAP
    count = max(OVERLAP, round(draw.length((1_200_000, 1_800_000)) * scale / clips / hop))
    hops = count + OVERLAP - 1
    draw.note(f"{clips} clips of {hops * hop} samples, frames of {size}, hop {hop}")
    pcm = draw.array((clips, hops * hop), "int16")
    hann = np.hanning(size + 1)[:-1].astype(np.float32)
    analysis, synthesis = hann / 32768, hann / SQUARED_TAPERS
    quarters = synthesis.reshape(OVERLAP, hop)
    gains = draw.array((size // 2 + 1,))

    def filtered(frames):
        with untimed:
            return np.fft.irfft(np.fft.rfft(np.asarray(frames)) * gains)

    def with_fastops():
        frames = filtered(fo.sliding_window(pcm, (size,), stride=hop, scale=analysis))
        return (
            fo.sliding_window_transpose(
                frames, (hops * hop,), (size,), stride=hop, scale=synthesis
            ),
        )

    def with_numpy():
        frames = filtered(sliding_window_view(pcm.astype(np.float32), size, 1)[:, ::hop] * analysis)
        frames *= synthesis
        audio = np.zeros((clips, hops, hop), np.float32)
        for k in range(OVERLAP):
            audio[:, k : k + count] += frames[..., k * hop : (k + 1) * hop]
        return (audio.reshape(clips, -1),)

    def with_torch():
        frames = torch.from_numpy(pcm).float().unfold(1, size, hop) * torch.from_numpy(analysis)
        parts = torch.from_numpy(filtered(frames)).split(hop, 2)
        audio = torch.zeros(clips, hops, hop)
        for k, (part, taper) in enumerate(zip(parts, torch.from_numpy(quarters))):
            audio[:, k : k + count].addcmul_(part, taper)
        return (audio.view(clips, -1),)

    forms = {"fastops": with_fastops, "NumPy": with_numpy}
    if torch:
        forms["torch"] = with_torch
    if jax:
        jnp, on_device = jax.numpy, jax.device_put(pcm)

        @jax.jit
        def by_slices(pcm):
            blocks = pcm.reshape(clips, hops, hop)
            return jnp.concatenate([blocks[:, k : k + count] for k in range(OVERLAP)], 2) * analysis

        @jax.jit
        def by_gather(pcm):
            cut = jax.vmap(lambda at: jax.lax.dynamic_slice_in_dim(pcm, at, size, 1), out_axes=1)
            return cut(jnp.arange(count) * hop) * analysis

        @jax.jit
        def overlap_add(frames):
            return sum(
                jnp.pad(part * quarters[k], [(0, 0), (k, OVERLAP - 1 - k), (0, 0)])
                for k, part in enumerate(jnp.split(frames, OVERLAP, 2))
            ).reshape(clips, -1)

        def with_jax(frame):
            frames = filtered(frame(on_device).block_until_ready())
            with untimed:  # JAX's own FFT would leave them on the device
                frames = jax.device_put(frames).block_until_ready()
            return (overlap_add(frames).block_until_ready(),)

        forms["jax.jit, slices"] = lambda: with_jax(by_slices)
        forms["jax.jit, gather"] = lambda: with_jax(by_gather)
    return forms
