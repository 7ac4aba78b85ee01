"""Fields of MjData beyond a `Reading`, from the native engine: for a plant's sensing, and for whoever watches."""

import mujoco
import numpy as np
from mujoco.batch import Batch

from gkjax.physics.engine import Plant


def _fields(plant: Plant, watched: frozenset[str]) -> set[str]:
    return {*watched, *(plant.sensing.fields if plant.sensing else ())}


def needs_whole_data(plant: Plant, watched: frozenset[str]) -> bool:
    """`mj_step` does not compute the forces on bodies, and computing them afterwards takes the step's contacts."""
    return not _fields(plant, watched).isdisjoint({"cfrc_ext", "contact_force"})


class Derived:
    """`contact_force` is `(lanes, substeps, nbody)` in N: the size of the net force of contacts on each body."""

    def __init__(self, plant: Plant, batch: Batch, watched: frozenset[str]) -> None:
        model = plant.model
        self._plant, self._batch = plant, batch
        self._data = mujoco.MjData(model) if batch.persistent else None
        own = {"cfrc_ext": (model.nbody, 6), "contact_force": (plant.substeps, model.nbody)}
        self._fields = {
            name: np.zeros((batch.nsim, *own[name])) if name in own else batch.bind(name)
            for name in _fields(plant, watched)
        }
        self.watched = {name: self._fields[name] for name in watched}

    def _with_forces(self, lane: int) -> mujoco.MjData:
        data = self._batch.get_data(lane, self._data)
        mujoco.mj_rnePostConstraint(self._plant.model, data)
        return data

    def after_substep(self, ids: np.ndarray, substep: int) -> None:
        if (forces := self._fields.get("contact_force")) is not None:
            for lane in ids.tolist():
                data = self._with_forces(lane)
                forces[lane, substep] = np.linalg.norm(data.cfrc_ext[:, 3:] - data.xfrc_applied[:, :3], axis=1)

    def after_step(self, ids: np.ndarray) -> None:
        if (wrenches := self._fields.get("cfrc_ext")) is not None:
            for lane in ids.tolist():
                wrenches[lane] = self._with_forces(lane).cfrc_ext

    def sense(self) -> np.ndarray:
        assert self._plant.sensing
        with np.errstate(over="ignore", invalid="ignore"):
            return self._plant.sensing.read(self._fields).astype(np.float32)
