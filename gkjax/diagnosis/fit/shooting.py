"""Replaying a log's targets on many candidate models at once, one candidate and one stretch in each lane.

A robot that balances would soon fall in an open-loop replay. So after each step it is drawn a part of the way towards
the logged joints and orientation, as an observer would be. Its height and speed, which few logs have, are left to the
physics. A hung robot needs no such guidance: its base is held by a very large armature.
"""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import mujoco
import numpy as np

from gkjax.contract import Drive
from gkjax.core import rotations
from gkjax.diagnosis.fit.parameters import DELAY, JOINT_FIELDS, PAYLOAD, STRENGTH, Unknowns
from gkjax.diagnosis.fit.stretches import Footing, JointLog, footing
from gkjax.sim.drives import actuate_robot
from gkjax.sim.engines import EngineKind, EngineOptions
from gkjax.sim.plant import Inputs, ModelOverrides, State
from gkjax.sim.robot import Robot

GUIDANCE = 0.2  # the share of the way to the log that a walking robot is drawn in each step
_LIMITS = ("jnt_actfrcrange", "actuator_forcerange")
_FIELDS = frozenset({*JOINT_FIELDS.values(), *_LIMITS, "body_mass"})
_HELD_STILL = 1e5  # kg, and kg m2
_LANES = 64
_ALOFT = 10.0  # times the standing height
_LOST = 1.0  # rad: the error of a replay that has diverged


class Shooting:
    """Gives the joint errors of candidate models on stretches of a log.

    Args:
        robot: The robot in its scene.
        log: The log.
        drive: How targets become torque.
        engine: The engine to step.
        threads: How many chunks of lanes run at once.

    Attributes:
        replays: How many stretches have been replayed so far.
    """

    def __init__(self, robot: Robot, log: JointLog, drive: Drive, engine: EngineKind, threads: int) -> None:
        self._robot = robot
        self._log = log
        self._actuated = actuate_robot(robot, "python_pd" if drive == "explicit_zoh" else drive, log.step_s)
        self._engine = engine.make(self._actuated.plant, EngineOptions(threads, _LANES, fields=_FIELDS))
        self._threads = threads
        self._footings: dict[int, Footing] = {}
        self._summed_targets = np.cumsum(np.vstack([0 * log.target[:1], log.target]), axis=0)
        self.engine = engine
        self.timestep = self._actuated.timestep
        self.replays = 0

    def _overrides(self, unknowns: Unknowns, values: np.ndarray, is_hung: bool) -> ModelOverrides:
        robot = self._robot
        plant = self._actuated.plant
        fields = {name: np.repeat(getattr(plant.model, name)[None], len(values), axis=0) for name in _FIELDS}
        for name, field in JOINT_FIELDS.items():
            fields[field][:, robot.dof_index] = unknowns.of_joints(values, name)
        fields["body_mass"][:, robot.trunk] += unknowns.whole(values, PAYLOAD)
        if is_hung:
            fields["dof_armature"][:, robot.base_dof : robot.base_dof + 6] = _HELD_STILL
        strength = unknowns.whole(values, STRENGTH)[:, None, None]
        fields["jnt_actfrcrange"][:, robot.joints] *= strength
        fields["actuator_forcerange"][:, plant.controls] *= strength
        return self._actuated.overrides(fields, self._log.gains * strength)

    def _targets(self, rows: np.ndarray, delays: np.ndarray) -> np.ndarray:
        """Return the mean target in each physics step that follows these rows, so that any delay can be told."""
        log = self._log
        substeps = self._actuated.plant.substeps
        edges = rows[:, None] + np.linspace(0, log.rows_in_a_step, substeps + 1) - delays[:, None] / log.period
        whole = np.minimum(edges.astype(int), len(log.target) - 1)
        summed = self._summed_targets[whole] + (edges - whole)[..., None] * log.target[whole]
        return np.asarray(np.diff(summed, axis=1) * substeps / log.rows_in_a_step)

    def _guide(self, state: State, rows: np.ndarray, share: float, is_hung: bool) -> None:
        """Draw a state towards the log. The base moves too, so that the log's noise drags no planted sole."""
        robot = self._robot
        log = self._log
        place = robot.base_qpos
        dof = robot.base_dof
        quat, spin = log.orientation(rows)
        own_quat = state.qpos[:, place + 3 : place + 7]
        turn = rotations.compose(rotations.inverse(own_quat), quat)
        moved, sped = np.zeros((2, *state.qvel.shape))
        moved[:, robot.dof_index] = share * (log.position[rows] - state.qpos[:, robot.qpos_index]) * ~robot.wheels
        sped[:, robot.dof_index] = share * (log.velocity[rows] - state.qvel[:, robot.dof_index])
        moved[:, dof + 3 : dof + 6] = share * 2 * turn[:, 1:] * np.sign(turn[:, :1])
        sped[:, dof + 3 : dof + 6] = share * (spin - state.qvel[:, dof + 3 : dof + 6])
        if not is_hung:
            jacobians = np.array([self._footings[row].jacobian for row in rows.tolist()])
            state.qpos[:, place : place + 3] -= np.einsum("lxd,ld->lx", jacobians, moved)
            sped[:, dof : dof + 3] = -np.einsum("lxd,ld->lx", jacobians, sped)
        half_turn = np.c_[np.ones(len(rows)), moved[:, dof + 3 : dof + 6] / 2]
        own_quat[:] = rotations.normalised(rotations.compose(own_quat, half_turn))
        state.qpos[:, robot.qpos_index] += moved[:, robot.dof_index]
        state.qvel[:] += sped

    def _replay_chunk(
        self, unknowns: Unknowns, values: np.ndarray, rows: np.ndarray, is_hung: bool, guidance: float
    ) -> np.ndarray:
        robot = self._robot
        log = self._log
        model = self._actuated.plant.model
        live = np.arange(_LANES) < len(rows)
        padding = np.minimum(np.arange(_LANES), len(rows) - 1)
        values = values[padding]
        rows = rows[padding]
        qpos, qvel, _ = map(np.array, zip(*(self._footings[row] for row in rows.tolist())))
        if is_hung:
            qpos[:, robot.base_qpos + 2] += _ALOFT * robot.standing_height
            qvel[:, robot.base_dof : robot.base_dof + 6] = 0
        delays = unknowns.whole(values, DELAY) / 1e3
        no_force = np.zeros((_LANES, model.nbody, 3))
        errors = np.full((_LANES, log.steps, len(robot.joints)), _LOST)
        going = live.copy()
        with contextlib.closing(self._engine.open(self._overrides(unknowns, values, is_hung))) as simulations:
            simulations.place(State(qpos, qvel, np.zeros((_LANES, model.na)), np.zeros_like(qvel)), live)
            for step in range(log.steps):
                output = simulations.step(Inputs(self._targets(rows, delays), no_force, np.zeros_like(qvel)), going)
                going &= ~output.diverged
                rows = rows + log.rows_in_a_step
                state = simulations.state()
                of_wheels = (state.qvel[:, robot.dof_index] - log.velocity[rows]) * log.step_s
                error = np.where(robot.wheels, of_wheels, state.qpos[:, robot.qpos_index] - log.position[rows])
                errors[going, step] = error[going].clip(-_LOST, _LOST)
                if guidance:
                    self._guide(state, rows, guidance, is_hung)
                    simulations.place(state, going)
        return errors[live, log.settling_steps :]

    def errors(
        self, unknowns: Unknowns, candidates: np.ndarray, starts: np.ndarray, is_hung: bool, guidance: float
    ) -> np.ndarray:
        """Return the simulated less the logged joint positions, as `(candidates, stretches, steps, joints)` in rad."""
        log = self._log
        scratch = mujoco.MjData(self._robot.scene.model)
        needed = starts[:, None] + np.arange(log.steps + 1 if guidance else 1) * log.rows_in_a_step
        for row in set(needed.ravel().tolist()) - self._footings.keys():
            self._footings[row] = footing(self._robot, log, row, scratch)
        values = np.tile(candidates, (len(starts), 1))  # lanes of one stretch lie together, and need like work
        rows = np.repeat(starts, len(candidates))
        self.replays += len(rows)
        chunks = np.array_split(np.arange(len(rows)), -(-len(rows) // _LANES))
        with ThreadPoolExecutor(self._threads) as pool:
            parts = pool.map(
                lambda own: self._replay_chunk(unknowns, values[own], rows[own], is_hung, guidance), chunks
            )
            errors = np.concatenate(list(parts))
        return errors.reshape(len(starts), len(candidates), *errors.shape[1:]).swapaxes(0, 1)
