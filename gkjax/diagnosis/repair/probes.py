"""The commands that a contract is tried on, and how like a healthy policy the robot walks under each.

The judge says what went wrong on a probe. Healthy policies have some of its failures too, such as a weak sidestep, so
those are let pass here: they are no reason to edit a config. A motion tracker is tried on stretches of its clip.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gkjax.contract import Contract
from gkjax.envs.legged.judge import AXES, FAILURES, JITTER_RAD, TRACKED, judge_axes, judge_trial
from gkjax.envs.legged.tracking import Errors, Following
from gkjax.envs.trial import Outcome, Trial, steady, stream, trial_seed

FALL = 12.0  # the loss of a fall at the very end; an earlier one loses more
_ASTRAY = 2.5  # the further loss of a probe on which the robot stays upright and does not walk
_IGNORED = 1.5  # and of a turn or a sidestep to which it does not respond
_SHORT_S = 4.0
_FRESH_S = 6.0
_AHEAD_S = 10.0
_SETTLE_S = 1.5
_FRESH_PROBES = 16
_SEEDS_IN_A_BATCH = 1000
_UNSTATED = ((0.0, 0.8), (-0.25, 0.25), (-0.4, 0.4))  # commands that nearly any walking policy was trained on
_USEFUL = ((-0.4, 1.0), (-0.3, 0.3), (-0.5, 0.5))  # no probe goes beyond these
_STILL = 0.02  # rad/s of mean joint speed
_RARE = 0.13  # the share of probes that a working contract may fail: one of the short set


class _Share(NamedTuple):
    """The share of a command that healthy policies achieve: usually, and give or take."""

    usual: float
    deviation: float


_FORWARD = _Share(0.92, 0.13)
_BY_AXIS = (_Share(0.82, 0.22), _Share(0.82, 0.25), _Share(0.78, 0.3))
_SHARES_SEEN = (-0.2, 1.9)  # of a turn, a sidestep or a walk backwards, in healthy policies
_USUAL_DRIFT = (0.05, 0.05, 0.08)  # on an axis that is not commanded, in m/s, m/s and rad/s
_DRIFT_SEEN = 0.25  # m/s under a command to stand

# A healthy tracker's mean errors are under the first, give or take the second.
_USUAL_ERRORS = (Errors(0.07, 0.04, 0.09, 0.08), Errors(0.05, 0.035, 0.08, 0.12))
_STRETCHES = 8
_STANDING_EVERY = 4  # one probe in so many starts standing, as deployment does
_WHOLE_CLIPS = 4
_PAST_THE_FAILURE_S = 3.0
_NO_COMMAND = (0.0, 0.0, 0.0)


class Probe(NamedTuple):
    """One constant command, with the seed of its start.

    A `straight` one starts along the scene's x, and only its second half is judged, so that a robot which has got stuck
    shows. One that is `on_clip` starts a motion tracker at a frame that its seed draws.
    """

    command: tuple[float, float, float]
    seed: int
    seconds: float = _SHORT_S
    straight: bool = False
    on_clip: bool = False

    def trial(self, changes: Mapping[str, Any], params: Mapping[str, float]) -> Trial:
        """Return the probe as a trial, with these changes to the contract and to the model."""
        return Trial(
            seed=self.seed,
            noiseless=self.straight,
            seconds=self.seconds,
            schedule=steady(self.command),
            settle=0.5 if self.straight else _SETTLE_S / self.seconds,
            changes=dict(changes),
            params=dict(params),
            frame="random" if self.on_clip else None,
        )


class Symptom(NamedTuple):
    """One of the judge's failures. On an axis, it comes with the command and with what was achieved."""

    kind: str
    axis: str | None = None
    command: float | None = None
    achieved: float | None = None


class ProbeScore(NamedTuple):
    """How the robot did on one probe."""

    loss: float  # nats: how unlike a healthy policy this was
    symptoms: tuple[Symptom, ...] = ()  # those that no healthy policy shows
    ignored: Symptom | None = None  # a turn or a sidestep with no response, which a healthy policy may have on one side
    stood_still: bool = False  # although it was told to move
    upright: bool = True

    @property
    def walks(self) -> bool:
        """Whether the robot stayed upright, and within what healthy policies do."""
        return self.upright and not self.symptoms


CANNOT_RUN = ProbeScore(3 * FALL, upright=False)  # the score of a contract that this robot cannot run under


def _command_ranges(contract: Contract) -> np.ndarray:
    """Return the lowest and the highest command to use on each axis, inside all that the contract allows."""
    stated = [np.array(ranges.rows) for ranges in (contract.commands.limits, contract.commands.trained) if ranges]
    spans = np.array([_USEFUL, *stated] if stated else [_USEFUL, _UNSTATED])
    lowest = np.minimum(spans[..., 0].max(axis=0), 0)
    highest = np.maximum(spans[..., 1].min(axis=0), 0)
    return np.array([lowest, highest]).T


def _rounded(*values: float) -> tuple[float, float, float]:
    vx, vy, wz = (round(float(value), 2) + 0.0 for value in values)
    return vx, vy, wz


def _whole_envelope(contract: Contract, walk: float) -> list[tuple[float, float, float]]:
    """Turns and sidesteps are made while walking, which takes them out of any dead zone."""
    (back, top), side, turn = _command_ranges(contract)
    walk = min(walk, top)
    commands = [(walk, 0, 0), (top, 0, 0), (walk, 0, turn[1]), (walk, side[1], 0), (back, 0, 0)]
    commands += [(walk, 0, turn[0]), (walk, side[0], 0), (0, 0, 0)]
    return list(dict.fromkeys(_rounded(*command) for command in commands))


def _stretch(seed: int, index: int, seconds: float) -> Probe:
    return Probe(_NO_COMMAND, seed, seconds, on_clip=index % _STANDING_EVERY > 0)


def whole_clip_probes(seed: int, seconds: float) -> list[Probe]:
    """Return probes that play a tracker's whole clip, which lasts `seconds`, from a standing start."""
    return [
        Probe(_NO_COMMAND, trial_seed(seed, _SEEDS_IN_A_BATCH // 2 + index), seconds) for index in range(_WHOLE_CLIPS)
    ]


def up_to_failure(probe: Probe, outcome: Outcome) -> Probe:
    """Return a probe that ends soon after the fall that it had, or else as it is."""
    return probe._replace(seconds=min(probe.seconds, math.ceil(outcome.seconds + _PAST_THE_FAILURE_S)))


def short_probes(contract: Contract, seed: int, second: bool = False) -> list[Probe]:
    """Return a walk, the fastest walk, turns and sidesteps to each side, backwards and standing.

    The `second` set has other seeds, and walks a little faster.
    """
    if contract.motion:
        return [_stretch(trial_seed(seed, 10 * second + index), index, _SHORT_S) for index in range(_STRETCHES)]
    commands = _whole_envelope(contract, 0.6 if second else 0.5)
    return [Probe(command, trial_seed(seed, 10 * second + index)) for index, command in enumerate(commands)]


def ahead_probe(contract: Contract) -> Probe:
    """Return a long walk in the direction that the scene starts the robot in, which is where its obstacles are."""
    return Probe(_NO_COMMAND if contract.motion else _whole_envelope(contract, 0.5)[0], 0, _AHEAD_S, straight=True)


def fresh_probes(contract: Contract, seed: int, batch: int, near: Sequence[Probe] = ()) -> list[Probe]:
    """Return longer probes over the whole envelope that no other `batch` has. Half lie close to any of `near`."""
    (_, top), _, _ = _command_ranges(contract)
    probes = []
    for index in range(_FRESH_PROBES):
        own_seed = trial_seed(seed, _SEEDS_IN_A_BATCH * (1 + batch) + index)
        if contract.motion:
            like = near[index % len(near)] if near and index >= _FRESH_PROBES // 2 else _stretch(0, index, _FRESH_S)
            probes.append(like._replace(seed=own_seed))
            continue
        rng = stream(own_seed, "repair")
        if not near or index < _FRESH_PROBES // 2:
            commands = _whole_envelope(contract, rng.uniform(min(0.45, top), min(0.8, top)))
            command = np.array(commands[index % len(commands)]) * (1, *rng.uniform(0.8, 1, 2))
        else:
            command = np.array(near[index % len(near)].command) * rng.uniform(0.92, 1)
        probes.append(Probe(_rounded(*command), own_seed, _FRESH_S))
    return probes


def _surprise(deviations: float) -> float:
    """Follow Student's t, so that one bad axis does not outweigh a fall. Axes err together, so each counts less."""
    return float(1.6 * np.log1p(deviations**2 / 4))


def _tracking_loss(command: Sequence[float], velocity: np.ndarray) -> float:
    loss = 0.0
    for axis, (wanted, achieved) in enumerate(zip(command, velocity)):
        if wanted:
            share = _FORWARD if axis == 0 and wanted > 0 else _BY_AXIS[axis]
            loss += _surprise((achieved / wanted - share.usual) / share.deviation)
        else:
            loss += _surprise(achieved / _USUAL_DRIFT[axis])
    return loss


def _healthy_policies_have(kind: str, axis: int, wanted: float, achieved: float) -> bool:
    if kind == "drift":
        return abs(achieved) < _DRIFT_SEEN
    is_forward = axis == 0 and wanted > 0
    return bool(wanted) and not is_forward and _SHARES_SEEN[0] < achieved / wanted < _SHARES_SEEN[1]


def _tracking_score(following: Following, failures: Sequence[str], jitter: tuple[Symptom, ...]) -> ProbeScore:
    errors = following.mean if following.sees_heading else following.mean._replace(heading=0.0)
    loss = sum(_surprise(max(error - usual, 0) / give) for error, usual, give in zip(errors, *_USUAL_ERRORS)) / 2
    symptoms = (*(Symptom(kind) for kind in failures if kind != "jitter"), *jitter)
    return ProbeScore(min(loss + _ASTRAY * bool(symptoms), FALL - 1), symptoms)


def score_of(outcome: Outcome, contract: Contract) -> ProbeScore:
    """Score the outcome of a probe. `contract` says at which commands the policy was taught to stand."""
    trial = outcome.trial
    segment = outcome.segments[0]
    threshold = contract.commands.stand_threshold
    jitter = (Symptom("jitter", achieved=segment.jitter),) if segment.jitter > JITTER_RAD[1] else ()
    if not outcome.upright:
        loss = FALL + 2 * math.log(trial.seconds / max(outcome.seconds, 0.1))
        return ProbeScore(loss, tuple(map(Symptom, judge_trial(outcome, threshold).failures)), upright=False)

    following = Following.within(outcome.observed)
    if following:
        return _tracking_score(following, judge_trial(outcome, None).failures, jitter)

    command = trial.schedule[0][1:]
    symptoms = list(jitter)
    ignored = None
    for axis, kind in enumerate(judge_axes(command, segment.velocity, threshold)):
        wanted = command[axis]
        achieved = float(segment.velocity[axis])
        if kind and kind in FAILURES and not _healthy_policies_have(kind, axis, wanted, achieved):
            symptoms.append(Symptom(kind, AXES[axis], wanted, achieved))
        elif kind in FAILURES and axis > 0 and wanted and achieved / wanted < TRACKED:
            ignored = Symptom("dead zone", AXES[axis], wanted, achieved)
    loss = _tracking_loss(command, segment.velocity) + _ASTRAY * bool(symptoms) + _IGNORED * bool(ignored)
    stood_still = any(command) and segment.joint_speed < _STILL
    return ProbeScore(min(loss, FALL - 1), tuple(symptoms), ignored, stood_still)


def ignored_axes(scores: Mapping[Probe, ProbeScore]) -> list[Symptom]:
    """Return a symptom for each of vy and wz to which the robot responds on none of these probes."""
    found = []
    for axis in (1, 2):
        own = [score.ignored for probe, score in scores.items() if probe.command[axis]]
        if len(own) > 1 and all(symptom and symptom.axis == AXES[axis] for symptom in own):
            found += [symptom for symptom in own[:1] if symptom]
    return found


def failures(scores: Mapping[Probe, ProbeScore]) -> list[Probe]:
    """Return the probes on which the robot did not walk, and those that command an axis which it always ignores."""
    dead = {symptom.axis for symptom in ignored_axes(scores)}
    return [probe for probe, own in scores.items() if not own.walks or (own.ignored and own.ignored.axis in dead)]


def is_rare(failed: int, probes: int) -> bool:
    """Say whether a working contract may fail so many of so many probes."""
    return failed <= max(1, _RARE * probes)


def outside_dead_zone(scores: Mapping[Probe, ProbeScore], probes: Iterable[Probe]) -> list[Probe]:
    """Leave out the probes in a dead zone: the robot stands still at them, although it follows the fastest walk."""
    probes = list(probes)
    fastest = scores[max(probes, key=lambda probe: probe.command[0])]
    follows = fastest.walks and fastest.loss < 2
    return [probe for probe in probes if not (follows and scores[probe].stood_still)]
