import gc
import os
import sys

import pytest
from hypothesis import HealthCheck, settings

from synth import compiled, resources
from synth.analysis import workers

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=15, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
workers.MOST_PROCESSES = 1  # a study then runs where a test can patch it, and starts no process
resources.collect_rarely()


def pytest_collection_modifyitems(items):
    """The manual's examples take longest, and would leave one worker idle at the end."""
    items.sort(key=lambda item: item.path.name != "test_docs.py")
    gc.freeze()  # the collector would search every test and library again and again, also in forked ranks


@pytest.fixture(scope="session", autouse=True)
def kernels_get_their_annotated_types():
    """Any other would be compiled in the midst of a user's solve."""
    yield
    used = compiled._kernels if "numba" in sys.modules else ()
    assert [each.__name__ for each in used if len(compiled._dispatcher(each).signatures) > 1] == []


@pytest.fixture(scope="session", autouse=True)
def plan_cache(tmp_path_factory):
    """One cache of the communicator's plans for the whole run, and never the user's own."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SYNTH_CACHE", str(shared / "plan-cache"))
        yield
