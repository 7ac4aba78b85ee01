"""Composing the config with Hydra, and running its job or sweep.

Hydra drops what a job returns, and a launcher may run it in another process. So each job of a sweep leaves
its exit code in a file, and the parent reads them all.
"""

import contextlib
import dataclasses
import os
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, OverrideParseException
from hydra.types import RunMode
from omegaconf import MISSING, DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from gkjax import example
from gkjax.api.command import Command
from gkjax.cli.arguments import Invocation, literal
from gkjax.cli.job import complain, run_job
from gkjax.errors import InvalidInput
from gkjax.files import check_writable, conf_dir, data_dir, write_text
from gkjax.result import EXIT_BUG

_WORST_FIRST = (EXIT_BUG, 2, 6, 1, 3, 4, 5, 0)


def _register(command: Command) -> None:
    """The structured config. It fixes the keys; their values are checked by the API, as for any caller."""
    fields = [(key, Any, MISSING if f.is_required() else f.default) for key, f in command.keys.items()]
    ConfigStore.instance().store("command_keys", dataclasses.make_dataclass("Keys", fields))


def _keys(config: DictConfig) -> dict[str, Any]:
    OmegaConf.register_new_resolver("gkjax.example", lambda: str(example.SCENE.parent), replace=True)
    OmegaConf.register_new_resolver("gkjax.data", lambda: str(data_dir()), replace=True)
    if missing := [str(key) for key in config if OmegaConf.is_missing(config, key)]:
        raise InvalidInput(f"{', '.join(missing)}: missing; add {' '.join(f'{key}=...' for key in missing)}")
    try:
        keys: Any = OmegaConf.to_container(config, resolve=True)
    except OmegaConfBaseException as error:
        raise _refusal(error) from None
    return dict(keys)


def _refusal(error: Exception) -> InvalidInput:
    if isinstance(error, OverrideParseException):
        return InvalidInput(f"{error.override.lstrip('+')}: cannot be read; check its brackets, commas and quotes")
    if "Ambiguous value" in str(error):
        word = str(error).split("'")[1].lstrip("+")
        return InvalidInput(f"{word}: ambiguous; write a list as key=[a,b], or add -m to sweep over the values")
    first, *rest = str(error).strip().splitlines()
    return InvalidInput(f"config: {first} {rest[0] if first.endswith(':') and rest else ''}")


@contextlib.contextmanager
def _as_command_line(words: list[str]) -> Iterator[None]:
    """Hydra reads sys.argv, and exits 1 on a config error unless it is asked to raise."""
    argv, environ = sys.argv, os.environ.copy()
    sys.argv, os.environ["HYDRA_FULL_ERROR"] = ["gkjax", *words], "1"
    try:
        yield
    finally:
        sys.argv = argv
        if "HYDRA_FULL_ERROR" not in environ:
            del os.environ["HYDRA_FULL_ERROR"]


def _fresh_folder(name: str) -> Path:
    stem = Path("outputs") / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    return stem.with_name(f"{stem.name}-{os.getpid()}")


def launch(name: str, command: Command, call: Invocation) -> int:
    _register(command)
    root, given = call.out or _fresh_folder(name), call.out is not None
    ledger, codes = root.absolute() / f".exit-codes-{os.getpid()}", []
    if call.multirun:
        check_writable(root)

    def job(config: DictConfig) -> None:
        state = HydraConfig.get()
        swept = state.mode == RunMode.MULTIRUN
        try:
            keys = _keys(config)
            out = root / str(state.job.num) if swept else root if given else Path(keys["out"] or root)
            chosen = given or swept or keys["out"] is not None
            if swept:
                print(f"job {state.job.num}: {state.job.override_dirname.replace('++', '')}", flush=True)
            code = run_job(name, keys, out if chosen or name != "fetch" else None, chosen)
        except InvalidInput as error:
            code = complain(error)
        if swept:
            write_text(ledger / str(state.job.num), str(code))
        codes.append(code)

    words = [*call.flags, *["-m"] * call.multirun, f"hydra.sweep.dir={literal(str(root))}", *call.overrides]
    try:
        with _as_command_line(words):
            hydra.main(str(conf_dir()), "config", version_base="1.3")(job)()
        codes += [int(file.read_text()) for file in ledger.glob("*")]
    except (HydraException, OmegaConfBaseException) as error:
        raise _refusal(error) from None
    finally:
        shutil.rmtree(ledger, ignore_errors=True)
    return min(codes, key=_WORST_FIRST.index, default=0)
