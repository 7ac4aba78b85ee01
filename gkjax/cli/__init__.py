"""The command line: from Hydra's config to one call of the public API. Nothing else imports Hydra.

This module lists the commands and words their help, which needs neither Hydra nor JAX.
"""

import json

from pydantic.fields import FieldInfo

import gkjax
from gkjax.api.command import COMMANDS, Command

_FOOTER = """
Keys are given as key=value, and a path also as --key PATH. `-m key=a,b` runs a sweep, and `--cfg job`
prints the config. Exit codes: 0 pass, 1 contract or a failed check, 2 invalid input, 3 physics,
4 policy under task, 5 undecided or a failure observed, 6 unsupported, 70 a bug in gkjax."""


def commands() -> dict[str, Command]:
    """Return every command, in the order in which the help lists them."""
    found: dict[str, Command] = {}
    for module, names in gkjax._HOMES.items():
        if module.startswith("api."):
            getattr(gkjax, names[0])  # importing the module registers its commands
            found |= {name: COMMANDS[name] for name in names}
    return found


def _purpose(command: Command) -> str:
    return (command.function.__doc__ or "").splitlines()[0]


def overview() -> str:
    """Return the help of the program: one line for each command."""
    lines = [
        "usage: gkjax COMMAND key=value ...",
        "",
        *(f"  {name:10}{_purpose(command)}" for name, command in commands().items()),
        "",
        "gkjax COMMAND --help lists its keys.",
        _FOOTER,
    ]
    return "\n".join(lines)


def default_of(field: FieldInfo) -> str:
    """Return a key's default as it would be typed, or nothing if it has none."""
    if field.default is None or field.is_required():
        return ""
    return json.dumps(field.default).strip('"').replace(" ", "")


def usage(name: str) -> str:
    """Return the help of one command: one line for each key."""
    command = commands()[name]
    lines = []
    for key, field in command.keys.items():
        example = f"{key}={'PATH' if key in command.paths else default_of(field)}"
        required = " (required)" if field.is_required() else ""
        lines.append(f"  {example:26} {field.description}{required}")
    if {"policy", "contract", "scene"} <= command.keys.keys():
        lines.append(f"  {'setup=':26} a config group that gives the three files: biped, dance, climb or g1")
    lines.append(f"  {'more=false':26} print every finding and table, and not only a screen of them")
    return "\n".join([f"usage: gkjax {name} key=value ...", "", _purpose(command), "", *lines, _FOOTER])
