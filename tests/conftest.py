import signal

import hypothesis
import pytest

import pyneural as pn

# A shell starts a background job with Ctrl-C ignored, and the tests that press it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(hypothesis.HealthCheck)
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def fresh_settings():
    """Each test starts from one seed, and may change the thread count."""
    threads = pn.get_num_threads()
    pn.manual_seed(0)
    yield
    pn.set_num_threads(threads)
