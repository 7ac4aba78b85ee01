"""From what the user typed to what Hydra's grammar accepts."""

import itertools
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

from gkjax.api.command import Command
from gkjax.core.errors import InvalidInput, suggest

_ALIASES = {
    "onnx": "policy",
    "candidate": "policy",
    "deploy": "contract",
    "yaml": "contract",
    "config": "contract",
    "mjcf": "scene",
}
_HYDRA_SWITCHES = ("--resolve", "--hydra-help")
_HYDRA_OPTIONS = {"--cfg": ("job", "hydra", "all"), "-c": ("job", "hydra", "all"), "--config-dir": (), "-cd": ()}
_BARE_PATH_KEYS = ("result", "trace", "results", "battery")
MULTIRUN = ("-m", "--multirun")


@dataclass
class Invocation:
    """A command line, sorted into what Hydra is given and what gkjax keeps for itself."""

    multirun: bool
    flags: list[str] = field(default_factory=list)
    overrides: list[str] = field(default_factory=list)
    out: Path | None = None
    more: bool = False  # print every finding and table
    folders: list[str] = field(default_factory=list)  # for `results`, the one key that takes several paths
    entries: dict[str, tuple[str, str]] = field(default_factory=dict)  # stand-in keys, and the entry that each is

    @property
    def only_prints(self) -> bool:
        """Whether Hydra is only asked to print something, and no job runs."""
        return not {"--cfg", "-c", "--hydra-help"}.isdisjoint(self.flags)


def literal(text: str) -> str:
    """Return `text` as a value that neither Hydra nor OmegaConf's interpolation reads anything into."""
    escaped = re.sub(r"(\\*)\$\{", lambda match: match[1] * 2 + "\\${", text)
    return str(QuotedString(escaped, Quote.single).with_quotes())


def _path(call: Invocation, key: str, value: str, sweep: bool) -> None:
    if len(value) > 1 and value[0] == value[-1] in "'\"" and not Path(value).exists():
        value = value[1:-1]  # the user quoted it for Hydra
        sweep = False
    if key == "out":
        if not value:
            raise InvalidInput("out: should be a path")
        call.out = Path(value).expanduser()
    elif key == "results" and not sweep:
        is_list = value.startswith("[") and value.endswith("]") and not Path(value).exists()
        call.folders += [part.strip().strip("'\"") for part in value[1:-1].split(",")] if is_list else [value]
    else:
        call.overrides.append(f"{key}=" + ",".join(map(literal, value.split(",") if sweep else [value])))


def _entry(call: Invocation, root: str, inner: str, value: str) -> None:
    """The whole of `inner` is one key of the dict `root`. A sweep keeps one override of a key, so it gets its own."""
    if call.multirun:
        stand_in = f"{root}_entry_{zlib.crc32(inner.encode())}"
        call.entries[stand_in] = (root, inner)
        call.overrides.append(f"++{stand_in}={value}")
    else:
        call.overrides.append(f"++{root}={{{inner}:{value}}}")


def _hydra_folder(call: Invocation, key: str, value: str) -> None:
    if key == "hydra.sweep.subdir" or "${" in value:
        raise InvalidInput(f"{key}: gkjax names its own folders; give a plain path as out=")
    _path(call, "out", value, sweep=False)


def _override(call: Invocation, command: Command, word: str) -> None:
    key, _, value = word.partition("=")
    key = key.lstrip("+")
    root, _, inner = key.partition(".")
    if key in ("hydra.run.dir", "hydra.sweep.dir", "hydra.sweep.subdir"):
        _hydra_folder(call, key, value)
    elif key == "more":
        if value.lower() not in ("true", "false"):
            raise InvalidInput(f"more: should be true or false, not {value}")
        call.more = value.lower() == "true"
    elif root.split("/")[0] == "hydra" or (root == "setup" and "scene" in command.keys):
        call.overrides.append(word)
    elif root not in command.keys:
        raise InvalidInput(f"{root}: unknown key; {suggest(root, command.keys)}")
    elif key in command.paths:
        _path(call, key, value, call.multirun)
    elif inner and (root != "set" or not re.fullmatch(r"[\w.]+", inner, re.ASCII)):
        _entry(call, root, inner, value)
    else:
        call.overrides.append(f"++{key}={value}")


def _flag(call: Invocation, command: Command, word: str, rest: Iterator[str]) -> None:
    flag, equals, value = word.partition("=")
    if flag in _HYDRA_SWITCHES:
        call.flags.append(flag)
        return
    name = flag.lstrip("-").replace("-", "_")
    key = "battery" if name == "config" and "battery" in command.keys else _ALIASES.get(name, name)
    if flag not in _HYDRA_OPTIONS and key not in command.paths:
        hint = f"write {key}=VALUE" if key in command.keys else suggest(flag, [f"--{path}" for path in command.paths])
        raise InvalidInput(f"{flag}: unknown option; {hint}")
    if not equals:
        value = next(rest, "")
    if not value:
        raise InvalidInput(f"{flag}: needs a value after it")
    if flag not in _HYDRA_OPTIONS:
        _path(call, key, value, sweep=False)
    elif _HYDRA_OPTIONS[flag] and value not in _HYDRA_OPTIONS[flag]:
        raise InvalidInput(f"{flag}: {suggest(value, _HYDRA_OPTIONS[flag])}")
    else:
        call.flags += [flag, value]


def split_script(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return gkjax's own words, and those after `--`, which are the command line of the user's script."""
    own = list(itertools.takewhile(lambda word: word != "--", words))
    return own, list(words[len(own) + 1 :])


def out_of(words: Sequence[str]) -> Path | None:
    """Return the output folder of a command line that may be wrong in other ways, unless it only asks to print."""
    words, _ = split_script(words)
    if any(word.partition("=")[0] in ("--cfg", "-c", "--hydra-help") for word in words):
        return None
    folders = [word.partition("=")[2] for word in words if word.startswith(("out=", "--out="))]
    folders += [word for before, word in itertools.pairwise(words) if before == "--out"]
    return Path(folders[-1]).expanduser() if folders and folders[-1] else None


def parse(command: Command, words: Sequence[str]) -> Invocation:
    """Sort the words that follow the command's name, and refuse any that the command does not take."""
    words, script = split_script(words)
    call = Invocation(multirun=any(word in MULTIRUN for word in words))
    if script and "script" not in command.keys:
        raise InvalidInput("--: only record takes a command line after it; remove it")
    if script:
        call.overrides.append(f"script=[{','.join(map(literal, script))}]")
    rest = iter([word for word in words if word not in MULTIRUN])
    bare = next((key for key in _BARE_PATH_KEYS if key in command.paths), None)
    if command.function.__name__ == "doctor":
        bare = "policy"  # it may be a folder
    for word in rest:
        if word.startswith("-"):
            _flag(call, command, word, rest)
        elif re.match(r"\+{0,2}[\w.*/@-]+=", word) and not (bare and Path(word).exists()):
            _override(call, command, word)
        elif bare:
            _path(call, bare, word, sweep=False)
        elif "action" in command.keys:
            call.overrides.append(f"action={literal(word)}")
        else:
            raise InvalidInput(f"{word}: not a key=value pair; put quotes around a value that holds spaces")
    if call.folders:
        call.overrides.append(f"results=[{','.join(map(literal, call.folders))}]")
    return call
