"""The robot in a report is the trial that its caption names, and the report reads well in a real browser."""

import io
import json
import re

import mujoco
import numpy as np
import pytest
from PIL import Image

import gkjax
from gkjax import example
from gkjax.diagnosis.logs.footage import footage_of
from gkjax.envs.trial import Push
from gkjax.report.animation import Drawing
from gkjax.rollout.recording import film_trial, record
from gkjax.sim.film import Stage
from gkjax.sim.footage import Footage
from gkjax.trace import load_trace
from tests.diagnosis import harness
from tests.release import toys
from tests.support import BIPED, codes, walk

pytestmark = pytest.mark.slow


def test_footage_is_the_recorded_trial_with_its_push(evaluator):
    trial = walk(1.0, pushes=(Push(at=0.4, force=(0, 30, 0), world=True),))
    footage, clip = film_trial(evaluator, trial, "native")
    np.testing.assert_array_equal(footage.qpos[:-1], record(evaluator, trial)[1].qpos[1:])
    assert clip is None and footage.push_at(int(footage.rows_at(0.3))) is None
    body, arrow, size = footage.push_at(int(footage.rows_at(0.6)))
    assert (body, size) == (evaluator.env.robot.trunk, "30 N") and arrow[1] > 0 == arrow[0]
    assert film_trial(evaluator, trial, "native", until_s=0.5)[0].time[-1] == pytest.approx(0.5)


def test_a_ball_is_drawn_round_and_a_pole_as_tall_as_it_is():
    geoms = '<geom size=".1" pos="0 0 .9"/><geom type="box" size=".01 .01 .4" pos="0 0 .4"/>'
    model = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody><body><freejoint/>{geoms}</body></worldbody></mujoco>")
    footage = Footage(Stage("", 1, 1.0, scene_model=model), np.array([0, 1.0]), np.tile(model.qpos0, (2, 1)))
    outlines = re.findall(r'<path d="M\S+ \S+?l([^"]+)z"', Drawing(footage, 0, 1).moving())
    corners = [np.array(re.findall(r"-?\d+", own), float).reshape(-1, 2).cumsum(axis=0) for own in outlines]
    pole, ball = sorted((np.ptp(np.vstack([own, [0, 0]]), axis=0) for own in corners), key=min)
    assert ball[0] == pytest.approx(ball[1], rel=0.08) and pole[1] / ball[1] == pytest.approx(4, rel=0.1)


def test_a_log_without_a_position_stands_on_the_ground(evaluator, tmp_path):
    robot = evaluator.env.robot
    trace = load_trace(harness.save(tmp_path / "log.npz", harness.simulate()))
    whole = footage_of(trace, robot, 0.02)
    del trace.channels["base_pos"]
    placed = footage_of(trace, robot, 0.02)
    assert np.ptp(whole.qpos[:, :2]) > 0.3 and not np.ptp(placed.qpos[:, :2], axis=0).any()
    assert np.median(np.abs(placed.qpos[:, 2] - whole.qpos[:, 2])) < 0.005


def test_a_tracker_stands_beside_its_clip(tmp_path):
    result = gkjax.run(example.DANCE_POLICY, example.DANCE_CONTRACT, example.SCENE, seeds=2, seconds=2, out=tmp_path)
    assert [own.title for own in result._pictures] == ["A trial that does not fail", "The reference clip"]


def test_a_gate_shows_the_attacked_episode_beside_the_same_seed_unattacked(tmp_path):
    attack = {"epsilon": 9.0, "train": False, "gradient": False, "curve": False, "n_episodes": 4}
    result = gkjax.gate(toys.battery(tmp_path, toys.PENDULUM, adversarial=attack), toys.balance, out=tmp_path / "o")
    failed, fine = (result.trials[number] for number in result.manifest["shown"])
    assert (failed["attack"], failed["status"], fine["attack"], fine["seed"]) == (
        "random",
        "failure",
        None,
        failed["seed"],
    )
    assert len(result._pictures) == 2 and "differs" not in result._pictures[0].caption


def test_a_robot_that_cannot_be_drawn_does_not_cost_the_study(tmp_path, monkeypatch):
    monkeypatch.delenv("GKJAX_DEBUG", raising=False)
    monkeypatch.setattr(Drawing, "moving", lambda _: 1 / 0)
    result = gkjax.run(*BIPED, seeds=1, seconds=0.5, out=tmp_path)
    assert "NO_PICTURE" in codes(result) and json.loads((tmp_path / "result.json").read_text())["verdict"] == "PASS"


def test_the_report_in_a_browser(browser, tmp_path):
    result = gkjax.grid(*BIPED, axes={"friction": [0.02, 1]}, seeds=2, seconds=3, out=tmp_path)
    assert [result.trials[number]["status"] for number in result.manifest["shown"]] == ["fell", "upright"]
    page = browser.new_page(viewport={"width": 1280, "height": 720})
    requests = []
    page.on("request", lambda request: requests.append(request.url.partition(":")[0]))
    page.goto((tmp_path / "report.html").as_uri())
    assert page.inner_text("h1") == result.headline and set(requests) <= {"file", "data"}
    titles = page.locator("h2").all_inner_texts()
    assert len(set(titles)) == len(titles) == page.locator("details").count()
    left, right = (own.bounding_box() for own in page.locator("img.moving").all())
    assert left["y"] == right["y"] and left["y"] + left["height"] < 720

    def robot():
        pixels = np.asarray(Image.open(io.BytesIO(page.screenshot(clip=right))).convert("RGB"), int)[:-8]
        return pixels[..., 2] - pixels[..., 0] > 80  # its legs are blue

    before = robot()
    assert before.sum() > 500 and any((robot() != before).sum() > 200 for _ in range(20))

    page.set_viewport_size({"width": 360, "height": 740})
    page.evaluate("document.querySelectorAll('details').forEach(section => section.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.reload()
    assert not page.get_by_text("mujoco-mjx").is_visible()
    page.emulate_media(media="print")
    assert page.locator("img.stills").first.is_visible() and not page.locator("img.moving").first.is_visible()
    assert page.evaluate("[...document.querySelectorAll('table')].every(table => table.checkVisibility())")
