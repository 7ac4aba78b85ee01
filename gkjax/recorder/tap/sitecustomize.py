"""The tap of `gkjax record`, which Python loads before the user's script because this folder is on PYTHONPATH.

It watches MuJoCo's steps and the calls of the policy, stands in for the viewer, the keyboard and sleeping, and ends the
process after some simulated seconds. It runs in the script's own interpreter, so it needs only NumPy and Python 3.8.
"""

from __future__ import annotations

import atexit
import contextlib
import importlib.machinery
import importlib.util
import json
import os
import sys
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest import mock

if TYPE_CHECKING:
    from collections.abc import Callable

SETTINGS = "GKJAX_TAP"  # the variable that holds the file to write and the simulated seconds to record, as JSON
_MODEL_PREFIXES = ("body_", "jnt_", "dof_", "geom_", "pair_", "actuator_")
_LONGEST_WAIT_S = 60.0  # simulated, for the first call of a policy


def _model_values(model: Any) -> dict[str, Any]:
    """Return a copy of a model's numbers and options, by the names that MuJoCo gives them."""
    import numpy as np

    values = {name: getattr(model, name) for name in dir(model) if name.startswith(_MODEL_PREFIXES)}
    values.update({f"opt.{name}": getattr(model.opt, name) for name in dir(model.opt) if not name.startswith("_")})
    return {name: np.array(value) for name, value in values.items() if isinstance(value, (np.ndarray, int, float))}


def _arrays(value: Any) -> list[Any]:
    """Return flat copies of the arrays and tensors in a policy's arguments or results."""
    import numpy as np

    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)) and not all(isinstance(part, (int, float)) for part in value):
        return [array for part in value for array in _arrays(part)]
    if hasattr(value, "detach"):
        value = value.detach().cpu().numpy()
    return [np.array(value, float).ravel()]


class Tap:
    """Gathers the physics steps and the policy's calls of one script, and writes them as an archive."""

    def __init__(self, path: str, seconds: float) -> None:
        self._path = path
        self._seconds = seconds
        self._lock = threading.RLock()
        self._loaded: dict[int, tuple[Any, dict[str, Any], dict[str, Any]]] = {}  # by the model's id
        self._model: Any = None
        self._data: Any = None
        self._rows: dict[str, list[Any]] = {}
        self._networks: list[str] = []
        self._calls = 0
        self._steps = 0
        self._first_step = 0  # at which a policy was first called
        self._last_time = -1.0
        self._before: tuple[Any, Any] = (None, None)
        self._threads: set[int] = set()
        self.about: dict[str, Any] = {"mujoco": "", "silenced": False}

    def loaded(self, model: Any, origin: dict[str, Any]) -> None:
        """Note where a model came from, and its numbers before the script changes any."""
        self._loaded[id(model)] = (model, origin, _model_values(model))

    def _add(self, **values: Any) -> None:
        for name, value in values.items():
            self._rows.setdefault(name, []).append(value)

    def before_step(self, model: Any, data: Any) -> None:
        """Keep the state that a physics step begins from. A reset, or another simulation, ends the recording."""
        if self._calls and self._steps and (data is not self._data or data.time < self._last_time):
            self.finish("reset")
        self._model = model
        self._data = data
        self._last_time = data.time
        self._before = (data.qpos.copy(), data.qvel.copy())
        self._threads.add(threading.get_ident())

    def after_step(self) -> None:
        """Record a physics step, with the torques that acted in it."""
        with self._lock:
            torque = self._data.qfrc_actuator + self._data.qfrc_applied
            self._add(qpos=self._before[0], qvel=self._before[1], torque=torque, calls=self._calls)
            self._steps += 1
            elapsed = (self._steps - self._first_step) * self._model.opt.timestep
            if elapsed >= (self._seconds if self._calls else _LONGEST_WAIT_S):
                self.finish("done")

    def called(self, network: str, inputs: list[Any], outputs: list[Any]) -> None:
        """Record a call of a network, with the step before which it came."""
        with self._lock:
            if network not in self._networks:
                self._networks.append(network)
            if not self._calls:
                self._first_step = self._steps
            self._calls += 1
            self._threads.add(threading.get_ident())
            prefix = f"network{self._networks.index(network)}"
            self._add(**{f"{prefix}.step": self._steps, f"{prefix}.call": self._calls})
            self._add(**{f"{prefix}.in{index}": array for index, array in enumerate(inputs)})
            self._add(**{f"{prefix}.out{index}": array for index, array in enumerate(outputs)})

    @property
    def may_skip_sleep(self) -> bool:
        """Whether one thread does everything. Threads that pace each other by sleeping must go on doing so."""
        return bool(self._calls and self._steps) and self._threads == {threading.get_ident()}

    def write(self, ending: str) -> None:
        """Write what has been gathered, unless this is a process that neither simulates nor calls a policy."""
        import numpy as np

        if not self._steps and not self._calls:
            return
        regular = {name: rows for name, rows in self._rows.items() if len(set(map(np.shape, rows))) == 1}
        arrays: dict[str, Any] = {name: np.array(rows) for name, rows in regular.items()}
        origin: dict[str, Any] = {}
        if id(self._model) in self._loaded:
            _, origin, shipped = self._loaded[id(self._model)]
            for name, value in _model_values(self._model).items():
                if value.tobytes() != shipped[name].tobytes():
                    arrays[f"changed.{name}"] = np.array([shipped[name], value])
        meta = {"ending": ending, "networks": self._networks, "model": origin, **self.about}
        with self._lock, Path(self._path).open("wb") as stream:
            np.savez(stream, meta=json.dumps(meta), **arrays)

    def finish(self, ending: str) -> None:
        """Write the archive and end the process at once, whatever its threads are doing."""
        self.write(ending)
        os._exit(0)


def _wrap(owner: Any, name: str, around: Callable[..., Any], static: bool = False) -> None:
    """Replace a function with one that calls `around(original, ...)`."""
    original = getattr(owner, name)

    def wrapper(*args: Any, **keys: Any) -> Any:
        return around(original, *args, **keys)

    setattr(owner, name, staticmethod(wrapper) if static else wrapper)


def _tap_mujoco(tap: Tap, mujoco: Any) -> None:
    tap.about["mujoco"] = mujoco.__version__
    sensor_noise = int(getattr(mujoco.mjtEnableBit, "mjENBL_SENSORNOISE", 0))  # only old versions have it

    def loaded(model: Any, origin: dict[str, Any]) -> None:
        if model.opt.enableflags & sensor_noise:  # a noisy column would be a copy of no signal
            model.opt.enableflags &= ~sensor_noise
            tap.about["silenced"] = True
        tap.loaded(model, origin)

    def step(original: Any, m: Any, d: Any, nstep: int = 1) -> None:
        for _ in range(nstep):
            tap.before_step(m, d)
            original(m, d)
            tap.after_step()

    def from_path(original: Any, filename: Any, *others: Any, **keys: Any) -> Any:
        model = original(filename, *others, **keys)
        loaded(model, {"path": str(Path(filename).absolute())})
        return model

    def from_text(original: Any, xml: str, *others: Any, **keys: Any) -> Any:
        model = original(xml, *others, **keys)
        loaded(model, {"xml": xml, "folder": str(Path.cwd())})
        return model

    def from_spec(original: Any, spec: Any, *others: Any, **keys: Any) -> Any:
        model = original(spec, *others, **keys)
        with contextlib.suppress(Exception):  # not every spec can be written out, and the script must not notice
            loaded(model, {"xml": spec.to_xml(), "folder": str(Path(spec.modelfiledir).absolute())})
        return model

    _wrap(mujoco, "mj_step", step)
    _wrap(mujoco, "mj_step2", step)
    _wrap(mujoco.MjModel, "from_xml_path", from_path, static=True)
    _wrap(mujoco.MjModel, "from_xml_string", from_text, static=True)
    if hasattr(mujoco, "MjSpec"):
        _wrap(mujoco.MjSpec, "compile", from_spec)
    mujoco.viewer = _viewers(mujoco)
    mujoco.Renderer = lambda model, *_, **__: _window(mujoco, model)  # it needs OpenGL, even if it never draws


def _window(mujoco: Any, model: Any) -> Any:
    """Return a viewer that stays open and shows nothing."""
    window = mock.MagicMock(is_alive=True, cam=mujoco.MjvCamera(), opt=mujoco.MjvOption())
    window.__enter__.return_value = window
    window.__exit__.return_value = False
    window.user_scn = mujoco.MjvScene(model, 1000)
    window.perturb = window.pert = mujoco.MjvPerturb()
    window.is_running = lambda: True
    window.lock = contextlib.nullcontext
    window.sync = window.render = lambda *_, **__: None  # a mock would remember every call
    return window


def _viewers(mujoco: Any) -> Any:
    """Put a stand-in in the place of `mujoco.viewer`, and return it."""

    def launch(model: Any = None, data: Any = None, *, loader: Any = None, **_: Any) -> None:
        if loader:
            model, data = loader()
        data = data or mujoco.MjData(model)
        while True:  # the tap ends the process
            mujoco.mj_step(model, data)

    def passive(model: Any, *_: Any, **__: Any) -> Any:
        return _window(mujoco, model)

    viewer = mock.MagicMock(launch=launch, launch_passive=passive)
    viewer.launch_from_path = lambda path: launch(mujoco.MjModel.from_xml_path(path))
    sys.modules["mujoco.viewer"] = viewer
    return viewer


def _tap_onnxruntime(tap: Tap, onnxruntime: Any) -> None:
    def run(original: Any, session: Any, output_names: Any, input_feed: Any, *others: Any, **keys: Any) -> Any:
        inputs = _arrays([input_feed[own.name] for own in session.get_inputs()])
        outputs = original(session, output_names, input_feed, *others, **keys)
        tap.called(getattr(session, "gkjax_path", ""), inputs, _arrays(outputs))
        return outputs

    def opened(original: Any, session: Any, path_or_bytes: Any, *others: Any, **keys: Any) -> None:
        original(session, path_or_bytes, *others, **keys)
        session.gkjax_path = _path_of(path_or_bytes)

    _wrap(onnxruntime.InferenceSession, "run", run)
    _wrap(onnxruntime.InferenceSession, "__init__", opened)


def _tap_torch(tap: Tap, torch: Any) -> None:
    def load(original: Any, f: Any, *others: Any, **keys: Any) -> Any:
        module = original(f, *others, **keys)
        forward = module.forward
        path = _path_of(f)

        def tapped(*args: Any, **named: Any) -> Any:
            inputs = _arrays([*args, *named.values()])
            outputs = forward(*args, **named)
            tap.called(path, inputs, _arrays(outputs))
            return outputs

        vars(module)["forward"] = tapped
        return module

    _wrap(torch.jit, "load", load)


def _path_of(source: Any) -> str:
    """Return the absolute path of a file that is given by name or is open, or nothing for bytes."""
    name = source if isinstance(source, (str, os.PathLike)) else getattr(source, "name", None)
    return str(Path(name).absolute()) if name else ""


class _AfterImport:
    """An import hook that taps a library as soon as the script has imported it."""

    def __init__(self, tap: Tap) -> None:
        self._tap = tap
        self._waiting = {"mujoco": _tap_mujoco, "onnxruntime": _tap_onnxruntime, "torch": _tap_torch}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name == "mujoco_viewer":
            return importlib.machinery.ModuleSpec(name, self)  # type: ignore[arg-type]
        attach = self._waiting.pop(name, None)
        if attach is None:
            return None
        spec: Any = importlib.util.find_spec(name)
        self._waiting[name] = attach  # the script may only be asking whether the library is there

        def execute(original: Any, module: Any) -> None:
            original(module)
            attach(self._tap, module)

        if spec:
            _wrap(spec.loader, "exec_module", execute)
        return spec

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        mujoco = importlib.import_module("mujoco")
        module.MujocoViewer = lambda model, *_, **__: _window(mujoco, model)


def _run_the_hidden_sitecustomize() -> None:
    """Run the environment's own module of this name, if it has one."""
    others = [folder for folder in sys.path if Path(folder) != Path(__file__).parent]
    spec: Any = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def _install(settings: dict[str, Any]) -> None:
    tap = Tap(**settings)
    sys.meta_path.insert(0, _AfterImport(tap))
    _wrap(time, "sleep", lambda sleep, seconds: None if tap.may_skip_sleep else sleep(seconds))
    keyboard = mock.MagicMock()  # it needs a display, as the viewer does, and no key is pressed
    sys.modules.update({"pynput": keyboard, "pynput.keyboard": keyboard.keyboard})
    atexit.register(tap.write, "exit")
    _run_the_hidden_sitecustomize()


if __name__ == "sitecustomize" and SETTINGS in os.environ:
    _install(json.loads(os.environ[SETTINGS]))
