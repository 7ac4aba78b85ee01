import pytest

import gkjax
from gkjax import example
from tests.diagnosis import harness


@pytest.fixture(scope="session")
def clean():
    """A faultless log's arrays. Tests change copies of them."""
    return harness.simulate()


@pytest.fixture
def verify(tmp_path):
    def run(arrays, manifest=None, **keys):
        log = harness.save(tmp_path / "log.npz", arrays, **(manifest or {}))
        return gkjax.verify(log, **{"contract": example.CONTRACT} | keys)

    return run
