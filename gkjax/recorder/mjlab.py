"""Recording a golden trace from an mjlab environment. This module imports neither mjlab nor PyTorch."""

import os
from typing import Any

import numpy as np

from gkjax.core.errors import Unsupported
from gkjax.recorder.managed import ManagedEnvRecorder, first_env


class MjlabRecorder(ManagedEnvRecorder):
    """Records environment 0 of a `ManagerBasedRlEnv`. Call `step(obs, action)` in place of `env.step(action)`.

    Args:
        env: The mjlab environment.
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
        group: str = "actor",
        command: str = "twist",
    ) -> None:
        robot = env.scene[entity]
        if first_env(robot.data.encoder_bias).any():
            raise Unsupported(f"{path}: encoder_bias: it would read as a wrong offset; remove that event to record")
        manager = env.observation_manager
        terms = {name: manager.get_term_cfg(group, name) for name in manager.active_terms[group]}
        super().__init__(env, path, robot, group, terms, command)

    def _read(self, name: str) -> np.ndarray:
        return first_env(getattr(self._robot.data, name))

    def _read_drives(self) -> dict[str, np.ndarray]:
        return {"target": self._read("joint_pos_target"), "effort": self._read("qfrc_actuator")}
