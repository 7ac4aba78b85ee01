"""The one replay: running a single trial again while keeping every step, and what is made from such a recording."""

import contextlib
import io
import math
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from gkjax.core import Array
from gkjax.core.errors import Unsupported
from gkjax.core.findings.simulation import NATIVE_ENDS_OTHERWISE, NO_VIDEO
from gkjax.core.pytrees import stack
from gkjax.core.result import Finding
from gkjax.envs.trial import Outcome, Trial
from gkjax.recorder.manifest import describe, write_archive
from gkjax.rollout.evaluator import Evaluator
from gkjax.rollout.loop import Step
from gkjax.rollout.runner import Agent
from gkjax.sim.engines import ENGINES, is_exact
from gkjax.sim.film import Stage, film
from gkjax.sim.footage import Footage

Video = Literal["auto", "gif", "mp4", "none"]
_PLOTTED_POINTS = 1000


class _StepKeeper:
    """An observer of one trial, which keeps what `read` takes from each step."""

    key: str | None = None

    def __init__(self, read: Callable[[Step], Mapping[str, Array]], watched: frozenset[str]) -> None:
        self.watched = watched
        self._read = read
        self.rows: list[dict[str, np.ndarray]] = []

    def begin(self) -> "_StepKeeper":
        self.rows = []
        return self

    def on_step(self, step: Step) -> None:
        self.rows.append({name: np.asarray(values)[0].copy() for name, values in self._read(step).items()})

    def observed(self, lane: int) -> Mapping[str, np.ndarray]:
        return {}


def record_steps(
    evaluator: Evaluator[Any],
    trial: Trial,
    read: Callable[[Step], Mapping[str, Array]],
    *,
    agent: Agent | None = None,
    watched: frozenset[str] = frozenset(),
    exact: bool = True,
) -> tuple[Outcome, dict[str, np.ndarray]]:
    """Run one trial, and return its outcome with one row for each control step of whatever `read` gives.

    It runs on the reference engine, or without `exact` on the evaluator's own.
    """
    keeper = _StepKeeper(read, watched)
    (outcome,) = evaluator.run([trial], "Recording", exact=exact, agent=agent, observer=keeper)
    return outcome, stack(keeper.rows)


def pose_and_push(stage: Stage, step: Step) -> dict[str, Array]:
    """Return what `Footage` keeps of a step's first lane, each with one row."""
    row = {"qpos": np.asarray(step.output.qpos)[:1, -1]}
    if step.inputs and stage.ground and stage.scene_model:
        first_dof = stage.scene_model.body_dofadr[stage.base]
        forces = np.asarray(step.inputs.force)[0]
        body = np.abs(forces).sum(axis=1).argmax(keepdims=True)
        kick = np.asarray(step.inputs.kick)[:1, first_dof : first_dof + 3]
        row |= {"force": forces[body], "pushed": body, "kick": kick}
    return row


class _Enough(Exception):
    """A recording has all the steps that are wanted."""


def film_trial(
    evaluator: Evaluator[Any], trial: Trial, ran_on: str, *, agent: Agent | None = None, until_s: float | None = None
) -> tuple[Footage, Footage | None] | None:
    """Run a trial again, and return its motion with that of any clip that it tracks. It is None without a scene.

    Args:
        evaluator: The evaluator that ran it.
        trial: The trial.
        ran_on: Its engine, on which it repeats exactly. The reference stands in for an accelerator's.
        agent: The policy that ran, if it is not the evaluator's own.
        until_s: Where to stop, if not at the trial's end.
    """
    env = evaluator.env
    stage = env.stage(trial)
    if stage is None:
        return None
    dt = env.control_period(env.shape(trial))

    def read(step: Step) -> dict[str, Array]:
        if until_s and len(keeper.rows) * dt >= until_s - 1e-9:
            raise _Enough
        return pose_and_push(stage, step)

    keeper = _StepKeeper(read, frozenset())
    exact = ran_on != evaluator.engine.name or not evaluator.engine.on_host
    with contextlib.suppress(_Enough):
        evaluator.run([trial], "", exact=exact, agent=agent, observer=keeper)
    rows = stack([row for row in keeper.rows if np.isfinite(row["qpos"]).all()])
    steps = len(rows["qpos"])
    footage = Footage(stage, dt * np.arange(1, steps + 1), **rows)
    clip = env.ghost(trial, steps + 1) if stage.ground else None
    return footage, None if clip is None else footage.with_poses(clip[1:])


def reference_findings(evaluator: Evaluator[Any], outcome: Outcome, agent: Agent | None = None) -> list[Finding]:
    """Return a finding if a trial that was replayed on an approximate engine ends otherwise on the reference."""
    if is_exact(outcome.engine):
        return []
    (exact,) = evaluator.run([outcome.trial], "Confirming natively", exact=True, agent=agent)
    succeeded = evaluator.env.succeeds(exact)
    if succeeded == evaluator.env.succeeds(outcome):
        return []
    ending = "a success" if succeeded else "a failure"
    return [NATIVE_ENDS_OTHERWISE(engine=ENGINES[outcome.engine].title, status=ending, seconds=exact.seconds)]


class Trajectory(NamedTuple):
    """A legged trial, step by step. Row k holds the state that observation k was built from, and what followed.

    `qpos` and `qvel` are the scene's. `target` and `effort` are in the order of the robot's joints.
    """

    time: np.ndarray
    qpos: np.ndarray
    qvel: np.ndarray
    command: np.ndarray
    obs: np.ndarray
    action: np.ndarray
    target: np.ndarray
    effort: np.ndarray  # during the first physics step


def record(evaluator: Evaluator, trial: Trial, exact: bool = True) -> tuple[Outcome, Trajectory]:
    """Run one legged trial, and return its outcome and its trajectory."""
    dofs = evaluator.env.robot.dof_index

    def read(step: Step) -> dict[str, Array]:
        state = step.state()
        return {
            "qpos": state.qpos,
            "qvel": state.qvel,
            "command": state.command,
            "obs": step.obs,
            "action": step.action,
            "target": state.target,
            "effort": np.asarray(step.output.effort)[:, 0, dofs],
        }

    outcome, arrays = record_steps(evaluator, trial, read, exact=exact)
    time = np.arange(len(arrays["obs"])) * evaluator.env.compiled(trial).contract.policy_dt
    return outcome, Trajectory(time=time, **arrays)


def trace_file(evaluator: Evaluator, trial: Trial) -> bytes:
    """Return a trial as a trace. It is marked as gkjax's own, so that it can never count as a reference."""
    robot = evaluator.env.robot
    _, rows = record(evaluator, trial)
    steps = np.arange(len(rows.obs))
    arrays = {name: getattr(rows, name) for name in ("obs", "action", "command", "target", "effort")}
    arrays["qpos"] = rows.qpos[:, np.append(robot.base_qpos + np.arange(7), robot.qpos_index)]
    arrays["qvel"] = rows.qvel[:, np.append(robot.base_dof + np.arange(6), robot.dof_index)]
    arrays["reset"] = steps == 0
    arrays["episode_step"] = steps
    manifest = describe("harness", robot.joint_names, evaluator.env.compiled(trial).contract.policy_dt)
    stream = io.BytesIO()
    write_archive(stream, arrays, manifest | {"written_by_gkjax": True, "schedule": trial.schedule})
    return stream.getvalue()


def compressed_archive(arrays: Mapping[str, Any]) -> bytes:
    """Return arrays as the content of an .npz file."""
    stream = io.BytesIO()
    np.savez_compressed(stream, **arrays)
    return stream.getvalue()


def thinned(series: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the series with few enough points, and few enough digits, to store for a plot."""
    stride = {name: math.ceil(len(rows) / _PLOTTED_POINTS) for name, rows in series.items()}
    return {name: rows[:: stride[name]].astype(float).round(4) for name, rows in series.items()}


def make_video(
    video: Video, stage: Stage | None, qpos: Any, dt: Any, ghost: np.ndarray | None = None
) -> tuple[dict[str, bytes], list[Finding]]:
    """Return the video of a recording by its file's name. Where none can be made, `auto` says why and others refuse."""
    if video == "none":
        return {}, []
    suffix = "gif" if video == "auto" else video
    try:
        if stage is None:
            raise Unsupported("video: only the environment's own code can draw it; give video=none")
        return {f"replay.{suffix}": film(stage, qpos, dt, suffix, ghost)}, []
    except Unsupported as error:
        if video != "auto":
            raise
        return {}, [NO_VIDEO(reason=str(error).removeprefix("video: "))]
