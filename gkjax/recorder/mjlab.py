"""Recording a golden trace from an mjlab environment. This module imports neither mjlab nor PyTorch."""

import os
from typing import Any

import numpy as np

from gkjax.core.errors import Unsupported
from gkjax.recorder.writer import Recorder


def _first_env(tensor: Any) -> np.ndarray:
    """Return a copy of environment 0's row of a PyTorch tensor."""
    return np.array(tensor[0].detach().cpu().numpy())


def _observation_noise(manager: Any, group: str) -> dict[str, float]:
    """Return the half-width of each term's noise, under both the term's name and its function's."""
    half_widths = {}
    for name in manager.active_terms[group]:
        term = manager.get_term_cfg(group, name)
        if term.noise is None:
            continue
        sizes = [np.abs(getattr(term.noise, key, 0.0)).max() for key in ("n_min", "n_max", "std")]
        function_name = getattr(term.func, "__name__", name)
        half_widths[name] = float(max(sizes))
        half_widths[function_name] = half_widths[name]
    return half_widths


class MjlabRecorder(Recorder):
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
        self._env = env
        self._robot = env.scene[entity]
        self._group = group
        self._command = command
        if _first_env(self._robot.data.encoder_bias).any():
            raise Unsupported(f"{path}: encoder_bias: it would read as a wrong offset; remove that event to record")
        noise = _observation_noise(env.observation_manager, group)
        super().__init__(path, self._robot.joint_names, env.step_dt, golden=True, obs_noise=noise)

    def step(self, obs: Any, action: Any) -> Any:
        """Step the environment and record the step.

        Args:
            obs: The dict of observation groups that the environment last gave.
            action: The policy's action for those observations.

        Returns:
            What `env.step` returns.
        """
        env = self._env
        data = self._robot.data
        pose = (data.root_link_pos_w, data.root_link_quat_w, data.joint_pos)
        velocity = (data.root_link_lin_vel_w, data.root_link_ang_vel_b, data.joint_vel)
        row: dict[str, Any] = {
            "obs": _first_env(obs[self._group]),
            "action": _first_env(action),
            "command": _first_env(env.command_manager.get_command(self._command)),
            "qpos": np.concatenate([_first_env(part) for part in pose]),
            "qvel": np.concatenate([_first_env(part) for part in velocity]),
            "reset": int(env.episode_length_buf[0]) == 0,
        }
        step_physics = env.sim.step

        # The effort of the first physics step belongs to the recorded state. Later a reset may have cleared it.
        def step_physics_and_read_effort() -> None:
            step_physics()
            if "effort" not in row:
                row["target"] = _first_env(data.joint_pos_target)
                row["effort"] = _first_env(data.qfrc_actuator)

        env.sim.step = step_physics_and_read_effort
        try:
            outcome = env.step(action)
        finally:
            env.sim.step = step_physics
        self.add(**row)
        return outcome
