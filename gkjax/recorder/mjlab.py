"""Recording a golden trace from an mjlab environment. It imports neither mjlab nor PyTorch."""

import os
from typing import Any

import numpy as np

from gkjax.core.errors import Unsupported
from gkjax.recorder.writer import Recorder


def _first(tensor: Any) -> np.ndarray:
    return np.array(tensor[0].detach().cpu().numpy())


def _noise(manager: Any, group: str) -> dict[str, float]:
    """The half-width of each term's noise, under both the term's name and its function's."""
    found: dict[str, float] = {}
    for name in manager.active_terms[group]:
        term = manager.get_term_cfg(group, name)
        if term.noise is not None:
            size = max(float(np.abs(getattr(term.noise, key, 0.0)).max()) for key in ("n_min", "n_max", "std"))
            found |= dict.fromkeys((name, getattr(term.func, "__name__", name)), size)
    return found


class MjlabRecorder(Recorder):
    """Records environment 0 of a `ManagerBasedRlEnv`. Call `step(obs, action)` in place of `env.step(action)`."""

    def __init__(
        self,
        env: Any,
        path: str | os.PathLike[str],
        *,
        entity: str = "robot",
        group: str = "actor",
        command: str = "twist",
    ) -> None:
        self._env, self._robot, self._group, self._command = env, env.scene[entity], group, command
        if _first(self._robot.data.encoder_bias).any():
            raise Unsupported(f"{path}: encoder_bias: it would read as a wrong offset; remove that event to record")
        noise = _noise(env.observation_manager, group)
        super().__init__(path, self._robot.joint_names, env.step_dt, golden=True, obs_noise=noise)

    def step(self, obs: Any, action: Any) -> Any:
        """`obs` is the dict of groups that the environment last gave. Returns what `env.step` does."""
        env, data = self._env, self._robot.data
        pose = (data.root_link_pos_w, data.root_link_quat_w, data.joint_pos)
        velocity = (data.root_link_lin_vel_w, data.root_link_ang_vel_b, data.joint_vel)
        row: dict[str, Any] = {
            "obs": _first(obs[self._group]),
            "action": _first(action),
            "command": _first(env.command_manager.get_command(self._command)),
            "qpos": np.concatenate([_first(part) for part in pose]),
            "qvel": np.concatenate([_first(part) for part in velocity]),
            "reset": int(env.episode_length_buf[0]) == 0,
        }
        advance = env.sim.step

        def watch_first_substep() -> None:
            """Only then is the effort that of the row's own state; by the step's end a reset may have wiped it."""
            advance()
            if "effort" not in row:
                row.update(target=_first(data.joint_pos_target), effort=_first(data.qfrc_actuator))

        env.sim.step = watch_first_substep
        try:
            outcome = env.step(action)
        finally:
            env.sim.step = advance
        self.add(**row)
        return outcome
