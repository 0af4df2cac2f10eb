"""Everything that the docs show runs."""

import doctest
import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import modes
import numpy as np
import pytest

import fastops as fo

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PUBLIC = [name for name in fo.__all__ if name != "__version__"]


def skip_without_imports(code):
    for package in ("torch", "dask", "zarr", "onnxruntime", "tqdm", "xarray", "pandas", "scipy"):
        if re.search(rf"(import|from) {package}\b", code) and not importlib.util.find_spec(package):
            pytest.skip(f"needs {package}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page):
    text = page.read_text(encoding="utf-8")
    for target in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / target).exists(), target
    code = "\n".join(re.findall(r"```python\n(.*?)```", text, re.S))
    skip_without_imports(code)
    exec(compile(code, page, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize(
    "example", sorted((ROOT / "docs" / "examples").glob("*.py")), ids=lambda path: path.name
)
def test_example(example, tmp_path):
    skip_without_imports(example.read_text())
    assert subprocess.check_output([sys.executable, example], cwd=tmp_path, timeout=300)


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring(name):
    test = doctest.DocTestParser().get_doctest(
        getattr(fo, name).__doc__, {"fo": fo, "np": np}, name, None, 0
    )
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted and not failed


def test_a_type_checker_knows_which_results_are_blocked(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "use.py").write_text(
        "import numpy as np, fastops as fo\n"
        "x = np.ones((1, 2, 3, 4))\n"
        "b = fo.reorder(x, 'nChw8c')\n"
        "reveal_type((fo.pad(b, 1), fo.pad_spatial(b, []), fo.add_n([b]), fo.add_n([x], out=b)))\n"
        "reveal_type((fo.pad(x, 1), fo.add_n([x, x]), fo.to_plain(b), fo.scatter_add(x, [0], 1)))\n"
    )
    code = "import mypy.api; print(mypy.api.run(['--follow-imports=silent', 'use.py'])[0])"
    blocked, plain, verdict = modes.run_python(code, cwd=tmp_path).splitlines()
    assert (blocked.count("BlockedArray"), plain.count("ndarray")) == (4, 4)
    assert verdict.startswith("Success")
