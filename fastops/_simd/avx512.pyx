"""The leaves, compiled for the avx512 instruction set."""

include "leaves/all.pxi"
