"""What every command does around its own work: check the keys, word the answer, stamp the manifest, write the files.

To add a command, write a function with `@command` in a new module of this package, and list it in `_HOMES` in
`gkjax/__init__.py`. The command line's keys and help come from its signature. It returns a `Study`, which is laid out
by the module of its name in `report/views` if there is one, and by a generic view if not.
"""

import contextlib
import dataclasses
import functools
import inspect
import os
import platform
import sys
import time
import typing
from collections.abc import Callable, Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple, ParamSpec

from pydantic import BaseModel, ConfigDict, ValidationError, create_model
from pydantic.fields import FieldInfo

from gkjax.api.inputs import Answer, clear_up, fingerprint
from gkjax.api.keys import PATH_MARK
from gkjax.core.errors import InvalidInput
from gkjax.core.findings.outputs import NO_PICTURE
from gkjax.core.result import Result
from gkjax.core.schema import explain
from gkjax.policy.policy import Policy
from gkjax.report.folder import RESULT, OutputFolder
from gkjax.report.views import to_result
from gkjax.report.wording import merged

P = ParamSpec("P")
_PACKAGES = ("gkjax", "jax", "mujoco", "mujoco-mjx", "numpy", "onnxruntime")


def _holds_path(annotation: Any) -> bool:
    return annotation is PATH_MARK or any(map(_holds_path, typing.get_args(annotation)))


class Command(NamedTuple):
    """A registered command."""

    function: Callable[..., Result]  # the public function
    model: type[BaseModel]  # of its keys
    work: Callable[..., Answer]  # takes checked keys, and writes no result

    def checked(self, given: Mapping[str, Any], origin: str = "") -> dict[str, Any]:
        """Return every key, with the defaults filled in. `origin` opens the message of a refusal."""
        try:
            return dict(self.model.model_validate(given))
        except ValidationError as error:
            raise InvalidInput(origin + explain(error, list(self.model.model_fields))) from None

    @property
    def keys(self) -> dict[str, FieldInfo]:
        """The keys that a command line can give."""
        return {name: field for name, field in self.model.model_fields.items() if name != "progress"}

    @property
    def reads_results(self) -> bool:
        """Whether the command takes the folders that other commands wrote."""
        return not self.keys.keys().isdisjoint(("result", "results"))

    @property
    def paths(self) -> list[str]:
        """The keys whose values are paths."""
        return [name for name, own in self.keys.items() if PATH_MARK in own.metadata or _holds_path(own.annotation)]


COMMANDS: dict[str, Command] = {}


def _keys_model(function: Callable[..., Answer]) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            (shared,) = typing.get_args(parameter.annotation)
            fields |= typing.get_type_hints(shared, include_extras=True)
        else:
            fields[name] = (parameter.annotation, ... if parameter.default is parameter.empty else parameter.default)
    return create_model(function.__name__, __config__=ConfigDict(extra="forbid", defer_build=True), **fields)


def _shown(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(item, Path) for item in value):
        return list(map(_shown, value))
    if isinstance(value, Path):
        return str(value.absolute())
    if isinstance(value, Policy):
        return value.name
    return getattr(value, "__qualname__", type(value).__qualname__) if callable(value) else value


def config_of(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keys as the manifest holds them. A policy or a function from Python leaves only its name."""
    return {name: _shown(value) for name, value in keys.items() if name != "progress"}


def stamp(result: Result, config: Mapping[str, Any], seconds: float) -> Result:
    """Return the result with its findings merged, and with the keys, the versions and the time in its manifest."""
    versions = {"python": platform.python_version()} | {name: metadata.version(name) for name in _PACKAGES}
    versions |= result.manifest.get("versions", {})
    manifest = {"engine": None, "device": "cpu", "inputs": {}, **result.manifest}
    for name in ("also", "encoder"):
        if config.get(name):
            manifest["inputs"] = {**manifest["inputs"], name: fingerprint(config[name])}
    manifest |= {"versions": versions, "config": config, "wall_s": round(seconds, 3)}
    return dataclasses.replace(result, findings=merged(result.findings), manifest=manifest)


def _loading_ahead(scene: Path | None) -> contextlib.AbstractContextManager[None]:
    if scene is None:
        return contextlib.nullcontext()
    from gkjax.sim.scene import loading_ahead

    return loading_ahead(scene)


def _reads_from(folder: OutputFolder, keys: Mapping[str, Any]) -> bool:
    """Say whether the result in the output folder may be one that the command was given to read."""
    given = [*keys.get("results", ()), *filter(None, [keys.get("result")])]
    places = {folder.path.resolve(), (folder.path / RESULT).resolve()}
    return any(path.resolve() in places for path in given) or (bool(given) and folder.holds_a_shard())


@contextlib.contextmanager
def _in_its_folder(keys: Mapping[str, Any]) -> Iterator[None]:
    """Claim the output folder and set its earlier reports aside, before anything else can go wrong."""
    from gkjax.report.write import report_names

    if not keys["out"]:
        yield
        return
    folder = OutputFolder(keys["out"])
    with folder.claimed():
        if not _reads_from(folder, keys):
            folder.set_reports_aside()
        folder.refuse_foreign(report_names(battery="battery" in keys, trials="engine" in keys))
        yield


def _with_its_pictures(result: Result) -> Result:
    """Draw the result's pictures. A study that has finished is not lost because its robot cannot be drawn."""
    try:
        return dataclasses.replace(result, _pictures=tuple(result._pictures))
    except Exception as error:
        if os.environ.get("GKJAX_DEBUG") == "1":
            raise
        reason = f"{type(error).__name__}: {error}".splitlines()[0]
        return dataclasses.replace(result, findings=[*result.findings, NO_PICTURE(reason=reason)], _pictures=())


def _answer(own: Command, keys: dict[str, Any]) -> Result:
    """Do a command's work with checked keys, and write its files."""
    from gkjax.report.write import write_copies, write_result

    out = keys["out"]
    with _in_its_folder(keys):
        began = time.monotonic()
        with _loading_ahead(keys.get("scene")):
            result = to_result(own.work(**keys))
        is_own = result.command == own.work.__name__  # a merge's result is that of the study that was split
        config = (config_of(keys) if is_own else {}) | result.manifest.get("config", {})
        is_seen = out or "report.html" in result.manifest.get("reports", {}) or "ipykernel" in sys.modules
        result = _with_its_pictures(result) if is_seen else dataclasses.replace(result, _pictures=())
        result = stamp(result, config, time.monotonic() - began)
        if out:
            result = write_result(result, out)
            clear_up(out, result.manifest)
        write_copies(result, out)
    return result


def command(function: Callable[P, Answer]) -> Callable[P, Result]:
    """Register `function` as a command, and return the public function that wraps it.

    `function` is called with every key, checked and with its default filled in. Its `**keys` must be `OutputKeys`
    or derive from them.
    """
    parameters = inspect.signature(function).parameters
    positional = [name for name, own in parameters.items() if own.kind is own.POSITIONAL_OR_KEYWORD]

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> Result:
        if len(args) > len(positional) or kwargs.keys() & positional[: len(args)]:
            raise TypeError(f"{function.__name__}() takes only {', '.join(positional)} by position, once each")
        return _answer(registered, registered.checked(dict(zip(positional, args)) | kwargs))

    call.__signature__ = inspect.signature(function).replace(return_annotation=Result)  # type: ignore[attr-defined]
    call.__annotations__ = function.__annotations__ | {"return": Result}
    registered: Command = Command(call, _keys_model(function), function)
    COMMANDS[function.__name__] = registered
    return call
