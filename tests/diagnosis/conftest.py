import pytest

import gkjax
from gkjax import example
from tests.diagnosis import golden, harness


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


@pytest.fixture(scope="session")
def trace(tmp_path_factory):
    """A golden trace with its physics steps. Its source model is the biped with `robot/` on every name."""
    folder = tmp_path_factory.mktemp("golden")
    return golden.record(folder / "trace", golden.variant(folder / "source.xml", prefix="robot/"))


@pytest.fixture
def target(tmp_path):
    return lambda *edits: golden.variant(tmp_path / "target.xml", *edits)
