"""Classes of shapes that several families share."""

from drawing import KB, MB, Length, Shapes

_SIDE = (40, 75)
_ALIGNED_SIDE = [40, 48, 56, 64, 72]

# A network's NCHW activations.
FEATURES = {
    "256 kB": Shapes(1, [32, 48, 64, 80], ..., (23, 45), size=256 * KB),
    "1 MB": Shapes(1, [48, 64, 80, 96], ..., _SIDE, size=MB),
    "25 MB, aligned": Shapes(..., [64, 128], _ALIGNED_SIDE, _ALIGNED_SIDE, size=25 * MB),
    "25 MB, 80 channels or so": Shapes(..., [80, 96, 112], _SIDE, _SIDE, size=25 * MB),
    "35 MB, odd channels": Shapes(..., (19, 70), _SIDE, _SIDE, size=35 * MB),
    "90 MB": Shapes(..., [192, 256, 320], _SIDE, _SIDE, size=90 * MB),
}

HEIGHT, WIDTH = (850, 1350), (1500, 2400)  # about those of a 1080p frame
PHOTO = Shapes(HEIGHT, WIDTH, 3)
PHOTO_PLANES = Shapes(3, HEIGHT, WIDTH)


def photos(count: Length) -> Shapes:
    """Return NHWC batches of the size that classifiers take."""
    return Shapes(count, (170, 290), (170, 290), 3)
