"""The values at which each axis is tried, and the bracket on each within which the failure rate passes 5%."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import mujoco
import numpy as np

from gkjax.contract import Contract
from gkjax.contract.terms import SCAN
from gkjax.core import stats
from gkjax.core.errors import InvalidInput, suggest
from gkjax.core.result import STORED_INLINE
from gkjax.envs.legged.axes import AXES, acting_on
from gkjax.envs.legged.env import LeggedEnv
from gkjax.envs.legged.judge import judge_trial
from gkjax.envs.legged.variation import START, Variation
from gkjax.envs.trial import Outcome, Trial, trial_seed
from gkjax.rollout.search import Bracket, Search, narrow, together
from gkjax.sim.actuators import scene_limits
from gkjax.sim.course import STEEPEST_DEG
from gkjax.sim.robot import Robot

RUNGS = 20
RATE = 0.05
CLEAN_RUN = 59  # the fewest trials that, with no failure, put the 95% upper bound under RATE
_FIRST_RUNG = 1 / 32  # of the way to the extreme
_SCOUTS = 4
_TIME_TO_CROSS = 2.5  # times what the commanded speed would take
_SLOWEST_CROSSING_MPS = 0.1
_STAGES = (12, 28, CLEAN_RUN)  # a rung is given up at its first failure, so seeds are spent in stages


@dataclass(frozen=True)
class Ladder:
    """The values of one axis to try, in one direction from the scene's own."""

    axis: str
    nominal: float
    values: tuple[float, ...]  # ever further from nominal

    @property
    def direction(self) -> str:
        """Whether the values go `up` or `down`."""
        return "up" if self.values[-1] > self.nominal else "down"


def foot_contact(robot: Robot) -> tuple[float, float]:
    """Return the friction and the time constant that act between a foot and the floor, as MuJoCo mixes them."""
    model = robot.scene.model
    data = mujoco.MjData(model)
    data.qpos = robot.standing(sink=0.002)
    mujoco.mj_fwdPosition(model, data)
    contact = next(own for own in data.contact if set(own.geom) & set(robot.soles) and set(own.geom) & set(robot.floor))
    first = float(contact.solref[0])
    return float(contact.friction[0]), first if first > 0 else (-first or 1.0) ** -0.5  # negative is a stiffness


def _spans(robot: Robot, contract: Contract) -> dict[str, tuple[float, ...]]:
    """Return each axis's nominal value, and then its extremes. One that sets every joint starts from their largest."""
    model = robot.scene.model
    dofs = robot.dof_index
    height = robot.standing_height
    friction, softness = foot_contact(robot)
    damping = float(model.dof_damping[dofs].max())
    dry = float(model.dof_frictionloss[dofs].max())
    torque = min(float(np.median(scene_limits(robot)[0][:, 1])), float(np.median(contract.kp)))
    armature = {"armature_scale": (1, 0, 24)} if model.dof_armature[dofs].any() else {"armature": (0, 0.4)}
    scan = {
        "scan_noise_m": (0, height),
        "scan_offset_m": (0, -height, height),
        "scan_latency_ms": (0, 200),
        "scan_blind": (0, 1),
    }
    return {
        "friction": (friction, friction / 50),
        "contact_softness": (softness, min(softness * 15, 1)),
        "payload_kg": (0, 2 * robot.mass),
        "mass_scale": (1, 0.1, 3),
        **dict.fromkeys(("com_x_m", "com_y_m"), (0, -height, height)),
        "com_z_m": (0, min(1.5 * height, 2)),
        **armature,
        "joint_damping": (damping, damping + float(np.median(contract.kp))),
        "joint_friction": (dry, dry + torque),
        "kp_scale": (1, 0.1, 6),
        "kd_scale": (1, 0.02, 20),
        "motor_strength": (robot.scene.axes.get("motor_strength", 1), 0.1),
        "action_latency_ms": (robot.scene.axes.get("action_latency_ms", 0), 200),
        "sensor_latency_ms": (0, 200),
        "drop_rate": (0, 0.95),
        "sensor_noise": (0, 20),
        "gyro_bias": (0, 6),
        "imu_tilt_deg": (0, 45),
        "encoder_offset": (0, 0.6),
        "slope_deg": (0, -35, 35),
        "push_n": (0, 40 * robot.mass),
        **(scan if any(term.kind == SCAN for term in contract.terms.values()) else {}),
    }


def terrain_levels(hardest: float) -> tuple[float, ...]:
    """Return the levels of one kind of ground. They are evenly spaced, but for the easiest few."""
    shares = np.concatenate([[1 / 64, 1 / 32], np.linspace(1 / RUNGS, 1, RUNGS)])
    digits = 3 if abs(hardest) < 10 else 1
    return tuple(dict.fromkeys((np.trunc(shares * hardest * 10**digits + 1e-9) / 10**digits).tolist()))


def _terrain_ladders(robot: Robot) -> list[Ladder]:
    heights = [axis for axis in acting_on("ground", AXES) if AXES[axis].unit == "m"]
    extremes = [*((axis, robot.standing_height) for axis in heights), ("ramp_deg", -STEEPEST_DEG)]
    return [Ladder(axis, 0.0, terrain_levels(extreme)) for axis, extreme in [*extremes, ("ramp_deg", STEEPEST_DEG)]]


def _ladder(axis: str, nominal: float, extreme: float, timestep: float) -> Ladder:
    """Rungs grow geometrically away from nominal, so a bracket is about a fifth of its distance from there."""
    share = np.geomspace(_FIRST_RUNG, 1, RUNGS)
    values = nominal * (extreme / nominal) ** share if 0 < extreme < nominal else nominal + (extreme - nominal) * share
    if axis.endswith("latency_ms"):
        values = np.round(values / (timestep * 1e3)) * timestep * 1e3
    rounded = np.clip([float(f"{value:.3g}") for value in values], *AXES[axis].allowed).tolist()
    return Ladder(axis, nominal, tuple(value for value in dict.fromkeys(rounded) if value != nominal))


def ladders(robot: Robot, contract: Contract, timestep: float, chosen: Sequence[str] | None) -> list[Ladder]:
    """Return the ladders of the chosen axes, with extremes that are scaled to the robot.

    With None, they are all the axes but generated terrain.
    """
    spans = _spans(robot, contract)
    known = [*spans, *acting_on("ground", AXES)]
    for name in chosen or ():
        if name not in known:
            raise InvalidInput(f"axes: margins has no axis {name} for this policy; {suggest(name, known)}")
    every = [ladder for ladder in _terrain_ladders(robot) if ladder.axis in (chosen or ())]
    for axis, (nominal, *extremes) in spans.items():
        if chosen is None or axis in chosen:
            every += [_ladder(axis, float(nominal), extreme, timestep) for extreme in extremes]
    return [ladder for ladder in every if ladder.values]


@dataclass(frozen=True)
class FailureCount:
    """How many trials failed, with one-sided 95% bounds. A diverged trial counts against both bounds."""

    trials: int
    failures: int
    falls: int
    diverged: int
    lower_bound: float
    upper_bound: float


@dataclass(frozen=True)
class Rung:
    """One value of an axis, and how often the robot failed there."""

    value: float
    counts: FailureCount = field(metadata=STORED_INLINE)


@dataclass(frozen=True)
class Margin:
    """The bracket on one ladder within which the failure rate passes 5%."""

    axis: str
    unit: str
    direction: str
    nominal: float
    searched_to: float
    inner: Rung  # the furthest that is shown to be safe
    outer: Rung | None  # the nearest that is shown to fail


@dataclass(frozen=True)
class Criterion:
    """The trials of a search, each of which fails if the judge says so."""

    template: Trial
    seed: int
    stand_threshold: float | None = None
    variation: Variation = START
    env: LeggedEnv | None = None  # with it, a trial on generated terrain lasts until the robot is across

    def drawn(self, trial: Trial) -> Trial:
        """Return the trial with what its seed draws."""
        trial = self.variation.drawn(trial)
        generated = acting_on("ground", trial.params)
        if not (generated and self.env):
            return trial
        speed = trial.schedule[0][1] * math.cos(math.radians(trial.params.get("approach_deg", 0)))
        if speed < _SLOWEST_CROSSING_MPS:
            raise InvalidInput(f"axis {generated[0]}: the robot must walk across it; command 0.1 m/s or more forward")
        way = self.env.track.finish - self.env.robot.start_position[0]
        return trial.but(seconds=round(float(_TIME_TO_CROSS * way / speed), 1), ends_across=True)

    def trials(self, params: dict[str, float], count: int) -> list[Trial]:
        """Return the first `count` seeds under these disturbances."""
        trials = [self.template.but(seed=trial_seed(self.seed, index), params=params) for index in range(count)]
        return [self.drawn(trial) for trial in trials]

    def fails(self, outcome: Outcome) -> bool:
        """Say whether the trial failed."""
        if not outcome.upright or (
            outcome.trial.params.get("push_n") and not outcome.trial.ends_across
        ):  # a push leaves too little to judge
            return outcome.fell
        return bool(judge_trial(outcome, self.stand_threshold).failures)

    def is_clean(self, outcomes: Sequence[Outcome]) -> bool:
        """Say whether no trial failed or diverged."""
        return all(outcome.upright and not self.fails(outcome) for outcome in outcomes)

    def count(self, outcomes: Sequence[Outcome]) -> FailureCount:
        """Count the failures among these outcomes."""
        failures = sum(map(self.fails, outcomes))
        diverged = sum(outcome.diverged for outcome in outcomes)
        return FailureCount(
            trials=len(outcomes),
            failures=failures,
            falls=sum(outcome.fell for outcome in outcomes),
            diverged=diverged,
            lower_bound=stats.lower_bound(failures, len(outcomes)),
            upper_bound=stats.upper_bound(failures + diverged, len(outcomes)),
        )


def _scout(criterion: Criterion, ladder: Ladder) -> Search[int]:
    """Find the first rung at which a few seeds are not all clean."""

    def clean_at(rungs: Sequence[int]) -> Search[Sequence[bool]]:
        (rung,) = rungs
        outcomes = yield criterion.trials({ladder.axis: ladder.values[rung]}, _SCOUTS)
        return [criterion.is_clean(outcomes)]

    def middle(rungs: Bracket[int]) -> list[int]:
        return [(rungs.low + rungs.high + 1) // 2] if rungs.high - rungs.low > 1 else []

    found = yield from narrow(Bracket(-1, len(ladder.values)), clean_at, middle)
    return found.high


def _inner(criterion: Criterion, ladder: Ladder, below: int) -> Search[Rung | None]:
    """Find the furthest rung under `below` with no failure in a full run."""
    for value in reversed(ladder.values[:below]):
        for count in _STAGES:
            outcomes = yield criterion.trials({ladder.axis: value}, count)
            if not criterion.is_clean(outcomes):
                break
        else:
            return Rung(value, criterion.count(outcomes))
    return None


def _outer(criterion: Criterion, ladder: Ladder, first: int) -> Search[Rung | None]:
    """Find the nearest rung from `first` on whose failure rate is shown to be over RATE."""
    for value in ladder.values[first:]:
        for count in (_SCOUTS, _STAGES[0]):
            outcomes = yield criterion.trials({ladder.axis: value}, count)
            counts = criterion.count(outcomes)
            if counts.lower_bound > RATE:
                return Rung(value, counts)
    return None


def find_margin(criterion: Criterion, ladder: Ladder, nominal: FailureCount) -> Search[Margin]:
    """Bracket one ladder. `nominal` counts the undisturbed trials, which are the inner end if no rung is clean."""
    first = yield from _scout(criterion, ladder)
    inner, outer = yield from together([_inner(criterion, ladder, first), _outer(criterion, ladder, first)])
    return Margin(
        axis=ladder.axis,
        unit=AXES[ladder.axis].unit,
        direction=ladder.direction,
        nominal=ladder.nominal,
        searched_to=ladder.values[-1],
        inner=inner or Rung(ladder.nominal, nominal),
        outer=outer,
    )
