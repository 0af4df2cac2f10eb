import shutil
from pathlib import Path

import modes
import pytest

import fastops as fo
from fastops._simd import table

CONFIG = "import fastops; fastops.show_config()"


@pytest.mark.parametrize("name", table.supported())
def test_the_environment_caps_the_instruction_set(name):
    assert f"instruction set: {name}\n" in modes.run_python(CONFIG, FASTOPS_ISA=name)


def test_an_unknown_instruction_set_is_an_error():
    with pytest.raises(AssertionError, match="ValueError: FASTOPS_ISA is 'sse9'"):
        modes.run_python(CONFIG, FASTOPS_ISA="sse9")


def test_optional_packages_are_not_imported():
    code = "import sys, fastops; print({'torch', 'ml_dtypes'} & set(sys.modules))"
    assert modes.run_python(code) == "set()"


def test_an_unbuilt_checkout_says_what_to_do(tmp_path):
    source = Path(fo.__file__).parent
    shutil.copytree(source, tmp_path / "fastops", ignore=shutil.ignore_patterns("*.so", "*.pyd"))
    code = "import sys; sys.meta_path[:] = [f for f in sys.meta_path if 'editable' not in repr(f)]"
    with pytest.raises(AssertionError, match="is not compiled"):
        modes.run_python(f"{code}; import fastops", cwd=tmp_path)
