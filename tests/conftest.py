import os
import shutil
from importlib import metadata
from pathlib import Path

import jax
import pytest
from hypothesis import settings

from tests.support import BIPED, open_evaluator

# scripts/gpu_check.py runs the tests that are meant for a GPU.
jax.config.update("jax_platforms", os.environ.setdefault("JAX_PLATFORMS", "cpu"))
if metadata.version("jaxlib").startswith("0.10."):  # its older code generator compiles in half the time
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false --xla_backend_optimization_level=1")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def compile_cache(request):
    """Compiled programs are shared between test runs and workers, and kept out of the user's own cache."""
    os.environ["GKJAX_CACHE"] = str(request.config.cache.mkdir("gkjax"))


@pytest.fixture(scope="session")
def evaluator():
    """The bundled biped on the native engine."""
    return open_evaluator(*BIPED)


@pytest.fixture(scope="session")
def g1(data):
    """The three files of Unitree's G1."""
    return data / "g1_rl_lab/policy.onnx", data / "g1_rl_lab/deploy.yaml", data / "g1_unitree_mujoco/scene_29dof.xml"


@pytest.fixture(scope="session")
def go2(data):
    return data / "go2_rl_lab/policy.onnx", data / "go2_rl_lab/deploy.yaml", data / "go2_unitree_mujoco/scene.xml"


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


@pytest.fixture(scope="module")
def browser():
    """A headless Chromium. Without one a test skips, or fails where skips are not allowed."""
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        (pytest.fail if os.environ.get("GKJAX_REQUIRE_BROWSER") else pytest.skip)("needs chromium on the PATH")
    quiet = ["background-networking", "quic", "component-update", "sync"]
    flags = [*(f"--disable-{name}" for name in quiet), "--no-first-run", "--enable-unsafe-swiftshader"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=flags)
