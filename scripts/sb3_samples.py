"""Write tests/samples/sb3: tiny untrained zips, and the actions that Stable-Baselines3 itself gives for them.

It needs stable-baselines3, and not gkjax.
"""

import io
import json
import re
import zipfile
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import A2C, PPO, SAC, TD3
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

FOLDER = Path(__file__).parents[1] / "tests/samples/sb3"
BOX = spaces.Box(-5, 5, (3,))
DICT = spaces.Dict(observation=BOX, goal=spaces.Box(-np.inf, np.inf, (2, 2), np.float64), mode=spaces.Discrete(3))
ACTION = spaces.Box(np.float32([-1, 0]), np.float32([2, 0.5]))
MODELS = {
    "ppo": (PPO, BOX, ACTION, {}),
    "ppo_dict": (PPO, DICT, ACTION, {"activation_fn": torch.nn.ELU}),
    "a2c_discrete": (A2C, BOX, spaces.Discrete(4), {}),
    "sac_dict": (SAC, DICT, ACTION, {}),
    "td3": (TD3, BOX, ACTION, {}),
}


class Noise(gymnasium.Env):
    def __init__(self, observation_space: Any, action_space: Any) -> None:
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, **_: Any) -> Any:
        return self.observation_space.sample(), {}

    def step(self, action: Any) -> Any:
        return self.observation_space.sample(), 0.0, False, False, {}


def save(model: Any, path: Path) -> None:
    """Without the pickled fields and the system's description, which hold paths."""
    model.save(whole := io.BytesIO())
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target:
        for name in sorted(set(source.namelist()) - {"system_info.txt"}):
            content = source.read(name)
            target.writestr(name, re.sub(rb'(":serialized:": ")[^"]*', rb"\1", content) if name == "data" else content)


def main() -> None:
    expected = {}
    for name, (algorithm, seen, done, options) in MODELS.items():
        seen.seed(0)
        env = VecNormalize(
            DummyVecEnv([lambda s=seen, d=done: Noise(s, d)]),
            clip_obs=1.5,
            norm_obs_keys=["goal"] if seen is DICT else None,
        )
        kind = "MultiInputPolicy" if seen is DICT else "MlpPolicy"
        model = algorithm(kind, env, policy_kwargs={"net_arch": [5, 4], **options}, seed=0)
        for weight in model.policy.parameters():
            torch.nn.init.normal_(weight, std=0.5)
        for _ in range(9):
            env.reset()
        save(model, FOLDER / f"{name}.zip")
        samples = [seen.sample() for _ in range(6)]
        expected[name] = {"obs": [spaces.flatten(seen, obs).tolist() for obs in samples]}
        expected[name]["action"] = [model.predict(obs, deterministic=True)[0].tolist() for obs in samples]
        if algorithm is PPO:
            env.save(FOLDER / f"{name}.pkl")
            normalised = map(env.normalize_obs, samples)
            expected[name]["normalised"] = [model.predict(obs, deterministic=True)[0].tolist() for obs in normalised]
    (FOLDER / "actions.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
