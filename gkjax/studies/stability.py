"""Whether a PD drive is numerically stable on a robot, with no policy involved."""

import copy
from collections.abc import Iterable
from typing import NamedTuple

import mujoco
import numpy as np
from mujoco.batch import Batch

from gkjax.envs.trial import Trial
from gkjax.rollout.evaluator import Evaluator
from gkjax.sim.drives import ActuatedRobot
from gkjax.sim.engines.native import set_fields

PD_LIMIT = 4
EXPLICIT_DRIVES = ("explicit_zoh", "python_pd")
_TIPPING_S = (0.1, 2.0)
_NEUTRAL_S = 1e3  # growth slower than this is the noise of the finite differences
_PERTURBATION = 1e-7
_BISECTIONS = 30


class Bench(NamedTuple):
    """One trial's model, for MuJoCo's own analysis functions."""

    rig: ActuatedRobot
    model: mujoco.MjModel  # with the trial's fields and gains
    gains: np.ndarray  # (2, joints)

    @property
    def pd_period(self) -> float:
        """s between torque updates."""
        return self.rig.timestep * (self.rig.plant.held.every if self.rig.plant.held else 1)


def bench(evaluator: Evaluator, trial: Trial) -> Bench:
    shape = evaluator.env.shape(trial)
    rig = evaluator.env.actuated(shape)
    _, draft = evaluator.env.row(shape, trial)
    world = rig.overrides({name: draft.field(name)[None] for name in shape.fields}, draft.gains[None])
    set_fields(batch := Batch(rig.plant.model, 1, nthread=1), world)
    return Bench(rig, batch.get_model(0), draft.gains)


def pd_margins(on: Bench, poses: Iterable[np.ndarray]) -> np.ndarray:
    """2 kd h / I + kp h^2 / I for each joint, with I = 1 / inv(M)[j, j] at its smallest over `poses`."""
    model, data, dofs = on.model, mujoco.MjData(on.model), on.rig.robot.dof_index
    units, solved = np.eye(model.nv)[dofs], np.zeros((len(dofs), model.nv))
    mobility = np.zeros(len(dofs))
    for qpos in poses:
        data.qpos = qpos
        mujoco.mj_fwdPosition(model, data)
        mujoco.mj_solveM(model, data, solved, units)
        mobility = np.maximum(mobility, (solved * units).sum(axis=1))
    (kp, kd), h = on.gains, on.pd_period
    return np.asarray((2 * kd * h + kp * h**2) * mobility)


def trial_pd_margins(evaluator: Evaluator, trial: Trial) -> np.ndarray:
    """In the default pose."""
    return pd_margins(bench(evaluator, trial), [evaluator.env.robot.start])


class Modes(NamedTuple):
    """How many eigenvalues lie outside the unit circle, by kind."""

    tipping: int  # real, growing in 0.1 to 2 s: the robot falls over, as it should with no policy
    drift: int  # slower
    unstable: int  # anything else
    fastest_s: float | None  # the shortest growth time among the unstable
    joint: str | None  # the joint that moves most in that mode


def _stand(on: Bench, model: mujoco.MjModel, data: mujoco.MjData) -> None:
    """Sink the default pose until the floor carries the robot's weight."""
    robot, low, high = on.rig.robot, 0.0, 0.05 * on.rig.robot.standing_height
    weight = model.body_subtreemass[robot.base] * -model.opt.gravity[2]
    if not on.rig.plant.held:
        data.ctrl[on.rig.plant.controls] = robot.start[robot.qpos_index]
    for _ in range(_BISECTIONS):
        data.qpos = robot.standing(sink := (low + high) / 2)
        mujoco.mj_forward(model, data)
        low, high = (sink, high) if data.qfrc_constraint[robot.base_dof + 2] < weight else (low, sink)


def _transition(on: Bench) -> np.ndarray:
    """The linear map from one torque update to the next, over (position, velocity, activation)."""
    model, plant, dofs = copy.copy(on.model), on.rig.plant, on.rig.robot.dof_index
    model.dof_frictionloss[:] = 0
    _stand(on, model, data := mujoco.MjData(model))
    size = 2 * model.nv + model.na
    step, control = np.zeros((size, size)), np.zeros((size, model.nu))
    mujoco.mjd_transitionFD(model, data, _PERTURBATION, True, step, control, None, None)
    if not plant.held:
        return step
    feedback, period = np.zeros((model.nu, size)), np.eye(size)
    feedback[plant.controls, dofs], feedback[plant.controls, model.nv + dofs] = -on.gains
    for _ in range(plant.held.every):
        period = step @ period + control @ feedback
    return period


def linear_modes(on: Bench) -> Modes | None:
    """Of the plant with its PD, standing, with joint friction off. None where MuJoCo cannot linearise it."""
    try:
        values, vectors = np.linalg.eig(_transition(on))
    except (mujoco.FatalError, np.linalg.LinAlgError):
        return None
    with np.errstate(divide="ignore"):
        growth_s = on.pd_period / np.log(np.abs(values))
    growing = (np.abs(values) > 1) & (growth_s < _NEUTRAL_S)
    real = (values.imag == 0) & (values.real > 0)
    drift, tipping = growing & (growth_s > _TIPPING_S[1]), growing & real & (growth_s >= _TIPPING_S[0])
    unstable = np.flatnonzero(growing & ~drift & ~tipping)
    counts = int((tipping & ~drift).sum()), int(drift.sum()), len(unstable)
    if not len(unstable):
        return Modes(*counts, None, None)
    worst, robot = unstable[growth_s[unstable].argmin()], on.rig.robot
    joint = robot.joint_names[np.abs(vectors[on.model.nv + robot.dof_index, worst]).argmax()]
    return Modes(*counts, float(growth_s[worst]), joint)


def is_unstable(evaluator: Evaluator, trial: Trial) -> bool:
    """Whether either stability check fires on the trial's model."""
    on = bench(evaluator, trial)
    modes, explicit = linear_modes(on), on.rig.drive in EXPLICIT_DRIVES
    return bool(
        (modes and modes.unstable) or (explicit and pd_margins(on, [evaluator.env.robot.start]).max() >= PD_LIMIT)
    )
