"""Finding and making a registered Gymnasium environment. An id never names a module to import."""

import contextlib
import importlib.util
import io
import warnings
from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

from gkjax.core.errors import GkjaxError, InvalidInput, Unsupported, suggest
from gkjax.policy.spaces import Part, Spaces

_INSTALL = "install gkjax with its gym extra"


class _JointTypes:
    """`mujoco.mjtJoint` as plain integers."""

    def __getattr__(self, name: str) -> int:
        return int(getattr(mujoco.mjtJoint, name))


class _Mujoco:
    """gymnasium-robotics 1.4.2 asserts that a NumPy integer is among MuJoCo's enums, which fails since 3.17."""

    mjtJoint = _JointTypes()

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, value := getattr(mujoco, name))
        return value


def _register_robotics() -> None:
    with contextlib.redirect_stderr(io.StringIO()), warnings.catch_warnings():  # it prints news as it is imported
        warnings.simplefilter("ignore")
        from gymnasium_robotics.utils import mujoco_utils
    mujoco_utils.mujoco = _Mujoco()


def find_spec(name: str) -> Any:
    try:
        import gymnasium
    except ImportError:
        raise Unsupported(f"env: {name} needs Gymnasium; {_INSTALL}") from None
    if ":" in name:
        raise InvalidInput(f"env: {name} would import a module; register the environment in Python, and give its id")
    robotics = importlib.util.find_spec("gymnasium_robotics")
    known = gymnasium.registry.get(name)
    if robotics and (not known or str(known.entry_point).startswith("gymnasium_robotics")):
        _register_robotics()
    if name not in gymnasium.registry:
        more = "" if robotics else f" For Fetch and its kin, {_INSTALL}"
        raise InvalidInput(f"env: {name} is not registered; {suggest(name, gymnasium.registry)}{more}")
    return gymnasium.registry[name]


@contextlib.contextmanager
def blaming(name: str, action: str) -> Iterator[None]:
    """An environment's own error is no bug of gkjax's."""
    try:
        yield
    except GkjaxError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error!s:.300}"
        raise Unsupported(f"env: {name} failed to {action} ({cause}); make it run in Gymnasium first") from error


def make(spec: Any, max_steps: int | None = None) -> Any:
    import gymnasium

    with blaming(spec.id, "start"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return gymnasium.make(spec, max_episode_steps=max_steps, disable_env_checker=True)


def spaces_of(env: Any) -> Spaces:
    from gymnasium import spaces

    def part(space: Any, key: str | None = None) -> Part:
        if isinstance(space, spaces.Discrete):
            return Part((int(space.n),), True, key)
        if not isinstance(space, spaces.Box):
            raise Unsupported(f"env: {env.spec.id} has a {type(space).__name__} space; wrap it to give Box or Discrete")
        return Part(space.shape, False, key)

    seen, done = env.observation_space, env.action_space
    observation = tuple(part(v, k) for k, v in seen.spaces.items()) if isinstance(seen, spaces.Dict) else (part(seen),)
    if (action := part(done)).discrete:
        return Spaces.unbounded(observation, action)
    return Spaces(observation, action, done.low.astype(np.float32).ravel(), done.high.astype(np.float32).ravel())
