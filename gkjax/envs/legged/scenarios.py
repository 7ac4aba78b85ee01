"""A legged robot in a battery: one task and its disturbances for each scenario, scored and open to attack."""

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gkjax.contract import Contract, contract_data
from gkjax.contract.pipeline import Signals
from gkjax.core import Array, rotations
from gkjax.core.caching import digest
from gkjax.core.errors import InvalidInput, suggest
from gkjax.core.findings.terrain import TERRAIN_NOT_MET
from gkjax.core.result import Finding
from gkjax.envs.env import TrialBatch
from gkjax.envs.legged.crossing import Crossing
from gkjax.envs.legged.env import LeggedEnv, LeggedShape
from gkjax.envs.legged.goals import GOALS
from gkjax.envs.legged.judge import CLIP_LINES, JITTER_RAD, Judgement, judge, tracking_error
from gkjax.envs.legged.setup import PolicySetup
from gkjax.envs.legged.table import LeggedRow, Sizes
from gkjax.envs.legged.task import LeggedState, LeggedTask
from gkjax.envs.legged.task_files import TaskSpec, task_trials
from gkjax.envs.legged.tracking import Following
from gkjax.envs.legged.variation import START, Variation
from gkjax.envs.scored import Gauge, Shifts
from gkjax.envs.trial import JOINT_TOLERANCE, TRACKING_TOLERANCE, Outcome, Success, Trial
from gkjax.policy.spaces import Part, Spaces
from gkjax.sim.engines import Engine, EngineKind, EngineOptions
from gkjax.sim.film import Stage
from gkjax.sim.plant import Inputs

_SIGNAL_OF_TERM = {
    "gyro": "ang_vel",
    "gravity": "gravity",
    "base_velocity": "lin_vel",
    "encoder": "joint_pos",
    "joint_speed": "joint_vel",
}
_ENOUGH_WAYPOINTS = 0.5
_TRAINING_STRETCH_S = 6.0
DOES_TASK = "does_task"  # the info that is 1 where the judge passes an episode, whatever the battery calls a success


class Scenario(NamedTuple):
    """A task, the axes that are fixed while it runs, and those that each seed draws."""

    task: TaskSpec
    params: dict[str, float]
    variation: Variation = START


@dataclass(frozen=True, eq=False)
class _DeceivedTask(LeggedTask):
    """A task whose sensors and command read wrongly, before the pipeline scales them and keeps their history."""

    shifts: Shifts = field(default_factory=dict)

    def deceived(self, signals: Signals) -> Signals:
        command = signals.command.at[:2].add(self.shifts.get("command", 0))
        signals = signals._replace(command=command.at[2:].add(self.shifts.get("command_yaw", 0)))
        for term, name in _SIGNAL_OF_TERM.items():
            if term in self.shifts:
                signals = signals._replace(**{name: getattr(signals, name) + self.shifts[term]})
        return signals


def spaces_of(contract: Contract) -> Spaces:
    """Return the observation and action spaces of a policy that runs under this contract."""
    return Spaces.unbounded((Part((contract.obs_width,)),), Part((len(contract.action_joints),)))


def _attackable_terms(contract: Contract) -> dict[str, int]:
    """Return the width of each term that an attack can shift. A sensor that the policy ignores cannot deceive it."""
    joints = len(contract.joints)
    kinds = {term.kind for term in contract.terms.values()}
    sensed = {
        "gyro": (3, {"base_ang_vel"}),
        "gravity": (3, {"projected_gravity", "base_roll_pitch", "motion_anchor_ori_b"}),
        "base_velocity": (3, {"base_lin_vel"}),
        "encoder": (joints, {"joint_pos_rel", "joint_pos"}),
        "joint_speed": (joints, {"joint_vel_rel"}),
        "command": (2, {"velocity_commands", "command_part"}),
        "command_yaw": (1, {"velocity_commands", "command_part"}),
    }
    observed = {term: width for term, (width, readers) in sensed.items() if readers & kinds}
    return {"observation": contract.obs_width, "action": len(contract.action_joints), "push": 2, **observed}


def _infos(outcome: Outcome, judgements: Sequence[Judgement]) -> dict[str, float]:
    """Return an episode's infos. Higher is better, and a segment that was never reached counts as standing still.

    Jitter beyond that of healthy policies counts against the tracking, so that a comparison sees it too.
    """
    shaking = max(max(segment.jitter for segment in outcome.segments) - JITTER_RAD[0], 0)
    info = {"distance_m": outcome.distance_m, "tracking": -tracking_error(outcome) - shaking}
    following = Following.within(outcome.observed)
    if following:  # scaled, so that one tolerance suits a walk and a clip
        info["tracking"] = -tracking_error(outcome) * TRACKING_TOLERANCE / JOINT_TOLERANCE - shaking
    if outcome.trial.waypoints:
        info["waypoints"] = float(np.mean([segment.at_place for segment in outcome.segments]))
    failed = any(own.failures for own in judgements) or info.get("waypoints", 1) < _ENOUGH_WAYPOINTS
    return info | {DOES_TASK: float(outcome.upright and not failed)}


def _check_infos(scenarios: Mapping[str, Scenario], wanted: Mapping[str, str]) -> None:
    known = ["distance_m", "tracking"]
    if all(scenario.task.tour for scenario in scenarios.values()):
        known.append("waypoints")
    for key, asker in wanted.items():
        if key not in known:
            raise InvalidInput(f"{asker}: these scenarios do not measure {key}; {suggest(key, known)}")


def _check_judged(outcome: Outcome, judgements: Sequence[Judgement]) -> None:
    """Refuse a task of which a robot could pass some part whatever it did."""
    crossing = Crossing.within(outcome.observed)
    if crossing and crossing.on_course and not crossing.across:
        raise InvalidInput(
            "task: it ends before the far side of the terrain; give it a forward command and more seconds"
        )
    for row, judgement in zip(outcome.trial.schedule, judgements):
        if not judgement.judged:
            raise InvalidInput(
                f"success: the command at {row[0]:g} s is too brief or too small to judge; hold it for longer, or use "
                "type: upright"
            )


class _AnyGoal(NamedTuple):
    """The goals of a battery's scenarios as one, so that one program and one adversary serve them all."""

    goals: tuple[Any, ...]

    def applies_to(self, trial: Trial, contract: Contract) -> bool:
        return True

    def targets(self, trial: Trial, contract: Contract, start: np.ndarray, segments: int) -> Any:
        chosen = [goal.applies_to(trial, contract) for goal in self.goals].index(True)
        return chosen, [goal.targets(trial, contract, start, segments) for goal in self.goals]

    def _of_the_chosen(self, method: str, targets: Any, now: Any) -> jax.Array:
        chosen, each = targets
        return jnp.stack([getattr(goal, method)(own, now) for goal, own in zip(self.goals, each)])[chosen]

    def command(self, targets: Any, now: Any) -> jax.Array:
        return self._of_the_chosen("command", targets, now)

    def arrived(self, targets: Any, now: Any) -> jax.Array:
        return self._of_the_chosen("arrived", targets, now)

    def failed(self, targets: Any, now: Any) -> jax.Array:
        return self._of_the_chosen("failed", targets, now)


def _common_shape(shapes: Sequence[LeggedShape], is_level: bool) -> LeggedShape:
    """Return one shape that has room for the trials of all these."""
    actuation = shapes[0].actuation._replace(on_track=any(shape.actuation.on_track for shape in shapes))
    if not is_level and len({shape.actuation.on_track for shape in shapes}) > 1:
        raise InvalidInput("scenarios: generated terrain replaces this scene's obstacles; give it a battery of its own")
    if any(shape.actuation._replace(on_track=actuation.on_track) != actuation for shape in shapes):
        raise InvalidInput("scenarios: timestep_ms differs between them; give it once, in the battery's params")
    goals: list[Any] = [goal for goal in GOALS if any(shape.goal == goal for shape in shapes)] or [shapes[0].goal]
    return shapes[0]._replace(
        actuation=actuation,
        sizes=Sizes(*map(max, zip(*(dataclasses.astuple(shape.sizes) for shape in shapes)))),
        fields=frozenset().union(*(shape.fields for shape in shapes)),
        goal=goals[0] if len(goals) == 1 else _AnyGoal(tuple(goals)),
    )


class ScenarioEnv:
    """A legged robot as a `ScoredEnv`. The methods are described in that protocol.

    Args:
        setup: The policy, the contract and the robot.
        scenarios: The scenarios by name. A battery without any has one with an empty name.
        success: What counts as a success.
        wanted_infos: The infos that will be asked for, each with the battery's field that asks.
    """

    own_engine: EngineKind | None = None

    def __init__(
        self, setup: PolicySetup, scenarios: Mapping[str, Scenario], success: Success, wanted_infos: Mapping[str, str]
    ) -> None:
        _check_infos(scenarios, wanted_infos)
        contract = setup.contract
        self._legged = LeggedEnv(setup)
        self._robot = setup.robot
        self._scenarios = scenarios
        shapes = [self._legged.shape(self._expand(Trial(scenario=name))) for name in scenarios]
        self._shape = _common_shape(shapes, self._robot.ground.is_level)
        self._met_terrain: dict[tuple[int, str], bool] = {}  # by an episode's seed and scenario
        self._task = self._legged.task(self._shape)
        self.name = self._robot.scene.path.name
        self.success = success
        self.scenarios = tuple(scenarios)
        self.model: Any = self._task.plant.model
        self.dt: float | None = contract.policy_dt
        self.spaces = spaces_of(contract)
        self.input_widths = contract.inputs
        self.action_names: Sequence[str] = self._robot.joint_names
        self.info_keys: Sequence[str] = ()
        self.terms: Mapping[str, int] = _attackable_terms(contract)
        self.versions: Mapping[str, str] = {}
        self.description: Mapping[str, Any] = {
            "scene": self._robot.scene.digest,
            "contract": contract_data(contract),
            "scenarios": {name: [own.task.model_dump(), own.params] for name, own in scenarios.items()},
        }
        self.fixed = {name: own.params for name, own in scenarios.items()}
        self.varied = {name: own.variation for name, own in scenarios.items()}
        self.reference = self._legged.reference
        if self.reference:
            self.description["contract"]["motion"]["file"] = self.reference.clip.digest
        if setup.start.model_dump(exclude={"height"}, exclude_none=True):
            self.description = {**self.description, "start": setup.start.model_dump()}
        if any(variation.ranges for variation in self.varied.values()):
            ranges = {name: dict(variation.ranges) for name, variation in self.varied.items()}
            self.description = {**self.description, "vary": ranges}

    def _expand(self, trial: Trial) -> Trial:
        """Return the legged trial that a seed and a scenario stand for. It is number 1, since number 0 is noiseless."""
        task, params, variation = self._scenarios[trial.scenario]
        (expanded,) = task_trials(self._robot, task, params | trial.params, trial.seed, [1])
        return variation.drawn(expanded).but(nudge=trial.nudge)

    def shape(self, trial: Trial) -> LeggedShape:
        """Return the one shape that all scenarios share."""
        return self._shape

    def model_key(self, shape: LeggedShape) -> Hashable:
        """Return the same key for every trial."""
        return ()

    def controller_key(self, shape: LeggedShape) -> Hashable:
        """Return the same key for every trial."""
        return ()

    def task(self, shape: Any = None) -> LeggedTask:
        """Return the one task that all scenarios share."""
        return self._task

    def make_engine(self, kind: EngineKind, shape: LeggedShape, options: EngineOptions) -> Engine:
        """Return an engine for the robot."""
        return self._legged.make_engine(kind, shape, options)

    def control_period(self, shape: LeggedShape) -> float:
        """Return the length of a control step in s."""
        return self._task.dt

    def duration(self, trial: Trial) -> float:
        """Return the length of the scenario's task in s."""
        return self._scenarios[trial.scenario].task.length

    def batch(self, shape: LeggedShape, trials: Sequence[Trial]) -> TrialBatch:
        """Return the trials as a table."""
        return self._legged.batch(shape, [self._expand(trial) for trial in trials])

    def training_batch(self, starts: Sequence[Sequence[Trial]]) -> TrialBatch:
        """Return a table of each lane's first trial, in which the lane restarts every time.

        Half of a tracker's lanes start in the middle of the clip, or an attack would learn only its beginning.
        """
        trials = [self._expand(lane[0]) for lane in starts]
        if self.reference and trials[0].seconds == self.reference.seconds():
            stretch = min(_TRAINING_STRETCH_S, trials[0].seconds)
            trials[1::2] = [trial.but(frame="random", seconds=stretch) for trial in trials[1::2]]
        return self._legged.batch(self._shape, trials)

    def outcome(self, shape: LeggedShape, trial: Trial, state: LeggedState, engine: str) -> Outcome:
        """Return the episode, whose return is its number of steps upright."""
        outcome = self._legged.outcome(shape, self._expand(trial), state, engine)
        judgements = judge(outcome, self._legged.contract.commands.stand_threshold)
        info = _infos(outcome, judgements)
        total = float(outcome.length - outcome.fell)
        crossing = Crossing.within(outcome.observed)
        if crossing and not crossing.on_course and outcome.upright:
            self._met_terrain[trial.seed, trial.scenario] = crossing.met
        if self.success.type == "task":
            success = bool(info[DOES_TASK])
            if success:
                _check_judged(outcome, judgements)
        elif self.success.type == "upright":
            success = outcome.upright
        else:
            met = self.success.met(outcome.length, total, info.get(self.success.key or ""))
            success = met and not (outcome.diverged or outcome.bad_action)
        return dataclasses.replace(outcome, trial=trial, success=bool(success), total=total, info=info)

    def succeeds(self, outcome: Outcome) -> bool:
        """Say whether the episode met the battery's criterion."""
        return outcome.success

    def probe_trials(self, trial: Trial) -> list[Trial]:
        """Return no trials. A battery's episodes are few, so the audit replays a good share of them instead."""
        return []

    def identity(self) -> str:
        """Return a hash of the robot, the scenarios and the criterion."""
        return digest([self._legged.identity(), self.description, self.success.model_dump()])

    def findings(self) -> list[Finding]:
        """Return what is assumed or odd about the robot's setup."""
        missed = list(self._met_terrain.values()).count(False)
        not_met = [TERRAIN_NOT_MET(count=missed, trials=len(self._met_terrain))] if missed else []
        return [*not_met, *self._legged.findings()]

    def manifest(self) -> dict[str, Any]:
        """Return nothing, since the battery itself is in the manifest."""
        return {}

    def stage(self, trial: Trial) -> Stage | None:
        """Return the stage on which to film an episode."""
        return self._legged.stage(self._expand(trial))

    def ghost(self, trial: Trial, steps: int) -> np.ndarray | None:
        """Return what `LeggedEnv.ghost` does, for an episode."""
        return self._legged.ghost(self._expand(trial), steps)

    def commanded(self, state: LeggedState) -> Array:
        """Return the joint targets."""
        return state.target

    def observe(self, row: LeggedRow, state: LeggedState, shifts: Shifts) -> tuple[LeggedState, jax.Array]:
        """Observe through deceived sensors."""
        state, obs = _DeceivedTask(**vars(self._task), shifts=shifts).observe(row, state)
        return state, obs + shifts.get("observation", 0)

    def act(self, row: LeggedRow, state: LeggedState, action: jax.Array, shifts: Shifts) -> tuple[LeggedState, Inputs]:
        """Act under attack. A push is level and on the trunk, with x where the robot is heading."""
        state, inputs = self._task.act(row, state, action + shifts.get("action", 0))
        if "push" not in shifts:
            return state, inputs
        push = rotations.turn(jnp.pad(shifts["push"], (0, 1)), self._task.situation(row, state.step, state.qpos).yaw)
        return state, inputs._replace(force=inputs.force.at[self._robot.trunk].add(push))

    def features(self, row: LeggedRow, state: LeggedState) -> jax.Array:
        """Return the true signals, the command, the targets and the base's height, and where any clip is."""
        signals = self._task.signals(row, state.qpos, state.qvel, state.command)
        sensed = [getattr(signals, name) for name in _SIGNAL_OF_TERM.values()]
        position = self._task.situation(row, state.step, state.qpos).position
        ground = self._task.ground(row)
        seen = [
            *sensed,
            state.command,
            state.target,
            position[2:] - (0 if ground.is_level else ground.height(position)),
        ]
        if self.reference:
            beside = self._task.beside_clip(row, state.step, state.qpos)
            seen += [beside.joint_pos, beside.joint_vel]
        return jnp.concatenate(seen)

    def gauge(self, row: LeggedRow, state: LeggedState) -> Gauge:
        """Return how near the robot is to a fall and, if it must do its task, to missing its command."""
        now = self._task.situation(row, state.step, state.qpos)
        signals = self._task.signals(row, state.qpos, state.qvel, state.command)
        error = jnp.linalg.norm(jnp.append(signals.lin_vel[:2], signals.ang_vel[2]) - state.command)
        danger = now.posture._replace(standing_height=self._robot.standing_height).danger
        if self.reference:
            beside = self._task.beside_clip(row, state.step, state.qpos)
            error = beside.errors.body / CLIP_LINES.body
            danger = now.posture.danger_beside(beside.posture)
        if self.success.type == "task":
            danger = (danger + jnp.minimum(error, 1)) / 2
        start = self._task.situation(row, state.step, row.qpos).position
        distance = jnp.linalg.norm((now.position - start)[:2])
        total = (state.step - state.fell).astype(jnp.float32)
        info = distance if self.success.key == "distance_m" else -error
        return Gauge(state.step, total, info, danger, state.diverged)
