"""One robot that runs in C MuJoCo a few steps at a time, while its command is changed and it is pushed."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from gkjax.core.pytrees import stack
from gkjax.envs.env import TrialBatch
from gkjax.envs.legged.env import LeggedEnv, walking_command
from gkjax.envs.legged.setup import PolicySetup
from gkjax.envs.trial import MAX_SECONDS, Push, Trial
from gkjax.rollout.loop import Snapshot, Step
from gkjax.rollout.recording import pose_and_push
from gkjax.rollout.runner import Agent, BatchRunner, Request
from gkjax.sim.engines import REFERENCE, EngineOptions
from gkjax.sim.footage import Footage

_STEPS_KEPT = 64
_USUAL_RANGES = ((-1.0, 1.0),) * 3


class LiveRobot:
    """A trial with no set end. Left alone, it does just what the same trial does in a study.

    Args:
        setup: The policy, the contract and the robot.
        like: A trial whose seed, parameters and changes it takes, and its first command if it has one.

    Attributes:
        command: The velocity command (vx, vy, wz) from the next step on.
        command_ranges: The range of each of those that the contract allows.
    """

    def __init__(self, setup: PolicySetup, like: Trial) -> None:
        start = setup.start.model_copy(update={"steer": setup.start.steer or 0.0})  # the user does the steering
        self._env = LeggedEnv(dataclasses.replace(setup, start=start))
        contract = self._env.compiled(like).contract
        ranges = contract.commands.limits or contract.commands.trained
        self.command_ranges = [(float(low), float(high)) for low, high in (ranges.rows if ranges else _USUAL_RANGES)]
        first = like.schedule[0][1:] if like.schedule and not like.waypoints else walking_command(contract)
        self.command: Sequence[float] = np.clip(first, *np.array(self.command_ranges).T).tolist()
        self.tracks = contract.motion is not None
        self.mass = setup.robot.mass
        kept = like.model_dump(include={"seed", "noiseless", "params", "changes", "frame"})
        self._template = Trial(seconds=MAX_SECONDS, **kept)
        self._dt = contract.policy_dt
        self._pushes: tuple[Push, ...] = ()
        self._batch: tuple[Trial, TrialBatch] | None = None
        runner = BatchRunner(self._env, REFERENCE, EngineOptions(1, 1))
        self._compiled = runner.compiled(self._env.shape(self._trial()), Request(Agent(setup.policy)), 1)
        self.stage = self._env.stage(self._trial())
        self._clip = None
        if self._env.reference:
            self._clip = self._env.ghost(self._trial(), round(self._env.reference.seconds() / self._dt) + 1)
        self.reset()

    def _trial(self) -> Trial:
        return self._template.but(schedule=((0.0, *self.command),), pushes=self._pushes)

    def reset(self) -> None:
        """Go back to the start."""
        self._now: Snapshot | None = None
        self._steps = 0
        self._owed_s = self._dt  # so that there is always a step to show
        self._pushes = ()
        self._recent: collections.deque[dict[str, Any]] = collections.deque(maxlen=_STEPS_KEPT)

    def push(self, force: tuple[float, float, float]) -> None:
        """Punch the trunk from the next step on. The force is in N, with x where the robot is heading."""
        self._pushes = (Push(at=self._steps * self._dt, force=force),)

    @property
    def status(self) -> str:
        """Whether the robot is `upright`, `fell` or `diverged`, or has `finished` its clip."""
        if self._now is None or not self._now.loop.done[0]:
            return "upright"
        state = self._now.loop.state
        return "diverged" if state.diverged[0] else "fell" if state.fell[0] else "finished"

    def advance(self, seconds: float) -> Footage:
        """Run for so long, unless the trial has ended, and return its last moments."""
        self._owed_s += seconds
        steps = int(self._owed_s / self._dt + 1e-6)
        self._owed_s -= steps * self._dt
        if steps and self.status == "upright":
            trial = self._trial()
            own = self._compiled
            if self._batch is None or self._batch[0] != trial:
                self._batch = (trial, self._env.batch(own.shape, [trial]))
            self._now = own.loop.run(own.engine, self._batch[1], own.params, self._keep, self._now, self._steps + steps)
        return Footage(self.stage, **stack(list(self._recent)))

    def _keep(self, step: Step) -> None:
        self._steps += 1
        row = {name: values[0].copy() for name, values in pose_and_push(self.stage, step).items()}
        self._recent.append(row | {"time": self._steps * self._dt})

    def clip_pose(self) -> np.ndarray | None:
        """Return the qpos that a tracker's clip asks for now."""
        return None if self._clip is None else self._clip[min(self._steps, len(self._clip) - 1)]
