"""`fit`: which model moves like this log?

    stretches     the log, cut into short stretches with their first states
    parameters    what is estimated
    shooting      replaying the stretches on many candidates at once
    estimate      the search, least squares and the intervals
    twin          the answer as MJCF
    closed_loop   the policy on the twin

`mujoco.sysid` is not used: it rolls each candidate out in C MuJoCo from a whole recorded state, with no guidance, and
so cannot replay a robot that balances or a log without odometry.
"""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from gkjax.contract import DEFAULT_DRIVE, Contract, Drive
from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.core.findings import fit as findings
from gkjax.core.findings import simulation
from gkjax.core.findings.logs import RATE_DISAGREES, ROBOT_FALLS, VELOCITIES_DISAGREE
from gkjax.core.progress import Progress
from gkjax.core.result import NOT_STORED, STORED_IF_SET, Finding, Study, Verdict
from gkjax.diagnosis.fit import estimate as estimating
from gkjax.diagnosis.fit.closed_loop import ClosedLoop, close_the_loop, logged_schedule
from gkjax.diagnosis.fit.estimate import ModelFit, Uncertainty
from gkjax.diagnosis.fit.parameters import DELAY, JOINT_FIELDS, PAYLOAD, STRENGTH, Unknowns
from gkjax.diagnosis.fit.shooting import GUIDANCE, Shooting
from gkjax.diagnosis.fit.stretches import JointLog, joint_log
from gkjax.diagnosis.fit.twin import TWIN, trial_params, twin_xml
from gkjax.diagnosis.logs.conduct import find_falls, shaking
from gkjax.envs.legged.judge import JITTER_RAD
from gkjax.envs.trial import ScheduleRow
from gkjax.rollout.evaluator import Evaluator
from gkjax.rollout.search import TrialLog
from gkjax.sim.engines import ENGINES, REFERENCE
from gkjax.sim.robot import Robot
from gkjax.trace import ChannelName, Trace

Support = Literal["auto", "hung", "ground"]
_MOST_STRETCHES = 40
_FEWEST_STRETCHES = 3
_BY_JOINT_GAIN = 0.93  # corrections by joint must bring the misfit down to this share
_SAME_REPLAY = 0.25  # the share by which an approximate engine's error may differ from the reference's
_ALIKE = 0.9  # a correlation
_POOR = 0.5  # of the joints' own motion
_PLOTTED_STRETCHES = 4


@dataclass(frozen=True)
class FittedValue:
    """One estimate. `nominal` is the scene's own value, and `identified` says that the interval is usefully narrow."""

    name: str
    value: float
    ci95: tuple[float, float]
    identified: bool
    nominal: float


@dataclass(frozen=True)
class ReplayError:
    """The rms joint error in rad on the rows that were not fitted, on C MuJoCo."""

    before: float
    after: float


class JointReplay(NamedTuple):
    """The joint that gains most, over some stretches that were not fitted: logged, on the scene and on the twin."""

    joint: str
    seconds: np.ndarray
    logged: np.ndarray
    before: np.ndarray
    after: np.ndarray


@dataclass(frozen=True)
class FitSummary:
    """What `fit` found.

    Attributes:
        parameters: The estimates for the whole robot, and then any by joint. A field of the joints is their mean.
        error: How well the scene and the twin replay the rows that were not fitted.
        support: Whether the robot was taken to be `hung` or on the `ground`.
        fitted_rows: The half-open range of rows that was fitted.
        judged_rows: The range that `error` is from.
        replays: How many stretches were simulated.
        falls_s: The time of each fall in the log.
        shakes: Whether the logged targets jitter.
        closed_loop: What the policy does on the twin, if one was given.
    """

    parameters: list[FittedValue]
    error: ReplayError
    support: str
    fitted_rows: tuple[int, int]
    judged_rows: tuple[int, int]
    replays: int
    falls_s: list[float]
    shakes: bool
    comparison: JointReplay = field(metadata=NOT_STORED)
    params: dict[str, dict[str, float]] = field(metadata=NOT_STORED)
    closed_loop: ClosedLoop | None = field(default=None, metadata=STORED_IF_SET)


@dataclass(frozen=True)
class FitSettings:
    """The keys of `fit` that say how to fit. `rows` is the half-open range to fit, or None for the first half."""

    support: Support
    rows: tuple[int, int] | None
    drive: Drive | None
    engine: str
    threads: int
    seed: int
    progress: Progress


def _split(trace: Trace, log: JointLog, asked: tuple[int, int] | None) -> list[tuple[tuple[int, int], np.ndarray]]:
    """Return the range and the stretches that are fitted, and then those that are judged."""
    count = len(log.usable)
    every = log.stretches(0, count, count)
    fitted = asked or (0, int(every[len(every) // 2]) if len(every) else count // 2)
    if fitted[1] > count:
        raise InvalidInput(f"rows: {trace.path} has {count} rows; give a range within them")
    judged = max((fitted[1], count), (0, fitted[0]), key=lambda rows: rows[1] - rows[0])
    parts = [
        (rows, log.stretches(*rows, most)) for rows, most in ((fitted, _MOST_STRETCHES), (judged, 5 * _MOST_STRETCHES))
    ]
    if len(parts[0][1]) < _FEWEST_STRETCHES or not len(parts[1][1]):
        fix = "give rows= that leave some over" if asked else "record 10 s or more, with the robot hung if it falls"
        raise InvalidInput(
            f"{trace.path}: rows: {len(parts[0][1])} whole seconds to fit and {len(parts[1][1])} to judge, "
            f"with the robot upright, and fit needs {_FEWEST_STRETCHES} and 1; {fix}"
        )
    return parts


def _estimate(
    shooting: Shooting, unknowns: Unknowns, starts: np.ndarray, is_hung: bool, settings: FitSettings
) -> tuple[ModelFit, Uncertainty]:
    """Fit the whole robot, and then by joint if that is clearly better."""
    guidance = 0.0 if is_hung else GUIDANCE
    replay = partial(shooting.errors, is_hung=is_hung, guidance=guidance)
    settings.progress.start("Fitting", 3)
    start = estimating.search(replay, unknowns, starts, settings.seed)
    settings.progress.advance(1)
    best = estimating.refine(replay, unknowns, start, starts)
    settings.progress.advance(1)
    by_joint = unknowns.by_joint()
    uncorrected = np.pad(best.values, (0, len(by_joint.entries) - len(best.values)))
    corrected = estimating.one_step(estimating.linearised(replay, by_joint, uncorrected, starts))
    if estimating.misfit(replay(by_joint, corrected[None], starts)[0]) < _BY_JOINT_GAIN * best.misfit:
        best = estimating.refine(replay, by_joint, corrected, starts)
    otherwise = partial(shooting.errors, is_hung=is_hung, guidance=GUIDANCE / 2)
    uncertainty = Uncertainty.of(best, estimating.linearised(otherwise, best.unknowns, best.values, starts))
    settings.progress.advance(1)
    return best, uncertainty


def _fitted_values(best: ModelFit, uncertainty: Uncertainty, gains: np.ndarray, timestep: float) -> list[FittedValue]:
    """Return the estimates with their intervals. No interval is narrower than the integrator's own effect on it."""
    unknowns = best.unknowns
    robot = unknowns.robot
    floors = {DELAY: timestep * 1e3 / 2, STRENGTH: 0.01, PAYLOAD: 0.01 * robot.mass}
    kp, kd = np.median(gains, axis=1).tolist()
    floors |= {"armature": kd * timestep, "joint_damping": kp * timestep / 2}

    def fitted(name: str, value: float, nominal: float, weights: np.ndarray, place: int) -> FittedValue:
        entry = unknowns.entries[place]
        half = uncertainty.half_width(weights) + floors.get(entry.name, 0.1 * entry.size)
        low = max(value - half, 0.0 if entry.joints else entry.bounds[0])
        return FittedValue(name, value, (low, value + half), half < max(entry.size, 0.2 * value), nominal)

    found = []
    for place, entry in enumerate(unknowns.entries):
        if entry.name not in JOINT_FIELDS:
            found.append(
                fitted(entry.name, float(best.values[place]), entry.nominal, np.eye(len(best.values))[place], place)
            )
            continue
        values = unknowns.of_joints(best.values, entry.name)
        weights = unknowns.joint_map(entry.name)
        nominal = getattr(robot.scene.model, JOINT_FIELDS[entry.name])[robot.dof_index]
        if not entry.joints:
            found.append(fitted(entry.name, float(values.mean()), entry.nominal, weights.mean(axis=0), place))
        for joint in entry.joints:
            name = f"{JOINT_FIELDS[entry.name]}.{robot.joint_names[joint]}"
            found.append(fitted(name, float(values[joint]), float(nominal[joint]), weights[joint], place))
    return found


def _doubts(best: ModelFit, uncertainty: Uncertainty, values: Sequence[FittedValue]) -> list[Finding]:
    whole = [entry for entry in best.unknowns.entries if not entry.joints]
    by_name = {value.name: value for value in values}
    found = [
        findings.AT_A_BOUND(axis=entry.name, value=value)
        for entry, value in zip(whole, best.values)
        if entry.name in (DELAY, STRENGTH)
        and any(abs(value - bound) < 0.5 * entry.size for bound in entry.bounds if bound)
    ]
    undetermined = [entry.name for entry in whole if not by_name[entry.name].identified]
    pairs = [
        (whole[first].name, whole[second].name)
        for first, second in itertools.combinations(range(len(whole)), 2)
        if abs(uncertainty.correlation[first, second]) > _ALIKE
    ]
    if undetermined:
        found += [findings.UNDETERMINED_AXES(axes=undetermined), findings.RECORD_FOR_FIT(axes=undetermined)]
    return [*found, findings.CONFOUNDED(pairs=pairs)] if pairs else found


def _comparison(robot: Robot, log: JointLog, starts: np.ndarray, errors: np.ndarray) -> JointReplay:
    squared = (errors**2).mean(axis=(1, 2))
    joint = int(np.where(robot.wheels, -np.inf, squared[0] - squared[1]).argmax())
    shown = slice(len(starts) // 2, len(starts) // 2 + _PLOTTED_STRETCHES)
    rows = (starts[shown, None] + np.arange(log.settling_steps + 1, log.steps + 1) * log.rows_in_a_step).ravel()
    logged = log.position[rows, joint]
    before, after = logged + errors[:, shown, :, joint].reshape(2, -1)
    return JointReplay(robot.joint_names[joint], rows * log.period, logged, before, after)


def _rms(errors: np.ndarray) -> float:
    return float(np.sqrt((errors**2).mean()))


def fit_log(
    trace: Trace, robot: Robot, contract: Contract | None, of_log: Sequence[Finding], settings: FitSettings
) -> Study[FitSummary]:
    """Fit a model to a log that `logs.examine` has returned with the findings `of_log`."""
    found = list(of_log)
    log = joint_log(trace, robot, contract, found)
    (fitted_rows, starts), (judged_rows, judged) = _split(trace, log, settings.rows)
    drive = settings.drive or (contract and contract.drive) or DEFAULT_DRIVE
    exact = Shooting(robot, log, drive, REFERENCE, settings.threads)
    is_hung = settings.support == "hung"
    if settings.support == "auto":
        plain = Unknowns.of(robot, log.gains, is_hung=True)
        nominal = plain.array("nominal")[None]
        misfits = [estimating.misfit(exact.errors(plain, nominal, starts, hung, GUIDANCE)) for hung in (True, False)]
        is_hung = bool(misfits[0] < misfits[1])
        found.append(findings.SUPPORT_FOUND(chosen="hung" if is_hung else "on the ground"))
    if not is_hung and log.quat is None:
        found.append(findings.NO_IMU())
    unknowns = Unknowns.of(robot, log.gains, is_hung)
    guidance = 0.0 if is_hung else GUIDANCE

    shooting = exact
    try:
        if settings.engine != REFERENCE.name:
            shooting = Shooting(robot, log, drive, ENGINES["simd"], settings.threads)
    except Unsupported as refusal:
        if settings.engine != "auto":
            raise
        found.append(simulation.ENGINE_FALLBACK(reason=str(refusal).removeprefix("engine: ").rpartition(";")[0]))
    best, uncertainty = _estimate(shooting, unknowns, starts, is_hung, settings)
    natively = exact.errors(best.unknowns, best.values[None], starts, is_hung, guidance)[0]
    if _rms(natively - best.errors) > _SAME_REPLAY * _rms(natively):
        found.append(simulation.ENGINE_FALLBACK(reason="the SIMD engine does not replay this log as C MuJoCo does"))
        shooting = exact
        best, uncertainty = _estimate(shooting, unknowns, starts, is_hung, settings)

    errors = exact.errors(
        best.unknowns, np.array([best.unknowns.array("nominal"), best.values]), judged, is_hung, guidance
    )
    error = ReplayError(*map(_rms, errors))
    values = _fitted_values(best, uncertainty, log.gains, shooting.timestep)
    found += _doubts(best, uncertainty, values)
    if any(finding.code in (VELOCITIES_DISAGREE.code, RATE_DISAGREES.code) for finding in of_log):
        found.append(findings.RATE_IN_DOUBT())
    motion = _rms((log.position - np.median(log.position, axis=0))[log.usable][:, ~robot.wheels])
    if error.after > _POOR * motion:
        found.append(findings.REPLAY_POOR(error=error.after, motion=motion))
    elif error.after > 1.05 * error.before:
        found.append(findings.NO_BETTER(before=error.before, after=error.after))
    is_doubtful = any(finding.code == findings.REPLAY_POOR.code for finding in found)
    if is_doubtful:
        values = [dataclasses.replace(value, identified=False) for value in values]
    is_judged = not is_hung and not (contract and contract.motion)
    falls_s = (find_falls(trace, log.period) * log.period).round(3).tolist() if is_judged else []
    jitter = shaking(trace, log.rows_in_a_step) if is_judged else 0.0
    found[:0] = [ROBOT_FALLS(times=falls_s)] if falls_s else []
    found[:0] = [findings.ROBOT_SHAKES(size=jitter, line=JITTER_RAD[0])] if jitter > JITTER_RAD[0] else []
    summary = FitSummary(
        parameters=values,
        error=error,
        support="hung" if is_hung else "ground",
        fitted_rows=fitted_rows,
        judged_rows=judged_rows,
        replays=sum(own.replays for own in {exact, shooting}),
        falls_s=falls_s,
        shakes=jitter > JITTER_RAD[0],
        comparison=_comparison(robot, log, judged, errors),
        params=trial_params(best.unknowns, best.values),
    )
    verdict = Verdict.PASS
    if is_doubtful or not any(value.identified for value in values):
        verdict = Verdict.UNDETERMINED
    elif falls_s or summary.shakes:
        verdict = Verdict.TASK_FAILURE_OBSERVED
    files = {TWIN: twin_xml(best.unknowns, best.values).encode()}
    manifest = {"engine": shooting.engine.name, "threads": settings.threads}
    return Study("fit", verdict, summary, findings=[*found, *robot.scene.changes], manifest=manifest, files=files)


def with_the_policy(study: Study[FitSummary], evaluator: Evaluator, trace: Trace, seed: int) -> Study[FitSummary]:
    """Add to a fit what the policy does on its twin."""
    summary = study.summary
    schedule: tuple[ScheduleRow, ...] = ()
    if trace.has(ChannelName.COMMAND) and summary.support == "ground":
        period = evaluator.env.contract.policy_dt
        end = round(summary.falls_s[0] / period) if summary.falls_s else len(trace.times)
        schedule = logged_schedule(trace.at_steps(ChannelName.COMMAND), period, min(end, len(trace.times)))
    fitted = {value.name: value.value for value in summary.parameters}
    log = TrialLog(evaluator)
    loop = close_the_loop(log, summary.params, fitted, schedule, seed)
    found = [
        findings.PAST_THE_MARGIN(axis=own.axis, fitted=own.fitted, takes=own.takes)
        for own in loop.margins
        if own.is_beyond
    ]
    verdict = study.verdict
    if loop.twin.failures:
        found.insert(
            0, findings.FAILS_ON_THE_TWIN(twin=loop.twin.failures, scene=loop.scene.failures, seeds=loop.seeds)
        )
        verdict = Verdict.TASK_FAILURE_OBSERVED if verdict == Verdict.PASS else verdict
    elif summary.falls_s or summary.shakes:
        found.insert(0, findings.FAILURE_NOT_REPRODUCED(seeds=loop.seeds))
    identified = {value.name for value in summary.parameters if value.identified}
    causes = [
        findings.failure_cause(axis, fitted[axis], loop.twin.failures, loop.without[axis].failures, loop.seeds)
        for axis in loop.causes
        if axis in identified
    ]
    summary = dataclasses.replace(summary, closed_loop=loop)
    return dataclasses.replace(
        study, verdict=verdict, summary=summary, findings=[*found, *study.findings], causes=causes, trials=log.rows()
    )
