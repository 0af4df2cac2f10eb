"""Puts the runtime in states that small arrays would not reach by themselves."""

import contextlib
import os
import subprocess
import sys
import textwrap
import unittest.mock

import fastops as fo
from fastops._engine import cache
from fastops._ops import stored
from fastops._runtime import team
from fastops._simd import isa, table

# Variables that a new interpreter gets only if its test asks for them.
_SETTINGS = ("OMP_", "KMP_", "FASTOPS_ISA", "NUMPY_MADVISE_HUGEPAGE")


def _select(name):
    isa.select(name)
    cache.clear()


@contextlib.contextmanager
def instruction_set(name):
    previous = isa.current
    _select(name)
    try:
        yield
    finally:
        _select(previous)


@contextlib.contextmanager
def always_parallel(threads):
    previous = team.set_policy(0, False)
    try:
        with fo.num_threads(threads):
            yield
    finally:
        team.set_policy(*previous)


def thin_bands(thin=True):
    """Give a band no spare rows, in which a small array would fit whole."""
    return (
        unittest.mock.patch.object(stored, "_BAND_SPARE_BYTES", 0)
        if thin
        else contextlib.nullcontext()
    )


@contextlib.contextmanager
def as_if_large(large=True):
    """Stream, prefetch and work by bands whatever the size."""
    table.set_caches(*((0, 0) if large else isa.caches()))
    try:
        with thin_bands(large):
            yield
    finally:
        table.set_caches(*isa.caches())


def run_python(code, cwd=None, **environment):
    """Run code in a new interpreter, and return what it prints. A hang fails the test."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(_SETTINGS)}
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        cwd=cwd or os.path.dirname(__file__),
        env=inherited | environment,
        capture_output=True,
        text=True,
        timeout=180,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
