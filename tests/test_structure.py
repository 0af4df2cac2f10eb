"""The package's folders depend on each other in one direction, and each holds what it should."""

import collections
import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "fastops"
LAYERS = ["_ops", "_plan", "_engine", "_simd", "_runtime"]  # Each may use only those after it.
MODULE_SUFFIXES = (".py", ".pyi", ".pyx", ".pxd")
SOURCES = sorted(
    path.relative_to(PACKAGE)
    for path in PACKAGE.glob("*/**/*")
    if path.suffix in (*MODULE_SUFFIXES, ".pxi", ".h")
)
# Python's and Cython's imports, wherever they stand, and modules that are imported by name.
IMPORT = re.compile(
    r"^\s*from\s+(?P<source>[\w.]+)\s+c?import\s+(?P<names>\([^)]*\)|.*)"
    r"|^\s*c?import\s+(?P<modules>.*)"
    r"""|import_module\(\s*f?["'](?P<named>[\w.]+)""",
    re.MULTILINE,
)
INCLUDE = re.compile(r'^\s*(?:#\s*include|include|cdef extern from)\s+"([^"]+)"', re.MULTILINE)


def folders_used(path, text):
    """Return the package's folders that a source uses; "" stands for its public top level."""
    modules = []
    for match in IMPORT.finditer(re.sub(r"#.*", "", text)):
        if source := match["source"]:
            if dots := len(source) - len(source.lstrip(".")):
                source = ".".join(["fastops", *path.parts[:-dots], source[dots:]]).rstrip(".")
            modules += [
                f"{source}.{name}" for name in re.findall(r"(?:^|[,(])\s*(\w+)", match["names"])
            ]
        else:
            modules += re.findall(r"(?:^|,)\s*([\w.]+)", match["modules"] or match["named"])
    parts = [[*module.split("."), ""] for module in modules]
    used = {part[1] for part in parts if part[0] == "fastops"} - {"_version"}
    included = {Path(name).name for name in INCLUDE.findall(text)}
    used |= {source.parts[0] for source in SOURCES if source.name in included}
    return {folder if folder.startswith("_") else "" for folder in used}


@pytest.mark.parametrize(
    ("text", "folders"),
    [
        ("from fastops._ops.pad import pad", {"_ops"}),
        ("def f():\n    import numpy, fastops._plan.dtypes as d", {"_plan"}),
        ("from fastops._engine.cache cimport (\n    a,\n    b,\n)", {"_engine"}),
        ("cimport fastops._engine.cache", {"_engine"}),
        ("from fastops import (\n    _ops as ops,  # why\n    _plan,\n)", {"_ops", "_plan"}),
        (
            "from .. import _ops\nfrom . import a\nfrom .._plan.b import c",
            {"_ops", "_simd", "_plan"},
        ),
        ("import fastops as fo\nfrom fastops import pad", {""}),
        ('importlib.import_module(f"fastops._engine.{name}")', {"_engine"}),
        ('cdef extern from "system.h" nogil:', {"_runtime"}),
        ("from fastops._version import __version__\nimport numpy as np", set()),
    ],
)
def test_every_spelling_of_an_import_is_read(text, folders):
    assert folders_used(Path("_simd/leaf.pyx"), text) == folders


def test_the_folders_are_the_layers():
    assert {path.parts[0] for path in SOURCES} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    allowed = set(LAYERS[LAYERS.index(layer) :])
    upward = {
        str(path): used
        for path in SOURCES
        if path.parts[0] == layer
        and (used := folders_used(path, (PACKAGE / path).read_text("utf-8")) - allowed)
    }
    assert not upward


def test_no_two_modules_share_a_name():
    folders = collections.defaultdict(set)
    for path in SOURCES:
        if path.suffix in MODULE_SUFFIXES and path.stem != "__init__":
            folders[path.stem].add(path.parent)
    assert not {name: places for name, places in folders.items() if len(places) > 1}


def test_operators_and_planners_are_pure_python():
    assert {path.suffix for path in SOURCES if path.parts[0] in ("_ops", "_plan")} == {".py"}
