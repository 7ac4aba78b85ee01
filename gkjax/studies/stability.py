"""Whether a PD drive is numerically stable on a robot, with no policy involved."""

import copy
import functools
from collections.abc import Iterable
from dataclasses import dataclass

import mujoco
import numpy as np
from mujoco.batch import Batch

from gkjax.envs.legged.terminations import has_run_away
from gkjax.envs.trial import Trial
from gkjax.rollout.evaluator import Evaluator
from gkjax.rollout.search import Bracket, halving, narrow_now
from gkjax.sim.drives import ActuatedRobot
from gkjax.sim.engines.native import set_fields

PD_LIMIT = 4
_TIPPING_S = 2.0  # slower growth is drift
_VIBRATION_HZ = 5.0  # a robot that tips over may sway as it does, but far more slowly
_NEUTRAL_S = 1e3  # growth slower than this is the noise of the finite differences
_PERTURBATION = 1e-7
_BISECTIONS = 30
_CLEAR_OF_TOUCH_M = 2e-5
_HOLD_S = 0.4
_NUDGE_RAD_S = 1.0  # enough to break the joints' dry friction, as walking does
_SHAKING_RAD_S = 0.3
_REVERSALS = 6  # in the second half of the hold


@dataclass(frozen=True)
class Modes:
    """How many eigenvalues lie outside the unit circle, by kind."""

    tipping: int  # growing within 2 s: the robot falls over, as it should with no policy
    drift: int  # slower
    unstable: int  # growing within 2 s, and vibrating
    fastest_s: float | None  # the shortest growth time among the unstable
    joint: str | None  # the joint that moves most in that mode


@dataclass(frozen=True)
class LinearizedPlant:
    """One trial's model under its PD drive, for MuJoCo's own analysis functions."""

    actuated: ActuatedRobot
    model: mujoco.MjModel  # with the trial's fields and gains
    gains: np.ndarray  # (2, joints) kp and kd

    @staticmethod
    def of(evaluator: Evaluator, trial: Trial) -> "LinearizedPlant":
        """Return the model on which this trial runs."""
        shape = evaluator.env.shape(trial)
        actuated = evaluator.env.actuated(shape)
        _, world = evaluator.env.row(shape, trial)
        overrides = actuated.overrides({name: world.field(name)[None] for name in shape.fields}, world.gains[None])
        batch = Batch(actuated.plant.model, 1, nthread=1)
        set_fields(batch, overrides)
        return LinearizedPlant(actuated, batch.get_model(0), world.gains)

    @property
    def pd_period(self) -> float:
        """The time between torque updates, in s."""
        held = self.actuated.plant.held
        return self.actuated.timestep * (held.every if held else 1)

    def pd_margins(self, poses: Iterable[np.ndarray]) -> np.ndarray:
        """Return 2 kd h / I + kp h^2 / I for each joint, with I = 1 / inv(M)[j, j] at its smallest over `poses`.

        An explicit PD loop is unstable where this reaches `PD_LIMIT`.
        """
        model = self.model
        data = mujoco.MjData(model)
        dofs = self.actuated.robot.dof_index
        units = np.eye(model.nv)[dofs]
        solved = np.zeros((len(dofs), model.nv))
        mobility = np.zeros(len(dofs))
        for qpos in poses:
            data.qpos = qpos
            mujoco.mj_fwdPosition(model, data)
            mujoco.mj_solveM(model, data, solved, units)
            mobility = np.maximum(mobility, (solved * units).sum(axis=1))
        kp, kd = self.gains
        return np.asarray((2 * kd * self.pd_period + kp * self.pd_period**2) * mobility)

    def _stand(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        """Sink the default pose until the floor carries the robot's weight.

        The force jumps where a further contact begins, so the search may end just there. A finite difference across
        that jump gives eigenvalues in the thousands, so the robot is then moved on a little.
        """
        robot = self.actuated.robot
        plant = self.actuated.plant
        weight = model.body_subtreemass[robot.base] * -model.opt.gravity[2]
        if not plant.held:
            data.ctrl[plant.controls] = robot.start[robot.qpos_index]

        def too_light(sink: float) -> bool:
            data.qpos = robot.standing(sink)
            mujoco.mj_forward(model, data)
            return bool(data.qfrc_constraint[robot.base_dof + 2] < weight)

        sink = narrow_now(Bracket(0.0, 0.05 * robot.standing_height), too_light, halving(_BISECTIONS)).high
        too_light(sink + _CLEAR_OF_TOUCH_M)

    def _transition(self) -> np.ndarray:
        """Return the linear map from one torque update to the next, over (position, velocity, activation)."""
        plant = self.actuated.plant
        dofs = self.actuated.robot.dof_index
        model = copy.copy(self.model)
        model.dof_frictionloss[:] = 0
        data = mujoco.MjData(model)
        self._stand(model, data)
        size = 2 * model.nv + model.na
        step = np.zeros((size, size))
        control = np.zeros((size, model.nu))
        mujoco.mjd_transitionFD(model, data, _PERTURBATION, True, step, control, None, None)
        if not plant.held:
            return step
        feedback = np.zeros((model.nu, size))
        feedback[plant.controls, dofs] = -self.gains[0]
        feedback[plant.controls, model.nv + dofs] = -self.gains[1]
        period = np.eye(size)
        for _ in range(plant.held.every):
            period = step @ period + control @ feedback
        return period

    def modes(self) -> Modes | None:
        """Return the growing modes of the standing robot, or None where MuJoCo cannot linearise it.

        The default pose is no equilibrium, so two ways of tipping over often join in a slow complex pair. A mode is
        therefore told to be a vibration by its frequency, and not by being complex.
        """
        try:
            values, vectors = np.linalg.eig(self._transition())
        except (mujoco.FatalError, np.linalg.LinAlgError):
            return None
        with np.errstate(divide="ignore"):
            growth_s = self.pd_period / np.log(np.abs(values))
        growing = (np.abs(values) > 1) & (growth_s < _NEUTRAL_S)
        vibrating = np.abs(np.angle(values)) > 2 * np.pi * _VIBRATION_HZ * self.pd_period
        drift = growing & (growth_s > _TIPPING_S)
        tipping = growing & ~vibrating & ~drift
        unstable = np.flatnonzero(growing & ~drift & ~tipping)
        if not len(unstable):
            return Modes(int(tipping.sum()), int(drift.sum()), 0, None, None)
        worst = unstable[growth_s[unstable].argmin()]
        robot = self.actuated.robot
        joint = robot.joint_names[np.abs(vectors[self.model.nv + robot.dof_index, worst]).argmax()]
        return Modes(int(tipping.sum()), int(drift.sum()), len(unstable), float(growth_s[worst]), joint)

    def _joint_speeds(self) -> np.ndarray:
        """Let the drive hold the default pose after a nudge, and return the joints' speeds at each update."""
        robot = self.actuated.robot
        plant = self.actuated.plant
        data = mujoco.MjData(self.model)
        self._stand(self.model, data)
        data.qvel[robot.dof_index] = np.random.default_rng(0).normal(0, _NUDGE_RAD_S, len(robot.joints))
        target = np.where(robot.wheels, 0, robot.start[robot.qpos_index])
        data.ctrl[plant.controls] = target
        speeds = []
        for _ in range(round(_HOLD_S / self.pd_period)):
            if plant.held:
                data.ctrl[plant.controls] = plant.held.torque(self.gains, target, data.qpos, data.qvel)
            mujoco.mj_step(self.model, data, plant.held.every if plant.held else 1)
            speeds.append(data.qvel[robot.dof_index])
            if has_run_away(data.qvel) or data.warning.number.any():
                break
        return np.array(speeds)

    @functools.cached_property
    def shaking_joints(self) -> list[str]:
        """The joints that are seen to vibrate in a simulation of the standing robot under its drive alone."""
        speeds = self._joint_speeds()
        broke_down = len(speeds) < round(_HOLD_S / self.pd_period)
        shaking = []
        for name, own in zip(self.actuated.robot.joint_names, speeds[0 if broke_down else len(speeds) // 2 :].T):
            signs = np.sign(own[np.abs(own) > _SHAKING_RAD_S])
            if np.count_nonzero(np.diff(signs)) >= (1 if broke_down else _REVERSALS):
                shaking.append(name)
        return shaking

    def is_unstable(self) -> bool:
        """Say whether a vibration grows, or an explicit drive is past its PD margin in the default pose."""
        modes = self.modes()
        if modes and modes.unstable:
            return True
        return bool(self.actuated.explicit and self.pd_margins([self.actuated.robot.start]).max() >= PD_LIMIT)
