"""From a task to its trials: each seed draws its own waypoints and pushes."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np

from gkjax.behavior.jobs.spec import PushSpec, TaskSpec
from gkjax.behavior.shards import WHOLE, Shard
from gkjax.errors import InvalidInput, suggest
from gkjax.names import bare
from gkjax.physics.robot import Robot
from gkjax.tasks.legged.trial import Push, ScheduleRow, Trial, horizontal, stream, trial_seed

_TO_RECOVER_S = 1.0  # a periodic push this near the end could not be judged


def draw_pushes(specs: Sequence[PushSpec], seconds: float, seed: int) -> tuple[Push, ...]:
    pushes = []
    for index, spec in enumerate(specs):
        rng = stream(seed, f"pushes {index}")
        last = seconds - _TO_RECOVER_S + 1e-9
        for at in np.arange(spec.every, last, spec.every).tolist() if spec.every else spec.at:
            angle, zero = rng.uniform(-np.pi, np.pi), (0.0, 0.0, 0.0)
            force = horizontal(rng.uniform(*spec.force_n), angle) if spec.force_n else spec.force or zero
            kick = horizontal(rng.uniform(*spec.kick_mps), angle) if spec.kick_mps else spec.kick or zero
            pushes.append(Push(at=at, force=force, kick=kick, duration=spec.duration, body=spec.body))
    return tuple(pushes)


def held_joints(robot: Robot, patterns: Sequence[str]) -> tuple[str, ...]:
    held: list[str] = []
    for pattern in patterns:
        matched = [name for name in robot.joint_names if fnmatchcase(bare(name), bare(pattern))]
        if not matched and pattern != "arms":
            raise InvalidInput(f"hold: no joint matches {pattern}; {suggest(pattern, ['arms', *robot.joint_names])}")
        held += matched or robot.arms
    return tuple(dict.fromkeys(held))


def _schedule(spec: TaskSpec, seed: int) -> tuple[ScheduleRow, ...]:
    if not spec.tour:
        return spec.schedule or ()
    rng, rows = stream(seed, "tour"), []
    for start in spec.starts:
        x, y, _ = horizontal(spec.tour.radius_m * np.sqrt(rng.uniform()), rng.uniform(-np.pi, np.pi))
        rows.append((start, x, y, round(rng.uniform(-np.pi, np.pi), 6)))
    return tuple(rows)


def task_trials(
    robot: Robot, spec: TaskSpec, params: dict[str, float], seed: int, seeds: int, shard: Shard = WHOLE
) -> list[Trial]:
    """As in `run`, trial 0 has the noiseless start."""
    held = held_joints(robot, spec.hold)
    return [
        Trial(
            seed=own,
            noiseless=index == 0,
            seconds=spec.length,
            schedule=_schedule(spec, own),
            waypoints=spec.tour is not None,
            pushes=draw_pushes(spec.pushes, spec.length, own),
            held=held,
            held_motion=spec.hold_motion,
            params=params,
        )
        for index, own in ((index, trial_seed(seed, index)) for index in shard.take(range(seeds), "seeds"))
    ]
