"""What every command does around its own work: check the keys, stamp the manifest, write the files."""

import contextlib
import dataclasses
import functools
import inspect
import platform
import time
import typing
from collections.abc import Callable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple, ParamSpec

from pydantic import BaseModel, ConfigDict, ValidationError, create_model
from pydantic.fields import FieldInfo

from gkjax.api.inputs import fingerprint
from gkjax.api.keys import PATH_MARK
from gkjax.api.resuming import clear_up
from gkjax.core.errors import InvalidInput
from gkjax.core.files import check_writable
from gkjax.core.result import Result
from gkjax.core.schema import explain
from gkjax.policy.policy import Policy

P = ParamSpec("P")
_PACKAGES = ("gkjax", "jax", "mujoco", "mujoco-mjx", "numpy", "onnxruntime")


def _holds_path(annotation: Any) -> bool:
    return annotation is PATH_MARK or any(map(_holds_path, typing.get_args(annotation)))


class Command(NamedTuple):
    function: Callable[..., Result]
    model: type[BaseModel]  # of its keys
    work: Callable[..., Result]  # takes checked keys, and writes no result

    def checked(self, given: Mapping[str, Any], origin: str = "") -> dict[str, Any]:
        """Every key, with defaults filled in."""
        try:
            return dict(self.model.model_validate(given))
        except ValidationError as error:
            raise InvalidInput(origin + explain(error, list(self.model.model_fields))) from None

    @property
    def keys(self) -> dict[str, FieldInfo]:
        """Those that a command line can give."""
        return {name: field for name, field in self.model.model_fields.items() if name != "progress"}

    @property
    def paths(self) -> list[str]:
        return [name for name, f in self.keys.items() if PATH_MARK in f.metadata or _holds_path(f.annotation)]


COMMANDS: dict[str, Command] = {}


def _keys_model(function: Callable[..., Result]) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            (shared,) = typing.get_args(parameter.annotation)
            fields |= typing.get_type_hints(shared, include_extras=True)
        else:
            fields[name] = (parameter.annotation, ... if parameter.default is parameter.empty else parameter.default)
    return create_model(function.__name__, __config__=ConfigDict(extra="forbid", defer_build=True), **fields)


def _shown(value: Any) -> Any:
    """A key as the manifest holds it. A policy or function from Python leaves only its name."""
    if isinstance(value, Path):
        return str(value.absolute())
    if isinstance(value, Policy):
        return value.name
    return getattr(value, "__qualname__", type(value).__qualname__) if callable(value) else value


def config_of(keys: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _shown(value) for name, value in keys.items() if name != "progress"}


def stamp(result: Result, config: Mapping[str, Any], seconds: float) -> Result:
    versions = {"python": platform.python_version()} | {name: metadata.version(name) for name in _PACKAGES}
    versions |= result.manifest.get("versions", {})
    manifest = {"engine": None, "device": "cpu", "inputs": {}, **result.manifest}
    for name in ("also", "encoder"):
        if config.get(name):
            manifest["inputs"] = {**manifest["inputs"], name: fingerprint(config[name])}
    return dataclasses.replace(
        result, manifest=manifest | {"versions": versions, "config": config, "wall_s": round(seconds, 3)}
    )


def _loading_ahead(scene: Path | None) -> contextlib.AbstractContextManager[None]:
    if scene is None:
        return contextlib.nullcontext()
    from gkjax.sim.scene import loading_ahead

    return loading_ahead(scene)


def command(function: Callable[P, Result]) -> Callable[P, Result]:
    """Register `function` as a command. It is called with every key, checked, and with defaults filled in."""
    model = _keys_model(function)
    positional = [n for n, p in inspect.signature(function).parameters.items() if p.kind is p.POSITIONAL_OR_KEYWORD]

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> Result:
        from gkjax.report.write import write_copies, write_result

        if len(args) > len(positional) or kwargs.keys() & positional[: len(args)]:
            raise TypeError(f"{function.__name__}() takes only {', '.join(positional)} by position, once each")
        keys = own.checked(dict(zip(positional, args)) | kwargs)
        if keys["out"]:
            check_writable(keys["out"])
        began = time.monotonic()
        with _loading_ahead(keys.get("scene")):
            result = own.work(**keys)
        is_own = result.command == function.__name__  # a merge's result is that of the study that was split
        config = config_of(keys) if is_own else result.manifest["config"]
        result = stamp(result, config, time.monotonic() - began)
        if keys["out"]:
            write_result(result, keys["out"])
            clear_up(keys["out"], result.manifest)
        write_copies(result)
        return result

    own = COMMANDS[function.__name__] = Command(call, model, function)
    return call
