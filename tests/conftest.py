import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of third-party files. Without it a test skips, or fails where skips are not allowed."""
    folder = os.environ.get("GKJAX_DATA")
    if folder and (Path(folder) / "harness_logs").is_dir():
        return Path(folder).resolve()
    reason = "needs third-party files: point GKJAX_DATA at them (see CONTRIBUTING.md)"
    if os.environ.get("GKJAX_REQUIRE_DATA"):
        pytest.fail(reason)
    pytest.skip(reason)
