"""The leaves, compiled for the avx2 instruction set."""

include "leaves/all.pxi"
