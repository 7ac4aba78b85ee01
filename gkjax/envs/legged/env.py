"""A legged robot under a contract, as an environment for the evaluator."""

import copy
import dataclasses
import functools
import hashlib
import inspect
import json
import math
import secrets
from collections.abc import Hashable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import mujoco
import numpy as np

from gkjax.contract import DEFAULT_DRIVE, Contract, Drive, contract_data, override
from gkjax.contract.pipeline import Arrays, Layout, compile_contract
from gkjax.core.caching import digest
from gkjax.core.errors import InvalidInput
from gkjax.core.files import sha256
from gkjax.core.findings.motion import CLIP_PLAYED
from gkjax.core.findings.simulation import ROBOT_HELD_UP, STEP_CHANGED
from gkjax.core.findings.terrain import OBSTACLES_LEFT_OUT, STEERED
from gkjax.core.pytrees import stack
from gkjax.core.result import Finding
from gkjax.envs.env import TrialBatch
from gkjax.envs.legged.axes import TrialWorld, acting_on
from gkjax.envs.legged.clip_poses import ground_contacts, scene_qpos
from gkjax.envs.legged.crossing import STEERING_GAIN, Crossing
from gkjax.envs.legged.goals import Goal, goal_of
from gkjax.envs.legged.imu import mount
from gkjax.envs.legged.judge import judge_trial
from gkjax.envs.legged.params import check_params, check_terrain, varied_fields
from gkjax.envs.legged.scan import Scanner, scanners
from gkjax.envs.legged.setup import PolicySetup
from gkjax.envs.legged.support import is_held_up, is_weightless
from gkjax.envs.legged.table import LeggedRow, Sizes, build_row, is_on_terrain, start_draws
from gkjax.envs.legged.task import DANGER_POWER, LeggedState, LeggedTask
from gkjax.envs.legged.tracking import Following, ReferenceMotion
from gkjax.envs.trial import Outcome, Status, Trial, steady
from gkjax.motion.playback import Reference
from gkjax.sim import course
from gkjax.sim.course import CourseGround, Track
from gkjax.sim.drives import ActuatedRobot, actuate_robot
from gkjax.sim.engines import Engine, EngineKind, EngineOptions
from gkjax.sim.film import Stage
from gkjax.sim.ground import Ground
from gkjax.sim.robot import Robot

MAX_TIMESTEPS = 12
_PACKAGES = ("gkjax", "jax", "mujoco", "mujoco-mjx")
_PROBE_SEEDS = 8
_PROBE_S = 1.5


class Actuation(NamedTuple):
    """All that makes one actuated robot differ from another: the arguments of `actuate_robot`, and its scene."""

    drive: Drive
    policy_dt: float
    sim_dt: float | None
    timestep: float | None
    contacts: bool
    limits: tuple[tuple[float, float], ...] | None
    sensors: tuple[str, ...] = ()
    on_track: bool = False  # whether the model holds generated terrain


class LeggedShape(NamedTuple):
    """All that is static about a legged trial. Trials of one shape share their compiled programs."""

    actuation: Actuation
    fields: frozenset[str]  # the model fields that have a value for each trial
    layout: Layout
    sizes: Sizes
    goal: Goal | ReferenceMotion
    scanners: tuple[Scanner, ...] = ()


class CompiledContract(NamedTuple):
    """A contract, with its pipeline as arrays in the robot's order of joints, and any clip that it tracks."""

    contract: Contract
    layout: Layout
    arrays: Arrays
    reference: Reference | None
    tracking: ReferenceMotion | None
    scanners: tuple[Scanner, ...]


def walking_command(contract: Contract) -> tuple[float, float, float]:
    """Return the command to walk straight ahead at 0.5 m/s, or as near to that as the contract allows."""
    if contract.motion:
        return (0.0, 0.0, 0.0)
    limits = contract.commands.limits or contract.commands.trained
    return (float(np.clip(0.5, *limits.vx)) if limits else 0.5, 0.0, 0.0)


def _function_identity(function: Any) -> str:
    """Name a user's function by its source. One that its file does not wholly define never matches an earlier one."""
    plain = inspect.unwrap(function)
    if inspect.isfunction(plain) and not plain.__closure__ and Path(plain.__code__.co_filename).is_file():
        return f"{plain.__code__.co_firstlineno} {sha256(plain.__code__.co_filename)}"
    return secrets.token_hex()


class LeggedEnv:
    """Runs trials of one setup. A trial may change the contract, the model and the drive."""

    own_engine: EngineKind | None = None

    def __init__(self, setup: PolicySetup) -> None:
        self.setup = setup
        self.contract = setup.contract
        self.robot = setup.robot
        self.actuated_robots: dict[Actuation, ActuatedRobot] = {}
        self._contracts: dict[str, CompiledContract] = {}
        self._was_weightless = False  # in any trial so far

    @functools.cached_property
    def _scene_holds_it_up(self) -> bool:
        return is_held_up(self.robot)

    @functools.cached_property
    def track(self) -> Track:
        """Where generated terrain lies, in the trials that have any."""
        return Track.of(self.robot)

    @functools.cached_property
    def _robot_on_track(self) -> Robot:
        return course.on_track(self.robot, self.track)

    def _track_of(self, shape: LeggedShape) -> Track | None:
        return self.track if shape.actuation.on_track else None

    def with_robot(self, robot: Robot) -> "LeggedEnv":
        """Return an environment with the same policy and contract on another model of the robot."""
        return LeggedEnv(dataclasses.replace(self.setup, robot=robot))

    def compiled(self, trial: Trial) -> CompiledContract:
        """Return the contract with the trial's changes, or refuse changes that cannot run."""
        changes = json.dumps(trial.changes)
        if changes not in self._contracts:
            contract = override(self.contract, json.loads(changes)) if trial.changes else self.contract
            self.setup.check(contract, "a trial")
            reference = self.setup.reference(contract)
            tracking = ReferenceMotion.of(reference, contract, self.robot) if reference else None
            layout, arrays = compile_contract(contract, self.robot.joint_names)
            scans = scanners(self.robot, contract)
            self._contracts[changes] = CompiledContract(contract, layout, arrays, reference, tracking, scans)
        return self._contracts[changes]

    @property
    def reference(self) -> Reference | None:
        """The clip that the policy tracks, or None if it follows velocity commands."""
        return self.compiled(Trial()).reference

    def _with_scene_axes(self, trial: Trial) -> Trial:
        axes = self.robot.scene.axes
        return trial.but(params=axes | trial.params) if axes else trial

    def shape(self, trial: Trial) -> LeggedShape:
        """Return the trial's shape, or refuse a trial that cannot run here."""
        if not trial.seconds or not trial.schedule:
            raise InvalidInput("seconds, schedule: a trial of a legged robot needs both; run the study again")
        trial = self._with_scene_axes(trial)
        contract, layout, _, _, tracking, scans = self.compiled(trial)
        check_params(self.robot.scene, trial.params)
        check_terrain(trial.params, self.robot.standing_height, bool(scans))
        generated = acting_on("ground", trial.params)
        if generated and tracking:
            raise InvalidInput(f"axis {generated[0]}: a motion tracker cannot be sent across terrain; remove this axis")
        self._was_weightless |= is_weightless(trial.params)
        limits = self.setup.torque_limits(contract)
        step_ms = trial.params.get("timestep_ms")
        actuation = Actuation(
            drive=contract.drive or DEFAULT_DRIVE,
            policy_dt=contract.policy_dt,
            sim_dt=contract.sim_dt,
            timestep=step_ms and step_ms / 1e3,
            contacts=trial.contacts,
            limits=None if limits is None else tuple(map(tuple, limits)),
            sensors=layout.sensors,
            on_track=bool(generated),
        )
        sizes = Sizes.of(trial, mount(self.robot, contract.imu), bool(self.robot.delays.any()))
        fields = varied_fields(self.robot.scene, trial.params) | (course.FIELDS if generated else frozenset())
        return LeggedShape(actuation, fields, layout, sizes, tracking or goal_of(trial, contract), scans)

    def actuated(self, shape: LeggedShape) -> ActuatedRobot:
        """Return the robot with the drive and the step of this shape. Each is compiled once."""
        actuation = shape.actuation
        if actuation not in self.actuated_robots:
            if len({known.timestep for known in (actuation, *self.actuated_robots)}) > MAX_TIMESTEPS:
                raise InvalidInput(f"axis timestep_ms: each value compiles its own model; give at most {MAX_TIMESTEPS}")
            arguments: dict[str, Any] = actuation._asdict()
            arguments["limits"] = None if actuation.limits is None else np.array(actuation.limits)
            actuated = actuate_robot(self._robot_on_track if arguments.pop("on_track") else self.robot, **arguments)
            if actuation.on_track:
                plant = dataclasses.replace(actuated.plant, ground_fields=course.FIELDS)
                actuated = dataclasses.replace(actuated, plant=plant)
            self.actuated_robots[actuation] = actuated
        return self.actuated_robots[actuation]

    def model_key(self, shape: LeggedShape) -> Hashable:
        """Return a value that is equal for shapes that can share one engine."""
        return shape.actuation, tuple(sorted(shape.fields))

    def controller_key(self, shape: LeggedShape) -> Hashable:
        """Return a value that is equal for shapes that can share one compiled controller."""
        return self.task(shape).constants, shape.sizes

    def task(self, shape: LeggedShape) -> LeggedTask:
        """Return the task for trials of this shape."""
        parts = (shape.layout, shape.goal, self.setup.functions, self._track_of(shape), shape.scanners)
        return LeggedTask(self.actuated(shape), *parts)

    def make_engine(self, kind: EngineKind, shape: LeggedShape, options: EngineOptions) -> Engine:
        """Return an engine for trials of this shape.

        An engine that keeps only the contacts of the soles is also given those of whatever else a clip puts down.
        """
        plant = self.actuated(shape).plant
        if self.reference and kind.drops_contacts:
            touching = [*self.robot.soles, *ground_contacts(self.reference, self.robot).others]
            plant = dataclasses.replace(plant, contact_geoms=(np.array(touching), self.robot.floor))
        return kind.make(plant, options.but(fields=shape.fields))

    def control_period(self, shape: LeggedShape) -> float:
        """Return the length of a control step in s."""
        return self.task(shape).dt

    def duration(self, trial: Trial) -> float:
        """Return the length of the trial in s."""
        return trial.seconds

    def row(self, shape: LeggedShape, trial: Trial) -> tuple[LeggedRow, TrialWorld]:
        """Return a trial's row, and the world that holds its model fields and its gains."""
        contract, _, arrays, reference, *_ = self.compiled(trial)
        goal: Any = reference or shape.goal
        start = self.setup.start
        trial = self._with_scene_axes(trial)
        return build_row(self.actuated(shape), contract, arrays, goal, trial, shape.sizes, start, self._track_of(shape))

    def ground(self, trial: Trial) -> Ground:
        """Return the ground of a trial."""
        shape = self.shape(trial)
        return (
            CourseGround(self.track, self.row(shape, trial)[1].course) if self._track_of(shape) else self.robot.ground
        )

    def stage(self, trial: Trial) -> Stage:
        """Return the stage on which to film a trial, with any terrain that it generates."""
        shape = self.shape(trial)
        stage = Stage.of(self.robot)._replace(ground=self.ground(trial))
        if not self._track_of(shape):
            return stage
        model = copy.copy(self._robot_on_track.scene.model)
        course.lay(model, self.track, self.row(shape, trial)[1].course, lambda name: getattr(model, name))
        return stage._replace(model=model)

    def ghost(self, trial: Trial, steps: int) -> np.ndarray | None:
        """Return the scene's qpos as a tracker's clip has it at a trial's first steps, or None for any other policy."""
        reference = self.compiled(trial).reference
        if reference is None:
            return None
        playback = self.row(self.shape(trial), trial)[0].targets
        return scene_qpos(self.robot, reference, playback.frame(np.arange(steps)), playback)

    def batch(self, shape: LeggedShape, trials: Sequence[Trial]) -> TrialBatch:
        """Return trials of one shape as a table."""
        parts = []
        for trial in trials:
            row, world = self.row(shape, trial)
            key = trial.rng("faults").integers(2**32, size=2, dtype=np.uint32)
            parts.append((row, key, {name: world.field(name) for name in shape.fields}, world.gains))
        rows, keys, fields, gains = stack(parts)
        return TrialBatch(rows, keys, self.actuated(shape).overrides(fields, gains), np.ones(len(trials), bool))

    def outcome(self, shape: LeggedShape, trial: Trial, state: LeggedState, engine: str) -> Outcome:
        """Return a trial's outcome from the task's last state, which is in NumPy arrays."""
        dt = self.control_period(shape)
        steps = int(state.step)
        first = self.robot.base_qpos
        status: Status = "fell" if state.fell else "upright"
        return Outcome(
            trial=trial,
            engine=engine,
            status="diverged" if state.diverged else status,
            seconds=round(steps * dt, 9),
            displacement=(np.asarray(state.qpos) - self.robot.start.astype(np.float32))[first : first + 2].astype(
                float
            ),
            segments=tuple(state.metrics.segment(index, dt) for index in range(len(trial.schedule))),
            saturation=state.metrics.saturated / max(steps, 1),
            peak_torque=state.metrics.peak_torque.copy(),
            target_range=state.metrics.target_range.copy(),
            bad_action=bool(state.bad_action and not state.diverged),
            length=steps,
            nearness=float(np.asarray(state.danger)) ** (1 / DANGER_POWER),
            start_yaw=start_draws(trial, self.robot, self.setup.start, 0)[0],
            observed=self._following(trial, state) | self._crossing(trial, state, dt),
        )

    def _crossing(self, trial: Trial, state: LeggedState, dt: float) -> dict[str, np.ndarray]:
        if state.headway is None:
            return {}
        first = self.robot.base_qpos
        way_m = self.track.finish - self.robot.start[first] if acting_on("ground", trial.params) else None
        crossing = Crossing.of(state.headway, np.asarray(state.qpos)[first + 3 : first + 7], dt, way_m)
        return crossing._replace(met=crossing.met or not is_on_terrain(trial, self.robot)).observed()

    def _following(self, trial: Trial, state: LeggedState) -> dict[str, np.ndarray]:
        contract, _, _, reference, *_ = self.compiled(trial)
        if reference is None or state.tracking is None:
            return {}
        sees_heading = any(term.kind == "motion_anchor_ori_b" for term in contract.terms.values())
        height = self.robot.standing_height
        return Following.from_sums(state.tracking, int(state.step), reference.fps, height, sees_heading).observed()

    def succeeds(self, outcome: Outcome) -> bool:
        """Say whether the robot stayed upright, and the judge finds no gross fault in how it moved."""
        return outcome.upright and not judge_trial(outcome, self.contract.commands.stand_threshold).failures

    def probe_trials(self, trial: Trial) -> list[Trial]:
        """Return short walks that are the same for every study, so that no study's trials change the engine."""
        walk = Trial(seconds=_PROBE_S, schedule=steady(walking_command(self.contract)), changes=trial.changes)
        return [walk.but(seed=seed) for seed in range(_PROBE_SEEDS)]

    def identity(self) -> str:
        """Return a hash of all that its outcomes depend on, wherever its files lie."""
        return self._identity

    @functools.cached_property
    def _identity(self) -> str:
        scene = self.robot.scene
        compiled = np.zeros(mujoco.mj_sizeModel(scene.model), np.uint8)  # the scene's digest keeps only six digits
        mujoco.mj_saveModel(scene.model, None, compiled)
        assets = hashlib.sha256(compiled.data).hexdigest()
        contract = {key: value for key, value in contract_data(self.contract).items() if key != "sources"}
        functions = {name: _function_identity(function) for name, function in self.setup.functions.items()}
        files = [sha256(file) for file in self.setup.policy.files]
        versions = [metadata.version(package) for package in _PACKAGES]
        start = self.setup.start
        keys = [self.setup.limits, start.height, *start.model_dump(exclude={"height"}, exclude_none=True).items()]
        if self.reference:
            contract["motion"]["file"] = self.reference.clip.digest
        return digest([files, contract, scene.digest, assets, keys, functions, versions])

    def findings(self) -> list[Finding]:
        """Return the steps that had to be shortened, and what is assumed or odd about the setup."""
        shortened = []
        for actuated in self.actuated_robots.values():
            if not math.isclose(actuated.timestep, actuated.wanted_timestep, rel_tol=1e-6):
                shortened.append(
                    STEP_CHANGED(step_ms=actuated.timestep * 1e3, wanted_ms=actuated.wanted_timestep * 1e3)
                )
        held_up = [ROBOT_HELD_UP()] if self._was_weightless or self._scene_holds_it_up else []
        played = [CLIP_PLAYED(reference=self.reference, contract=self.contract)] if self.reference else []
        return [*held_up, *played, *self._ground_findings(), *dict.fromkeys(shortened), *self.setup.findings()]

    def _ground_findings(self) -> list[Finding]:
        generated = any(actuation.on_track for actuation in self.actuated_robots)
        if self.robot.ground.is_level and not generated:
            return []
        start = self.setup.start
        facing = "facing the scene's x" if start.yaw_deg is None else "as start.yaw_deg says"
        gain = 0 if self.reference else STEERING_GAIN if start.steer is None else start.steer
        steering = f"steers to hold its heading (gain {gain:g})" if gain else "is not steered"
        replaced = [OBSTACLES_LEFT_OUT()] if generated and not self.robot.ground.is_level else []
        return [STEERED(facing=facing, steering=steering), *replaced]

    def manifest(self) -> dict[str, Any]:
        """Return the contract, and the drives and steps that trials have run with."""
        used = dict.fromkeys((actuated.drive, actuated.timestep) for actuated in self.actuated_robots.values())
        drives = [{"drive": drive, "timestep": timestep} for drive, timestep in used]
        return {"drives": drives, "contract": contract_data(self.contract)}
