import hypothesis
import modes
import pytest

from fastops._engine.border import BORDER_MODES
from fastops._runtime import memory
from fastops._simd import table

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=80,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")
memory.poison(True)


def pytest_collection_modifyitems(items):
    """Leave out the cases of NumPy's pad tests whose mode fastops does not have."""

    def mode(item):
        return item.callspec.params.get("mode", "edge") if hasattr(item, "callspec") else "edge"

    items[:] = [i for i in items if i.path.name != "test_numpy_pad.py" or mode(i) in BORDER_MODES]


@pytest.fixture(params=table.supported())
def instruction_set(request):
    with modes.instruction_set(request.param):
        yield request.param


@pytest.fixture(params=[1, 2, 7])
def threads(request):
    with modes.always_parallel(request.param):
        yield request.param
