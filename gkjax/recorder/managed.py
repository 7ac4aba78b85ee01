"""Recording a golden trace from a manager-based environment, which is how mjlab and Isaac Lab build their tasks.

Neither of them is imported here, and nor is PyTorch.
"""

import abc
import os
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from gkjax.recorder.writer import Recorder


def first_env(tensor: Any) -> np.ndarray:
    """Return a copy of environment 0's row of a PyTorch tensor."""
    return np.array(tensor[0].detach().cpu().numpy())


def _observation_noise(terms: Mapping[str, Any]) -> dict[str, float]:
    """Return the half-width of each term's noise, under both the term's name and its function's."""
    half_widths = {}
    for name, term in terms.items():
        if term.noise is None:
            continue
        sizes = [np.abs(getattr(term.noise, key, 0.0)).max() for key in ("n_min", "n_max", "std")]
        function_name = getattr(term.func, "__name__", name)
        half_widths[name] = float(max(sizes))
        half_widths[function_name] = half_widths[name]
    return half_widths


class ManagedEnvRecorder(Recorder, abc.ABC):
    """Records environment 0. A subclass knows where its framework keeps each signal.

    Args:
        env: The environment.
        path: The folder that the golden trace is written to.
        robot: The robot in the environment's scene.
        group: The group of observations that the policy takes.
        terms: The config of each term of that group, by its name.
        command: The name of the environment's command. One that is no velocity, such as a clip, is not recorded.
        quat_order: The order of the framework's quaternions.
    """

    def __init__(
        self,
        env: Any,
        path: str | os.PathLike[str],
        robot: Any,
        group: str,
        terms: Mapping[str, Any],
        command: str,
        quat_order: Literal["wxyz", "xyzw"] = "wxyz",
    ) -> None:
        self._env = env
        self._robot = robot
        self._group = group
        self._command = command
        noise = _observation_noise(terms)
        super().__init__(path, robot.joint_names, env.step_dt, golden=True, obs_noise=noise, quat_order=quat_order)

    @abc.abstractmethod
    def _read(self, name: str) -> np.ndarray:
        """Return a copy of one field of the robot's data."""

    @abc.abstractmethod
    def _read_drives(self) -> dict[str, np.ndarray]:
        """Return the `target` and, if it is known, the `effort` of the physics step that has just been taken."""

    def step(self, obs: Any, action: Any) -> Any:
        """Step the environment and record the step.

        Args:
            obs: The dict of observation groups that the environment last gave.
            action: The policy's action for those observations.

        Returns:
            What `env.step` returns.
        """
        env = self._env
        pose = ("root_link_pos_w", "root_link_quat_w", "joint_pos")
        velocity = ("root_link_lin_vel_w", "root_link_ang_vel_b", "joint_vel")
        command = first_env(env.command_manager.get_command(self._command))
        row: dict[str, Any] = {
            "obs": first_env(obs[self._group]),
            "action": first_env(action),
            "command": None if len(command) == 2 * len(self._robot.joint_names) else command,
            "qpos": np.concatenate([self._read(name) for name in pose]),
            "qvel": np.concatenate([self._read(name) for name in velocity]),
            "reset": int(env.episode_length_buf[0]) == 0,
        }
        step_physics = env.sim.step

        # The effort of the first physics step belongs to the recorded state. Later a reset may have cleared it.
        def step_physics_and_read_drives(*args: Any, **options: Any) -> None:
            step_physics(*args, **options)
            if "target" not in row:
                row.update(self._read_drives())

        env.sim.step = step_physics_and_read_drives
        try:
            outcome = env.step(action)
        finally:
            env.sim.step = step_physics
        self.add(**row)
        return outcome
