"""Recording a golden trace from an Isaac Lab 3 environment. This module imports neither Isaac Lab nor PyTorch."""

import os
from typing import Any

import numpy as np

from gkjax.core.errors import Unsupported
from gkjax.recorder.managed import ManagedEnvRecorder, first_env


class IsaacLabRecorder(ManagedEnvRecorder):
    """Records environment 0 of a `ManagerBasedRLEnv`. Call `step(obs, action)` in place of `env.step(action)`.

    Args:
        env: The Isaac Lab environment, without its wrappers: `env.unwrapped`.
        path: The folder that the golden trace is written to.
        entity: The robot's name in the environment's scene.
        group: The group of observations that the policy takes.
        command: The name of the environment's velocity command.
    """

    def __init__(
        self,
        env: Any,
        path: str | os.PathLike[str],
        *,
        entity: str = "robot",
        group: str = "policy",
        command: str = "base_velocity",
    ) -> None:
        robot = env.scene[entity]
        if not hasattr(robot.data.root_link_quat_w, "torch"):  # earlier releases also order quaternions otherwise
            raise Unsupported(f"{path}: env: this hook needs Isaac Lab 3; with an earlier one, use gkjax.Recorder")
        manager = env.observation_manager
        terms = {name: getattr(getattr(manager.cfg, group), name) for name in manager.active_terms[group]}
        super().__init__(env, path, robot, group, terms, command, quat_order="xyzw")

    def _read(self, name: str) -> np.ndarray:
        return first_env(getattr(self._robot.data, name).torch)

    def _read_drives(self) -> dict[str, np.ndarray]:
        actuators = self._robot.actuators
        drives = {"target": first_env(actuators.target_command.position.torch)}
        if not self._env.sim.physics_manager.handles_decimation():  # or the effort would be that of a later state
            drives["effort"] = first_env(actuators.applied_effort.torch)
        return drives
