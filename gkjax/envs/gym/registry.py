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
    """Stands in for `mujoco.mjtJoint`, with plain integers."""

    def __getattr__(self, name: str) -> int:
        return int(getattr(mujoco.mjtJoint, name))


class _Mujoco:
    """Stands in for the module `mujoco` inside gymnasium-robotics.

    Its release 1.4.2 asserts that a NumPy integer is among MuJoCo's enums, which fails since MuJoCo 3.17.
    """

    mjtJoint = _JointTypes()

    def __getattr__(self, name: str) -> Any:
        value = getattr(mujoco, name)
        setattr(self, name, value)
        return value


def _register_robotics() -> None:
    with contextlib.redirect_stderr(io.StringIO()), warnings.catch_warnings():  # it prints news as it is imported
        warnings.simplefilter("ignore")
        from gymnasium_robotics.utils import mujoco_utils
    mujoco_utils.mujoco = _Mujoco()


def find_spec(name: str) -> Any:
    """Return the spec that is registered under a Gymnasium id, or refuse the id."""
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
    """Turn an error in the environment's own code into a refusal, since it is no bug in gkjax."""
    try:
        yield
    except GkjaxError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error!s:.300}"
        raise Unsupported(f"env: {name} failed to {action} ({cause}); make it run in Gymnasium first") from error


def make(spec: Any, max_steps: int | None = None) -> Any:
    """Make the environment of a spec, with a time limit in place of its own if one is given."""
    import gymnasium

    with blaming(spec.id, "start"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return gymnasium.make(spec, max_episode_steps=max_steps, disable_env_checker=True)


def spaces_of(env: Any) -> Spaces:
    """Return an environment's observation and action spaces, or refuse a kind of space that gkjax lacks."""
    from gymnasium import spaces

    def part(space: Any, key: str | None = None) -> Part:
        if isinstance(space, spaces.Discrete):
            return Part((int(space.n),), True, key)
        if not isinstance(space, spaces.Box):
            raise Unsupported(f"env: {env.spec.id} has a {type(space).__name__} space; wrap it to give Box or Discrete")
        return Part(space.shape, False, key)

    if isinstance(env.observation_space, spaces.Dict):
        observation = tuple(part(space, key) for key, space in env.observation_space.spaces.items())
    else:
        observation = (part(env.observation_space),)
    action = part(env.action_space)
    if action.discrete:
        return Spaces.unbounded(observation, action)
    low = env.action_space.low.astype(np.float32).ravel()
    high = env.action_space.high.astype(np.float32).ravel()
    return Spaces(observation, action, low, high)
