"""From the columns of a script's observation to the terms and the history of a contract."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gkjax.contract.terms import COMMAND_AXES, EULER_WIDTHS, TERM_WIDTHS
from gkjax.diagnosis.record.columns import CLOCK, STEADY, UNKNOWN, Column, Signal, is_steady, older_copies
from gkjax.diagnosis.record.control import tidy
from gkjax.diagnosis.record.script import ScriptRun

COMMAND = "command_part"
_JOINT_KINDS = ("joint_pos_rel", "joint_vel_rel")
_NO_OFFSET = 1e-4


class Frames(NamedTuple):
    """How an observation stacks its history.

    Attributes:
        lengths: For each column of the newest frame, by its place, how many frames of it there are.
        history: The contract's field of that name.
    """

    lengths: dict[int, int]
    history: dict[str, str]


def _lengths(obs: np.ndarray, copies: Mapping[int, int]) -> dict[int, int]:
    """Return how many frames there are of each varying column that copies no other."""
    older = {newer: place for place, newer in copies.items()}
    lengths = {}
    for place in range(obs.shape[1]):
        if place not in copies and not is_steady(obs[:, place]):
            chain = [place]
            while chain[-1] in older:
                chain.append(older[chain[-1]])
            lengths[place] = len(chain)
    return lengths


def _steady_runs(obs: np.ndarray) -> Iterator[list[int]]:
    for steady, places in itertools.groupby(range(obs.shape[1]), lambda place: is_steady(obs[:, place])):
        if steady:
            yield list(places)


def _newest_steady(last: np.ndarray, run: list[int], length: int, newest_first: bool) -> dict[int, int]:
    """Cut a run of steady columns into terms that each repeat `length` times, and return their newest frames."""
    found: dict[int, int] = {}
    while run:
        widths = [*range(3, len(run) // length + 1), 2, 1]  # a command has three columns, which may all be zero
        frames = (last[run[: width * length]].reshape(length, -1) for width in widths if width * length <= len(run))
        width = next((own.shape[1] for own in frames if (own == own[0]).all()), None)
        if width is None:
            return found | dict.fromkeys(run, 1)
        found |= dict.fromkeys(run[:width] if newest_first else run[width * (length - 1) : width * length], length)
        run = run[width * length :]
    return found


def find_frames(obs: np.ndarray) -> Frames:
    """Find the newest frame of an observation, and how the older ones are laid out and first filled."""
    copies = older_copies(obs)
    lengths = _lengths(obs, copies)
    if not copies:
        return Frames(dict.fromkeys(range(obs.shape[1]), 1), {})
    longest = max(lengths.values())
    width = obs.shape[1] // longest
    strides = {place - newer for place, newer in copies.items()}
    newest_first = min(strides) > 0
    history = {"layout": "term_major", "order": "newest_first" if newest_first else "oldest_first"}
    history["fill"] = "repeat_first" if obs[0, list(copies)].any() else "zeros"
    if strides in ({width}, {-width}) and set(lengths.values()) == {longest}:
        first = 0 if newest_first else obs.shape[1] - width
        return Frames(dict.fromkeys(range(first, first + width), longest), history | {"layout": "frame_major"})
    for run in _steady_runs(obs):
        lengths |= _newest_steady(obs[-1], run, longest, newest_first)
    return Frames(dict(sorted(lengths.items())), history)


def _continues(group: Sequence[Column], column: Column) -> bool:
    """Say whether a column belongs to the same term as those before it."""
    last = group[-1]
    if column.place != last.place + 1 or column.signal.kind != last.signal.kind:
        return False
    if column.signal.kind in _JOINT_KINDS:
        return all(column.signal.number != own.signal.number for own in group)
    if column.signal.kind == CLOCK:
        return bool(np.isclose(column.cycles, last.cycles, rtol=1e-3))
    return column.signal.kind in (STEADY, UNKNOWN, COMMAND) or column.signal.number > last.signal.number


def _whole_width(run: ScriptRun, kind: str) -> int | None:
    """Return how many columns a term of this kind must have, in order. None is for a kind that may have any."""
    if kind.startswith("sensor:"):
        return int(run.scene.model.sensor(kind.removeprefix("sensor:")).dim[0])
    if kind == "last_action":
        return run.action.shape[1]
    return None if kind == CLOCK else (TERM_WIDTHS | EULER_WIDTHS).get(kind)


def group_columns(run: ScriptRun, columns: Sequence[Column]) -> list[list[Column]]:
    """Cut the columns into terms. Those that no kind of term can hold as they are become unknown."""
    groups: list[list[Column]] = []
    for column in columns:
        if groups and _continues(groups[-1], column):
            groups[-1].append(column)
        else:
            groups.append([column])
    for group in groups:
        kind = group[0].signal.kind
        width = _whole_width(run, kind)
        is_part = width is not None and [own.signal.number for own in group] != list(range(width))
        is_shifted = (width or kind == "joint_vel_rel") and max(abs(own.offset) for own in group) > _NO_OFFSET
        if is_part or is_shifted:
            unknown = {own.place: Column(own.place, Signal(UNKNOWN, 0), nearest=kind) for own in group}
            return group_columns(run, [unknown.get(own.place, own) for own in columns])
    return groups


def _clock(group: Sequence[Column], policy_dt: float) -> dict[str, Any]:
    """Return a clock's fields, as sines and cosines where its columns pair up that way."""
    cycles = float(np.mean([own.cycles for own in group]))
    phases = np.array([own.offset for own in group])
    term: dict[str, Any] = {"period": tidy(policy_dt / cycles)}

    def are_whole(turns: np.ndarray) -> bool:
        return bool(np.abs(turns - np.round(turns)).max() < 1e-3)

    waves = ["sin"]
    half = len(group) // 2
    for columns, ahead in ((["sin", "cos"], 0.25), (["cos", "sin"], -0.25)):
        if len(group) == 2 * half and are_whole(phases[half:] - phases[:half] - ahead):
            waves = columns
    if len(waves) == 2:
        phases = phases[:half] if waves[0] == "sin" else phases[half:]
    term["read_first"] = not are_whole(4 * (phases - cycles))
    phases = phases if term["read_first"] else phases - cycles
    return term | {"columns": waves, "phases": tidy(np.round(phases, 4) % 1)}


def _own_fields(run: ScriptRun, group: Sequence[Column], joints: list[int]) -> tuple[str, dict[str, Any]]:
    """Return a term's kind, and the fields that only that kind has."""
    kind = group[0].signal.kind
    indices = [own.signal.number for own in group]
    if kind == STEADY:
        return kind, {"value": [tidy(own.offset) for own in group]}
    if kind == UNKNOWN:
        return kind, {"width": len(group)}
    if kind == CLOCK:
        return kind, _clock(group, run.policy_dt)
    if kind == COMMAND:
        return (
            ("velocity_commands", {}) if indices == [0, 1, 2] else (kind, {"axes": [COMMAND_AXES[i] for i in indices]})
        )
    if kind.startswith("sensor:"):
        return "sensor", {"sensor": kind.removeprefix("sensor:"), "width": len(group)}
    if kind == "joint_pos_rel" and max(abs(own.offset) for own in group) < _NO_OFFSET:
        kind = "joint_pos"
    if group[0].signal.kind in _JOINT_KINDS and indices != joints:
        return kind, {"joints": [run.scene.model.joint(joint).name for joint in indices]}
    return kind, {}


def terms_of(run: ScriptRun, groups: Sequence[Sequence[Column]], frames: Frames, joints: list[int]) -> dict[str, Any]:
    """Return the `terms` of a contract whose joints have these ids."""
    terms: dict[str, Any] = {}
    for group in groups:
        kind, fields = _own_fields(run, group, joints)
        names = itertools.chain([kind], (f"{kind}_{count}" for count in itertools.count(2)))
        name = next(name for name in names if name not in terms)
        scale = tidy([own.scale for own in group])
        terms[name] = {"kind": kind, "scale": scale, "history": frames.lengths[group[0].place], **fields}
    return terms
