"""Whether a PD drive is numerically stable on a robot, with no policy involved."""

from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np
from mujoco.batch import Batch

from gkjax.physics.drives import Rig
from gkjax.physics.engine import World
from gkjax.physics.native import set_fields
from gkjax.pipeline import Arrays
from gkjax.rollout.lab import Lab
from gkjax.tasks.legged.table import build_row
from gkjax.tasks.legged.trial import Trial

PD_LIMIT = 4
EXPLICIT_DRIVES = ("explicit_zoh", "python_pd")


class Bench(NamedTuple):
    """One trial's model, for MuJoCo's own analysis functions."""

    rig: Rig
    model: mujoco.MjModel  # with the trial's fields and gains
    gains: np.ndarray  # (2, joints)
    pipeline: Arrays

    @property
    def pd_period(self) -> float:
        """s between torque updates."""
        return self.rig.timestep * (self.rig.plant.held.every if self.rig.plant.held else 1)


def bench(lab: Lab, trial: Trial) -> Bench:
    shape, (contract, _, arrays) = lab.native.shape(trial), lab.native.contract(trial)
    rig = lab.native.rig(shape.physics)
    _, draft = build_row(rig, contract, arrays, trial, shape.sizes)
    world: World = rig.world({name: draft.field(name)[None] for name in shape.fields}, draft.gains[None])
    set_fields(batch := Batch(rig.plant.model, 1, nthread=1), world)
    return Bench(rig, batch.get_model(0), draft.gains, arrays)


def pd_margins(on: Bench, poses: Sequence[np.ndarray]) -> np.ndarray:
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


def trial_pd_margins(lab: Lab, trial: Trial) -> np.ndarray:
    """In the default pose."""
    return pd_margins(bench(lab, trial), [lab.robot.start])
