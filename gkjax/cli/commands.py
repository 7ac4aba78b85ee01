"""The commands, and their help."""

import json

import gkjax
from gkjax.api.command import COMMANDS, Command

_FOOTER = """
Keys are given as key=value, and a path also as --key PATH. `-m key=a,b` runs a sweep, and `--cfg job`
prints the config. Exit codes: 0 pass, 1 contract or a failed check, 2 invalid input, 3 physics,
4 policy under task, 5 undecided or a failure observed, 6 unsupported, 70 a bug in gkjax."""


def commands() -> dict[str, Command]:
    for module, names in gkjax._HOMES.items():
        if module.startswith("api."):
            getattr(gkjax, names[0])
    return {name: COMMANDS[name] for names in gkjax._HOMES.values() for name in names if name in COMMANDS}


def _purpose(command: Command) -> str:
    return (command.function.__doc__ or "").splitlines()[0]


def overview() -> str:
    lines = [f"  {name:10}{_purpose(command)}" for name, command in commands().items()]
    return "\n".join(
        ["usage: gkjax COMMAND key=value ...", "", *lines, "", "gkjax COMMAND --help lists its keys.", _FOOTER]
    )


def usage(name: str) -> str:
    command, lines = commands()[name], []
    for key, field in command.keys.items():
        default = "" if field.default is None or field.is_required() else json.dumps(field.default).strip('"')
        shown = "PATH" if key in command.paths else default.replace(" ", "")
        lines.append(f"  {f'{key}={shown}':26} {field.description}{' (required)' * field.is_required()}")
    if {"policy", "contract", "scene"} <= command.keys.keys():
        lines.append(f"  {'setup=':26} a config group that gives the three files: biped or g1")
    return "\n".join([f"usage: gkjax {name} key=value ...", "", _purpose(command), "", *lines, _FOOTER])
