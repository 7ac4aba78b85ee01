"""Small batteries, and a registered environment whose episodes are easy to work out by hand."""

import gymnasium
import numpy as np
import yaml
from gymnasium import spaces

from gkjax import example

PENDULUM = {"env": "InvertedPendulum-v5", "max_steps": 50, "success": {"type": "min_length", "value": 50}}
SLIDER = {"env": "Slider-v0", "success": {"type": "info_flag", "key": "is_success"}}
BIPED = {
    "policy": str(example.POLICY),
    "scene": str(example.SCENE),
    "contract": str(example.CONTRACT),
    "task": {"command": [0.5, 0, 0], "seconds": 2},
    "success": {"type": "upright"},
}


class Slider(gymnasium.Env):
    """A point that moves by its action. It succeeds if it ends within 0.1 of the goal."""

    observation_space = spaces.Dict(desired_goal=spaces.Box(-9, 9, (1,)), observation=spaces.Box(-9, 9, (1,)))
    action_space = spaces.Box(-1, 1, (1,))

    def _seen(self):
        return {"desired_goal": np.float32([self.goal]), "observation": np.float32([self.x])}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.goal = 0.0, self.np_random.uniform(-1, 1)
        return self._seen(), {}

    def step(self, action):
        self.x += float(action[0])
        miss = abs(self.x - self.goal)
        return self._seen(), -miss, False, False, {"is_success": miss < 0.1, "speed": action, "goal": self.goal}


gymnasium.register("Slider-v0", Slider, max_episode_steps=4)


def seek(obs):
    return obs["desired_goal"] - obs["observation"]


def balance(obs):
    return [0.3 * obs[0] + 6 * obs[1] + 0.5 * obs[2] + obs[3]]


def battery(folder, base, **sections):
    (path := folder / "battery.yaml").write_text(yaml.safe_dump(base | sections, sort_keys=False))
    return path


def checks(result):
    return {check["name"]: check for check in result.summary["checks"]}
