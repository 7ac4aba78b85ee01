"""`view`: the page in a real browser, the live robot against a study's trial, and the keys of each mode."""

import contextlib
import io
import re
import signal
import socket
import subprocess
import sys

import mujoco
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import gkjax
from gkjax import GkjaxError, example
from gkjax.envs.trial import Push, Trial
from gkjax.rollout.live import LiveRobot
from gkjax.rollout.recording import film_trial
from gkjax.viewer import window
from tests.diagnosis import harness
from tests.release import toys
from tests.support import BIPED, walk

pytestmark = pytest.mark.slow
PATIENCE_MS = 60_000


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Trials 0 and 1 fall on ice, and trials 2 and 3 walk."""
    folder = tmp_path_factory.mktemp("study")
    gkjax.grid(*BIPED, axes={"friction": [0.02, 1]}, seeds=2, seconds=4, engine="native", out=folder)
    return folder


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextlib.contextmanager
def page_of(browser, *words):
    """The page of a `gkjax view` that runs as users run it, and that Ctrl-C then closes."""
    command = [sys.executable, "-m", "gkjax", "view", *map(str, words), f"port={free_port()}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            (address,) = re.findall(r"http://127\.0\.0\.1:\d+", process.stdout.readline())
            page = browser.new_page(viewport={"width": 800, "height": 600})
            page.set_default_timeout(PATIENCE_MS)
            page.goto(address)
            yield page
            page.close()
            process.send_signal(signal.SIGTERM)
            assert process.wait(30) == 0 and "PASS: The viewer showed" in process.stdout.read()
        finally:
            process.kill()


def readout(page, label):
    return page.locator(f"xpath=//label[.='{label}']/following::input[1]")


def base_of(page):
    return np.array((readout(page, "Base, m").input_value() or "nan,nan").split(","), float)


def wait_until(page, condition):
    for _ in range(PATIENCE_MS // 200):
        if condition():
            return
        page.wait_for_timeout(200)
    pytest.fail("the page never showed it")


def robots_place(page):
    """The mean place of the pixels that are not grey, left of the controls."""
    clip = {"x": 0, "y": 150, "width": 440, "height": 450}
    pixels = np.asarray(Image.open(io.BytesIO(page.screenshot(clip=clip))).convert("RGB"), int)
    coloured = np.argwhere(np.ptp(pixels, axis=2) > 40)
    return coloured.mean(axis=0) if len(coloured) > 100 else None


@pytest.mark.long
def test_the_slider_moves_the_robot(browser, study):
    distance = float(gkjax.replay(study, 2, video="none").summary["distance_m"])
    with page_of(browser, study, "trial=2", "ghost=none") as page:
        slider = page.get_by_role("slider")
        slider.press("Home")
        expect(page.get_by_label("Play")).not_to_be_checked(timeout=PATIENCE_MS)
        slider.press("Home")
        wait_until(page, lambda: np.hypot(*base_of(page)[:2]) < 0.02 and robots_place(page) is not None)
        page.get_by_label("Follow the robot").uncheck()
        before = robots_place(page)
        slider.press("End")
        wait_until(page, lambda: np.hypot(*base_of(page)[:2]) == pytest.approx(distance, abs=0.02))
        wait_until(page, lambda: (now := robots_place(page)) is None or np.linalg.norm(now - before) > 30)
        slider.press("Home")
        wait_until(page, lambda: (now := robots_place(page)) is not None and np.linalg.norm(now - before) < 5)


@pytest.mark.long
def test_a_live_robot_is_steered_and_pushed_over(browser):
    with page_of(browser, "setup=biped") as page:
        state = readout(page, "State")
        wait_until(page, lambda: base_of(page)[0] > 0.3)
        page.get_by_role("slider").first.press("Home")  # backwards
        page.get_by_role("button", name="Start again").click()
        wait_until(page, lambda: base_of(page)[0] < -0.3)
        assert state.input_value().startswith("upright")
        page.get_by_role("slider").last.press("End")
        page.get_by_role("button", name="Push left").click()
        expect(state).to_have_value(re.compile("^fell"), timeout=PATIENCE_MS)


def test_a_live_robot_does_what_the_same_trial_does_in_a_study(evaluator):
    robot = LiveRobot(evaluator.env.setup, Trial(noiseless=True))
    robot.advance(0.98)
    robot.command = (0.2, 0.0, 0.3)
    robot.push((0, 25, 0))
    for _ in range(20):
        live = robot.advance(0.05)
    schedule = ((0, 0.5, 0, 0), (1, 0.2, 0, 0.3))
    footage, _ = film_trial(evaluator, walk(2.0, schedule=schedule, pushes=(Push(at=1, force=(0, 25, 0)),)), "native")
    assert live.time[-1] == pytest.approx(2.0) and robot.status == "upright"
    np.testing.assert_allclose(live.qpos[-1], footage.qpos[-1], atol=2e-3)


@pytest.mark.parametrize("kind", ["sphere", "capsule", "ellipsoid", "cylinder", "box"])
def test_a_geoms_mesh_lies_where_mujoco_has_the_geom(kind):
    geom = f'<geom type="{kind}" size=".1 .2 .3" pos=".3 0 .1" euler="20 50 0"/>'
    model = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody><body><freejoint/>{geom}</body></worldbody></mujoco>")
    mesh = window.mesh_of(model, 0)
    assert mesh.volume == pytest.approx(model.body_mass[1] / 1000, rel=0.1)
    np.testing.assert_allclose(mesh.center_mass, model.body_ipos[1], atol=1e-3)
    own = np.sort(mesh.principal_inertia_components) / mesh.volume
    np.testing.assert_allclose(own, np.sort(model.body_inertia[1]) / model.body_mass[1], rtol=0.1)


def shown(*args, **keys):
    return gkjax.view(*args, seconds=0.01, port=free_port(), **keys).summary["shown"]


def test_what_each_source_shows(study, tmp_path):
    assert shown(study) == f"trial 0 of {study.name}, with trial 2 as a ghost"
    assert shown(study / "report.html", 3, ghost=1).endswith("with trial 1 as a ghost")
    assert shown(study, live=True) == "policy.onnx live in C MuJoCo"
    log = harness.save(tmp_path / "log.npz", harness.simulate())
    assert shown(trace=log, scene=example.SCENE) == "log.npz"
    gkjax.verify(log, contract=example.CONTRACT, out=tmp_path / "verified")
    assert shown(tmp_path / "verified", scene=example.SCENE) == "log.npz"
    gkjax.run(example.DANCE_POLICY, example.DANCE_CONTRACT, example.SCENE, seeds=1, seconds=1, out=tmp_path / "dance")
    assert shown(tmp_path / "dance").endswith("with its clip as a ghost")
    assert shown(tmp_path / "dance", live=True).startswith("dance.onnx live")
    gkjax.gate(toys.battery(tmp_path, toys.BIPED, safety={"limits": {"torque": 1}}), seeds=2, out=tmp_path / "gate")
    assert shown(tmp_path / "gate") == "trial 0 of gate"


def test_the_server_listens_on_loopback_alone_and_moves_off_a_busy_port():
    with socket.create_server(("127.0.0.1", 0)) as busy, window.serving(busy.getsockname()[1]) as server:
        assert server.get_host() == "127.0.0.1" and server.get_port() > busy.getsockname()[1]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"trial": 99}, "there is no trial 99"),
        ({"ghost": "reference"}, "neither a clip nor a trace"),
        ({"set": {"kp": 1}}, "set: it has no effect on a stored trial"),
        ({"live": True, "ghost": 1}, "ghost: it has no effect"),
        ({"result": example.POLICY}, "or a log as trace=PATH"),
        ({"result": None}, "result: missing"),
        ({"result": None, "trace": "log.npz", "params": {"friction": 1}}, "params: it has no effect on a log"),
    ],
)
def test_bad_keys_are_refused(study, keys, cause):
    with pytest.raises(GkjaxError, match=cause):
        shown(**{"result": study} | keys)
