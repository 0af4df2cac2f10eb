"""The leaves, compiled for the baseline instruction set."""

include "leaves/all.pxi"
