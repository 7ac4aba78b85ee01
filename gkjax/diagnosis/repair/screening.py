"""The given contract before any edit: on which probes it fails, and whether the scene alone explains that.

A scene is suspected before a config, since an edit of the gains can make up for nearly any fault of the model.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gkjax.contract import DEFAULT_DRIVE, Drive, Source
from gkjax.core.result import NOT_STORED
from gkjax.diagnosis.repair.candidates import CandidateEvaluator, EditedContract, tempered
from gkjax.diagnosis.repair.probes import (
    Probe,
    ahead_probe,
    fresh_probes,
    outside_dead_zone,
    short_probes,
    up_to_failure,
    whole_clip_probes,
)
from gkjax.envs.legged.env import LeggedEnv
from gkjax.envs.legged.start import start_clearance, start_findings
from gkjax.envs.trial import MAX_SECONDS
from gkjax.rollout.evaluator import Evaluator
from gkjax.sim.actuators import scene_limits
from gkjax.sim.obstacles import Obstacle, bare_scene, obstacle_geoms, obstacle_near
from gkjax.sim.robot import robot_of
from gkjax.studies.margins.ladders import foot_contact

# Coefficients of friction.
_ICE = 0.3
_SLIPPERY = 0.6
# Armatures in kg m².
_USUAL_ARMATURE = 0.01
_NO_ARMATURE = 1e-4
_FAR_FROM_TRAINING = 3.0  # times the armature that the config states for training, or that much less
_OTHER_MOTOR = 1.5  # times the torque limit that the config states, or that much less
_SHORT_STEP_MS = 0.5
_LOOP_PROBES = 2
_SUSPECT_COST = 2.0  # nats; an odd scene is likelier than the commonest mistake in a config


class Screening(NamedTuple):
    """The given contract, the probes to search on, all those that count in a report of it, and whether it walks."""

    original: EditedContract
    searched: list[Probe]
    counted: list[Probe]
    walks: bool


@dataclass(frozen=True)
class SceneControl:
    """The given contract, on a scene with one thing put right.

    Attributes:
        name: What was changed: `obstacles`, `start`, `friction`, `armature`, `limits` or `timestep_ms`.
        found: Its value in the scene: for the start the gap under the feet in m, and for obstacles their number.
        tried: The value that it was given.
        walks: Whether the robot then walks.
        obstacle: Where it failed, if it walks without the obstacles.
        score: Its cost plus its loss, to be compared with an edit's.
    """

    name: str
    found: float
    tried: float
    walks: bool
    obstacle: Obstacle | None = None
    score: float = field(default=0.0, metadata=NOT_STORED)

    @property
    def settles(self) -> bool:
        """Whether no search is needed, since no edit that walks in such a scene would be the mistake."""
        return self.walks and (self.name == "obstacles" or (self.name == "friction" and self.found < _ICE))


@dataclass(frozen=True)
class OwnLoop:
    """How the robot does under the drive that a plain MuJoCo loop on this scene has, where gkjax used another."""

    drive: Drive
    trials: int
    failures: int
    first_end_s: float | None  # of a trial that fell or diverged

    @property
    def fails(self) -> bool:
        """Whether every trial failed."""
        return self.failures == self.trials


def _with_whole_clip(runner: CandidateEvaluator, given: Screening, seed: int) -> Screening:
    """Play a tracker's whole clip too, since its stretches may all have missed the one moment at which it fails."""
    reference = runner.evaluator.env.reference
    if reference is None:
        return given
    original = given.original
    whole = whole_clip_probes(seed, min(reference.seconds(), MAX_SECONDS))
    runner.run({original: whole}, "original", "Playing the whole clip")
    failed = original.failures(whole)
    if len(failed) < len(whole) / 2:
        return given._replace(counted=given.counted + whole)
    shorter = [up_to_failure(*pair) for pair in zip(failed, runner.outcomes(original, failed))]
    runner.run({original: shorter}, "original", "Playing the whole clip")
    searched = shorter + given.searched[: len(given.searched) // 2]
    return Screening(original, searched, searched, walks=False)


def screen(runner: CandidateEvaluator, seed: int) -> Screening:
    """Run the given contract on the short probes, and on longer ones too unless it plainly fails."""
    contract = runner.evaluator.env.contract
    original = EditedContract()
    label = "Trying the contract as it is"
    short = short_probes(contract, seed)
    runner.run({original: short}, "original", label)
    probes = outside_dead_zone(original.scores, short)
    if not original.rarely_fails(probes):
        return Screening(original, probes, probes, walks=False)
    longer = fresh_probes(contract, seed, batch=0)
    runner.run({original: longer}, "original", f"{label}, for longer")
    longer = outside_dead_zone(original.scores, longer)
    counted = probes + longer
    if original.rarely_fails(counted):
        return _with_whole_clip(runner, Screening(original, probes, counted, walks=True), seed)
    return Screening(original, probes + original.failures(longer)[:2], counted, walks=False)


def on_bare_floor(evaluator: Evaluator) -> Evaluator | None:
    """Return an evaluator for the same robot with no obstacles, or None if the scene has none."""
    env = evaluator.env
    if not obstacle_geoms(env.robot):
        return None
    bare = env.with_robot(robot_of(bare_scene(env.robot), env.contract))
    return Evaluator(bare, evaluator.agent, evaluator.choice, evaluator.progress)


def among_obstacles(runner: CandidateEvaluator, given: Screening) -> Screening:
    """Add a long walk straight ahead to the probes, since those that start at a random heading may meet nothing."""
    ahead = ahead_probe(runner.evaluator.env.contract)
    runner.run({given.original: [ahead]}, "original", "Walking straight ahead")
    return given._replace(counted=[ahead, *given.counted])


def obstacle_control(
    runner: CandidateEvaluator, given: Screening, bare: CandidateEvaluator, on_floor: Screening
) -> SceneControl:
    """Say whether the robot walks on the bare floor, also where it first failed among the obstacles."""
    robot = runner.evaluator.env.robot
    failed = given.original.failures(given.counted)[:1]
    if on_floor.walks:
        bare.run({on_floor.original: failed}, "scene", "Trying the bare floor", exact=True)
    walks = on_floor.walks and not on_floor.original.failures(failed)
    (outcome,) = runner.outcomes(given.original, failed)
    obstacle = obstacle_near(robot, robot.start_position[:2] + outcome.displacement) if walks else None
    return SceneControl("obstacles", len(obstacle_geoms(robot)), 0, walks, obstacle)


class _Suspect(NamedTuple):
    """Something odd about a scene, and the trials' parameters that put it right."""

    name: str
    found: float
    tried: float
    params: dict[str, float]


def _armature_suspects(env: LeggedEnv) -> Iterator[_Suspect]:
    robot = env.robot
    own = robot.scene.model.dof_armature[robot.dof_index]
    trained = env.contract.training.armature
    wanted = np.array(trained) if trained and max(trained) else np.where(own < _NO_ARMATURE, _USUAL_ARMATURE, own)
    odd = np.flatnonzero((own * _FAR_FROM_TRAINING < wanted) | (own > wanted * _FAR_FROM_TRAINING))
    if len(odd):
        params = {f"dof_armature.{robot.dof_index[joint]}": float(wanted[joint]) for joint in odd}
        yield _Suspect("armature", float(own[odd[0]]), float(wanted[odd[0]]), params)


def _limit_suspects(env: LeggedEnv) -> Iterator[_Suspect]:
    stated = dataclasses.replace(env.setup, limits="contract").torque_limits(env.contract)
    if env.setup.limits != "scene" or stated is None:
        return
    own = np.abs(scene_limits(env.robot)[0]).min(axis=1)
    wanted = stated[:, 1]
    odd = np.flatnonzero(np.isfinite(own) & ((own * _OTHER_MOTOR < wanted) | (own > wanted * _OTHER_MOTOR)))
    if len(odd):
        yield _Suspect("limits", float(own[odd[0]]), float(wanted[odd[0]]), {})


def _suspects(env: LeggedEnv) -> Iterator[_Suspect]:
    robot = env.robot
    height = env.setup.start.height
    gap = start_clearance(robot, height, robot.standing_height)
    if gap and start_findings(robot, height):
        yield _Suspect("start", gap, 0.0, {})
    friction, _ = foot_contact(robot)
    if friction < _SLIPPERY:
        yield _Suspect("friction", friction, 1.0, {"friction": 1.0})
    yield from _armature_suspects(env)
    yield from _limit_suspects(env)


def _control(runner: CandidateEvaluator, suspect: _Suspect, probes: Sequence[Probe], **changes: str) -> SceneControl:
    """Try the first probe, and the others only if the robot walks on it. So few trials are best run natively."""
    setup = runner.evaluator.env.setup
    changed = {
        "start": dataclasses.replace(setup, start=setup.start.model_copy(update={"height": "ground"})),
        "limits": dataclasses.replace(setup, limits="contract"),
    }
    if suspect.name in changed:
        runner = runner.elsewhere(runner.evaluator.beside(LeggedEnv(changed[suspect.name])))
    tried = EditedContract(changes=changes, params=suspect.params)
    for some in (probes[:1], probes[1:]):
        runner.run({tried: some}, "scene", "Trying another scene", exact=True)
        if tried.failures(some):
            break
    score = _SUSPECT_COST + tempered(tried.loss(probes))
    return SceneControl(suspect.name, suspect.found, suspect.tried, tried.walks(probes), score=score)


def scene_controls(runner: CandidateEvaluator, given: Screening) -> list[SceneControl]:
    """Run the given contract with each odd thing about the scene put right."""
    worst_first = given.original.worst_first(given.searched)
    return [_control(runner, suspect, worst_first) for suspect in _suspects(runner.evaluator.env)]


def probable_drive(env: LeggedEnv) -> Drive | None:
    """Return the drive of a plain loop on this scene, or None if that is in use, or the user has chosen one.

    Such a loop writes targets to the scene's servos, or computes a torque for its motors at every step.
    """
    contract = env.contract
    scene = env.robot.scene
    is_implicit = (contract.drive or DEFAULT_DRIVE) in (DEFAULT_DRIVE, "standin_implicit")
    if not is_implicit or contract.sources["drive"] == Source.USER or scene.path.suffix.lower() == ".urdf":
        return None
    joints = set(env.robot.joints.tolist())
    if joints <= scene.servos().keys():
        return "scene"
    return "python_pd" if joints <= scene.actuators_by_joint().keys() else None


def own_loop(runner: CandidateEvaluator, probes: Sequence[Probe]) -> tuple[OwnLoop | None, list[SceneControl]]:
    """Try a contract that walks under the user's probable drive, and test the scene if it fails only there."""
    env = runner.evaluator.env
    drive = probable_drive(env)
    if drive is None:
        return None, []
    probes = probes[:_LOOP_PROBES]
    tried = EditedContract(changes={"drive": drive})
    runner.run({tried: probes}, "own loop", "Trying a plain loop's drive", exact=True)
    ends = [outcome.seconds for outcome in runner.outcomes(tried, probes) if not outcome.upright]
    loop = OwnLoop(drive, len(probes), len(tried.failures(probes)), min(ends, default=None))
    controls: list[SceneControl] = []
    if loop.fails:
        step_ms = float(env.robot.scene.model.opt.timestep) * 1e3
        shorter = _Suspect("timestep_ms", step_ms, _SHORT_STEP_MS, {"timestep_ms": _SHORT_STEP_MS})
        for suspect in [*_armature_suspects(env), *([shorter] if step_ms > _SHORT_STEP_MS else [])]:
            if not any(control.walks for control in controls):
                controls.append(_control(runner, suspect, probes, drive=drive))
    return loop, controls
