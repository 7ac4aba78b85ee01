"""A legged robot under a contract as an arena, with one task and its disturbances for each scenario."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gkjax.contract import Contract, contract_data
from gkjax.contract.pipeline import Signals
from gkjax.core import Array, rotations
from gkjax.core.errors import InvalidInput, suggest
from gkjax.core.progress import Progress
from gkjax.core.result import Finding
from gkjax.envs.legged.judge import judge
from gkjax.envs.legged.setup import PolicySetup
from gkjax.envs.legged.table import Row, Sizes, step_at
from gkjax.envs.legged.task import FALL_HEIGHT, FALL_TILT, Legged, LeggedTask
from gkjax.envs.legged.task_files import TaskSpec, task_trials
from gkjax.envs.outcome import Outcome, outcome_of
from gkjax.envs.scored import Case, Episode, Gauge, Shifts, Success
from gkjax.envs.trial import Trial
from gkjax.policy.spaces import Part, Spaces
from gkjax.rollout.loop import Step, TrialBatch
from gkjax.rollout.runner import BatchRunner, CompiledBatch
from gkjax.sim.film import Stage
from gkjax.sim.plant import Engine, EngineOptions, Inputs

_SENSORS = {
    "gyro": "ang_vel",
    "gravity": "gravity",
    "base_velocity": "lin_vel",
    "encoder": "joint_pos",
    "joint_speed": "joint_vel",
}
_ENOUGH_WAYPOINTS = 0.5


class Scenario(NamedTuple):
    task: TaskSpec
    params: dict[str, float]


@dataclass(frozen=True, eq=False)
class _Deceived(LeggedTask):
    """Its sensors and its command read wrongly, before the pipeline scales them and keeps their history."""

    shifts: Shifts = field(default_factory=dict)

    def _sensed(self, row: Row, qpos: jax.Array, qvel: jax.Array, command: jax.Array) -> Signals:
        shifts = self.shifts
        command = command.at[:2].add(shifts.get("command", 0)).at[2:].add(shifts.get("command_yaw", 0))
        true = super()._sensed(row, qpos, qvel, command)
        return true._replace(**{name: getattr(true, name) + shifts[t] for t, name in _SENSORS.items() if t in shifts})


def spaces_of(contract: Contract) -> Spaces:
    return Spaces.unbounded((Part((contract.obs_width,)),), Part((len(contract.action_joints),)))


def _terms(contract: Contract) -> dict[str, int]:
    """A sensor that the policy does not observe cannot deceive it. The scene's own sensors are out of reach."""
    joints, kinds = len(contract.joints), {term.kind for term in contract.terms.values()}
    sensed = {
        "gyro": (3, {"base_ang_vel"}),
        "gravity": (3, {"projected_gravity"}),
        "base_velocity": (3, {"base_lin_vel"}),
        "encoder": (joints, {"joint_pos_rel", "joint_pos"}),
        "joint_speed": (joints, {"joint_vel_rel"}),
        "command": (2, {"velocity_commands"}),
        "command_yaw": (1, {"velocity_commands"}),
    }
    observed = {term: width for term, (width, readers) in sensed.items() if readers & kinds}
    return {"observation": contract.obs_width, "action": len(contract.action_joints), "push": 2, **observed}


def _infos(outcome: Outcome) -> dict[str, float]:
    """Higher is better in each. A segment that was never reached counts as standing still."""
    info = {"distance_m": outcome.distance_m}
    if outcome.trial.waypoints:
        return info | {"waypoints": float(np.mean([segment.at_place for segment in outcome.segments]))}
    errors = [math.dist(row[1:], np.nan_to_num(s.velocity)) for row, s in zip(outcome.trial.schedule, outcome.segments)]
    return info | {"tracking": -float(np.mean(errors))}


class LeggedArena:
    """`scalars` maps the infos that will be asked for to the fields that ask."""

    stepped_by_us = True

    def __init__(
        self, subject: PolicySetup, scenarios: Mapping[str, Scenario], success: Success, scalars: Mapping[str, str]
    ) -> None:
        contract, self._robot = subject.contract, subject.robot
        self._subject, self._scenarios, self._machines = (
            subject,
            scenarios,
            dict[Engine, tuple[BatchRunner, CompiledBatch]](),
        )
        self.name, self.success, self.scenarios = self._robot.scene.path.name, success, tuple(scenarios)
        known = set.intersection(
            *({"distance_m", "waypoints" if s.task.tour else "tracking"} for s in scenarios.values())
        )
        for key, asker in scalars.items():
            if key not in known:
                raise InvalidInput(f"{asker}: these scenarios do not measure {key}; {suggest(key, sorted(known))}")
        runner = BatchRunner(subject, "native", EngineOptions(1), Progress())
        shapes = [runner.shape(self._trial(Case(0, name))) for name in scenarios]
        if len({shape.physics for shape in shapes}) > 1:
            raise InvalidInput("scenarios: timestep_ms differs between them; give it once, in the battery's params")
        sizes = Sizes(*map(max, zip(*(astuple(shape.sizes) for shape in shapes))))
        self._shape = shapes[0]._replace(sizes=sizes, fields=frozenset().union(*(shape.fields for shape in shapes)))
        self.task = runner.machine(self._shape).task
        self.model: Any = self.task.plant.model
        self.dt: float | None = contract.policy_dt
        self.stage: Stage | None = Stage.of(self._robot)
        self.spaces = spaces_of(contract)
        self.max_steps = max(step_at(scenario.task.length, contract.policy_dt) for scenario in scenarios.values())
        self.action_names: Sequence[str] = self._robot.joint_names
        self.terms: Mapping[str, int] = _terms(contract)
        self.findings: Sequence[Finding] = [
            *(Finding("STEP_CHANGED", note) for note in self.task.rig.notes),
            *subject.findings(),
        ]
        self.versions: Mapping[str, str] = {}
        self.identity: Mapping[str, Any] = {
            "scene": self._robot.scene.digest,
            "contract": contract_data(contract),
            "scenarios": {name: [s.task.model_dump(), s.params] for name, s in scenarios.items()},
        }

    def _trial(self, case: Case) -> Trial:
        """The second trial of a study, since the first is noiseless."""
        task, params = self._scenarios[case.scenario]
        return task_trials(self._robot, task, params, case.seed, 2)[1]

    def engine(self, name: str, options: EngineOptions) -> Engine:
        runner = BatchRunner(self._subject, name, options, Progress())
        runner.rigs[self._shape.physics] = self.task.rig
        machine = runner.machine(self._shape)
        self._machines[machine.engine] = runner, machine
        return machine.engine

    def table(self, engine: Engine, cases: Sequence[Sequence[Case]]) -> TrialBatch:
        runner, machine = self._machines[engine]
        return runner.table(machine, [self._trial(lane[0]) for lane in cases])

    def _does_task(self, outcome: Outcome, info: Mapping[str, float]) -> bool:
        judgements = judge(outcome, self._subject.contract.commands.stand_threshold)
        if not any(judgement.judged for judgement in judgements):
            raise InvalidInput("success: no segment of the task can be judged; make one longer, or use type: upright")
        return not any(j.failures for j in judgements) and info.get("waypoints", 1) >= _ENOUGH_WAYPOINTS

    def episode(self, case: Case, state: Legged, engine: str) -> Episode:
        outcome, length = outcome_of(self.task, self._trial(case), state, engine), int(state.step)
        info, total, diverged = _infos(outcome), float(length - outcome.fell), outcome.status == "diverged"
        if self.success.legged:
            success = outcome.upright and (self.success.type == "upright" or self._does_task(outcome, info))
        else:
            success = not diverged and self.success.met(length, total, info.get(self.success.key or ""))
        return Episode(case, engine, bool(success), diverged, length, total, info)

    def commanded(self, step: Step) -> Array:
        return step.state().target

    def observe(self, row: Row, state: Legged, shifts: Shifts) -> tuple[Legged, jax.Array]:
        state, obs = _Deceived(**vars(self.task), shifts=shifts).observe(row, state)
        return state, obs + shifts.get("observation", 0)

    def act(self, row: Row, state: Legged, action: jax.Array, shifts: Shifts) -> tuple[Legged, Inputs]:
        """A push is level, on the trunk, with x where the robot is heading."""
        state, inputs = self.task.act(row, state, action + shifts.get("action", 0))
        if "push" not in shifts:
            return state, inputs
        yaw = rotations.roll_pitch_yaw(self.task.base(state.qpos)[1])[2]
        push = rotations.turn(jnp.pad(shifts["push"], (0, 1)), yaw)
        return state, inputs._replace(force=inputs.force.at[self._robot.trunk].add(push))

    def features(self, row: Row, state: Legged) -> jax.Array:
        true = self.task.signals(row, state.qpos, state.qvel, state.command)
        sensed = [getattr(true, name) for name in _SENSORS.values()]
        return jnp.concatenate([*sensed, state.command, state.target, self.task.base(state.qpos)[0][2:]])

    def gauge(self, row: Row, state: Legged) -> Gauge:
        robot, (position, quat) = self._robot, self.task.base(state.qpos)
        roll, pitch, _ = rotations.roll_pitch_yaw(quat)
        sunk = (1 - (position[2] - robot.floor_height) / robot.standing_height) / (1 - FALL_HEIGHT)
        danger = jnp.clip(jnp.maximum(jnp.hypot(roll, pitch) / FALL_TILT, sunk), 0, 1)
        true = self.task.signals(row, state.qpos, state.qvel, state.command)
        error = jnp.linalg.norm(jnp.append(true.lin_vel[:2], true.ang_vel[2]) - state.command)
        if self.success.type == "task":
            danger = (danger + jnp.minimum(error, 1)) / 2
        distance = jnp.linalg.norm((position - self.task.base(row.qpos)[0])[:2])
        total = (state.step - state.fell).astype(jnp.float32)
        info = distance if self.success.key == "distance_m" else -error
        return Gauge(state.step, total, info, danger, state.diverged)
