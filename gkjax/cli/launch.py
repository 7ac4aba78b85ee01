"""Composing the config with Hydra, and running its job or sweep."""

import contextlib
import dataclasses
import itertools
import math
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ValueType
from hydra.errors import HydraException, OverrideParseException
from hydra.types import RunMode
from omegaconf import MISSING, DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from gkjax import example
from gkjax.api.command import Command
from gkjax.cli.arguments import Invocation, literal
from gkjax.cli.job import complain, leave_refusal, run_job, used
from gkjax.core.errors import InvalidInput
from gkjax.core.files import conf_dir, data_dir
from gkjax.report.folder import OutputFolder

MAX_JOBS = 10_000
_CONFIG_ERRORS = (HydraException, OmegaConfBaseException)


def _register(command: Command) -> None:
    """Give Hydra the command's keys. Their values are checked by the API, as for any caller."""
    fields = [(key, Any, MISSING if f.is_required() else f.default) for key, f in command.keys.items()]
    ConfigStore.instance().store("command_keys", dataclasses.make_dataclass("Keys", fields))


def _keys(config: DictConfig) -> dict[str, Any]:
    OmegaConf.register_new_resolver("gkjax.example", lambda: str(example.SCENE.parent), replace=True)
    OmegaConf.register_new_resolver("gkjax.data", lambda: str(data_dir()), replace=True)
    missing = [str(key) for key in config if OmegaConf.is_missing(config, key)]
    if missing:
        raise InvalidInput(f"{', '.join(missing)}: missing; add {' '.join(f'{key}=...' for key in missing)}")
    try:
        keys: Any = OmegaConf.to_container(config, resolve=True)
    except OmegaConfBaseException as error:
        raise _refusal(error) from None
    return dict(keys)


def _keys_of_a_job(config: DictConfig, call: Invocation) -> dict[str, Any]:
    keys = _keys(config)
    if keys["out"] and not call.out:
        raise InvalidInput("out: a sweep takes it only from the command line; add out=DIR")
    for stand_in, (root, inner) in call.entries.items():
        given = keys[root] or {}
        if not isinstance(given, dict):
            raise InvalidInput(f"{root}: has no entry {inner}; write {root}=VALUE")
        keys[root] = given | {inner: keys.pop(stand_in)}
    return keys


def _refusal(error: Exception) -> InvalidInput:
    if isinstance(error, OverrideParseException):
        return InvalidInput(f"{error.override.lstrip('+')}: cannot be read; check its brackets, commas and quotes")
    if "Ambiguous value" in str(error):
        word = str(error).split("'")[1].lstrip("+")
        return InvalidInput(f"{word}: ambiguous; write a list as key=[a,b], or add -m to sweep over the values")
    if "launcher/submitit" in str(error):
        return InvalidInput("hydra/launcher: submitit is not installed; install gkjax with its slurm extra")
    first, *rest = str(error).strip().splitlines()
    return InvalidInput(f"config: {first} {rest[0] if first.endswith(':') and rest else ''}")


@contextlib.contextmanager
def _as_command_line(words: list[str]) -> Iterator[None]:
    """Hydra reads sys.argv, and exits 1 on a config error unless it is asked to raise."""
    argv = sys.argv
    was_set = "HYDRA_FULL_ERROR" in os.environ
    sys.argv = ["gkjax", *words]
    os.environ["HYDRA_FULL_ERROR"] = "1"
    try:
        yield
    finally:
        sys.argv = argv
        if not was_set:
            del os.environ["HYDRA_FULL_ERROR"]


def _fresh_folder(name: str) -> Path:
    return Path("outputs") / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"


def _count_jobs(overrides: list[str]) -> int | None:
    """Return how many jobs a sweep has, or None where the command line alone does not tell."""
    last = {own.get_key_element(): own for own in OverridesParser.create().parse_overrides(overrides)}
    sweeps = [own for own in last.values() if own.is_sweep_override()]
    if not sweeps or any(own.value_type in (ValueType.GLOB_CHOICE_SWEEP, ValueType.INTERVAL_SWEEP) for own in sweeps):
        return None
    count = math.prod(sum(1 for _ in itertools.islice(own.sweep_iterator(), MAX_JOBS + 1)) for own in sweeps)
    if not 0 < count <= MAX_JOBS:
        raise InvalidInput(f"-m: a sweep takes 1 to {MAX_JOBS} jobs; to vary seeds or physics, use seeds= or grid")
    return count


def _hydra(job: Callable[[DictConfig], None], root: Path, call: Invocation) -> None:
    mode = ["-m"] if call.multirun and not call.only_prints else []
    words = [*call.flags, *mode, f"hydra.sweep.dir={literal(str(root))}", *call.overrides]
    with _as_command_line(words):
        hydra.main(str(conf_dir()), "config", version_base="1.3")(job)()


def _launch_one(name: str, root: Path, call: Invocation) -> int:
    codes = []

    def job(config: DictConfig) -> None:
        try:
            if HydraConfig.get().mode == RunMode.MULTIRUN:
                raise InvalidInput("hydra.mode: a sweep needs -m on the command line; add it")
            keys = _keys(config)
        except InvalidInput as error:  # Hydra would add lines of its own
            codes.append(complain(leave_refusal(name, error, used(call.out))))
            return
        chosen = call.out or keys["out"]
        writes = chosen or name not in ("fetch", "zoo", "view")
        codes.append(run_job(name, keys, Path(chosen or root) if writes else None, bool(chosen), call.more))

    launcher = next((word for word in call.overrides if re.match(r"\+*hydra[./]launcher", word)), None)
    if launcher and not call.only_prints:
        raise InvalidInput(f"{launcher}: a launcher runs only sweeps; add -m")
    _hydra(job, root, call)
    return codes[0] if codes else 0


def _launch_sweep(name: str, root: Path, call: Invocation) -> int:
    from gkjax.cli.sweep import Sweep

    sweep = Sweep(name, root, _count_jobs(call.overrides))

    def job(config: DictConfig) -> None:
        state = HydraConfig.get()
        sweep.run_job(state.job.num, lambda: _keys_of_a_job(config, call), state.launcher)

    try:
        _hydra(job, root, call)
    except KeyboardInterrupt:
        if sweep.has_begun:
            sweep.report(call.more)
        raise
    except Exception as error:
        lines = str(error).strip().splitlines() or [type(error).__name__]
        if sweep.has_begun:
            print(f"gkjax: the launcher lost a job: {lines[0]}", file=sys.stderr)
        elif isinstance(error, _CONFIG_ERRORS):
            raise
        else:
            raise InvalidInput(f"hydra.launcher: no job started ({lines[-1]}); check its settings") from None
    return sweep.report(call.more).exit_code if sweep.has_begun else 0


def launch(name: str, command: Command, call: Invocation) -> int:
    """Compose the config, run the job or the sweep, and return the exit code."""
    from gkjax.report.write import report_names

    _register(command)
    root = call.out or _fresh_folder(name)
    try:
        if not call.multirun or call.only_prints:
            return _launch_one(name, root, call)
        folder = OutputFolder(root)
        with folder.claimed():
            if not command.reads_results:
                folder.set_reports_aside(jobs=True)
            folder.refuse_foreign(report_names(battery=False, trials=False))
            return _launch_sweep(name, root, call)
    except _CONFIG_ERRORS as error:
        raise _refusal(error) from None
