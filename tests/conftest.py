import hypothesis
import modes
import pytest

from fastops._kernels import table
from fastops._runtime import memory

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")
memory.poison(True)


@pytest.fixture(params=table.supported())
def instruction_set(request):
    with modes.instruction_set(request.param):
        yield request.param


@pytest.fixture(params=[1, 2, 7])
def threads(request):
    with modes.always_parallel(request.param):
        yield request.param
