"""Five whole steps of real programs, each in fastops and in the best forms without it.

A step is a function of a `Draw` and a scale for its size. It returns its forms by name, which is a
library, or "library, idiom". A form takes no arguments and returns a tuple of results. It runs its
model, matmul or FFT inside `with untimed:`.
"""

from steps.audio import spectral_filter
from steps.detection import detector
from steps.graph import graph_layer
from steps.segmentation import tiled_segmentation
from steps.table import grouped_statistics

STEPS = {
    "Detector pre- and post-processing": detector,
    "STFT framing and overlap-add": spectral_filter,
    "Graph layer, forward and backward": graph_layer,
    "Group-by and rolling statistics": grouped_statistics,
    "Tiled segmentation": tiled_segmentation,
}
