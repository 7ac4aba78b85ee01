"""Telling the command's columns from true constants, by changing each one in closed loop.

A script's command seldom changes, so its columns look like any other constant. A column is the command on one axis if
raising it makes the robot faster along that axis, and lowering it slower, more than any other column does.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gkjax.contract.terms import COMMAND_AXES
from gkjax.core.findings import recording as findings
from gkjax.core.result import Finding
from gkjax.diagnosis.record.columns import Column, Signal
from gkjax.diagnosis.record.control import tidy
from gkjax.diagnosis.record.terms import COMMAND
from gkjax.envs.trial import Trial, steady
from gkjax.rollout.evaluator import Evaluator

MOST_COLUMNS = 32

_CHANGES = (0.1, 0.25, 0.6)  # they span the usual scales of a command, from 0.25 to 2
_SECONDS = 4.0
_LEAST_RESPONSE = 0.08  # m/s or rad/s
_LEAD = 2.0  # how many times as much the command's column moves its axis as any other column does
_USUAL_SCALES = np.array([0.25, 0.5, 1.0, 2.0])
_USUAL_TRACKING = 0.9  # the share of a command that a policy reaches


class ColumnResponse(NamedTuple):
    """How far the velocity (vx, vy, wz) moves when a column changes by `change`."""

    change: float
    velocity: np.ndarray


def _trials(evaluator: Evaluator) -> Iterator[Trial]:
    """Yield trials with each constant raised and lowered by each change, from left to right."""
    for name, term in evaluator.env.contract.terms.items():
        for index, change, sign in itertools.product(range(len(term.value or ())), _CHANGES, (1, -1)):
            value = list(term.value or ())
            value[index] += sign * change
            changes = {f"terms.{name}.value": value}
            yield Trial(seconds=_SECONDS, schedule=steady((0, 0, 0)), noiseless=True, changes=changes)


def _responses(evaluator: Evaluator) -> list[ColumnResponse]:
    """Return each constant's response at the largest change that the robot stays upright under, both ways."""
    outcomes = evaluator.run(list(_trials(evaluator)), "Changing each constant")
    velocities = [outcome.segments[0].velocity if outcome.upright else np.full(3, np.nan) for outcome in outcomes]
    responses = []
    for pairs in np.reshape(velocities, (-1, len(_CHANGES), 2, 3)):
        tried = [ColumnResponse(change, (raised - lowered) / 2) for change, (raised, lowered) in zip(_CHANGES, pairs)]
        upright = [response for response in tried if np.isfinite(response.velocity).all()]
        responses.append(upright[-1] if upright else ColumnResponse(1.0, np.zeros(3)))
    return responses


def _column_of_axis(responses: Sequence[ColumnResponse], axis: int) -> int | None:
    """Return the column that moves this axis most of all, and mostly this axis."""
    moved = np.abs([response.velocity for response in responses])
    own = np.where(moved.argmax(axis=1) == axis, moved[:, axis], 0)
    best = int(own.argmax())
    others = np.delete(own, best).max(initial=0)
    return best if own[best] >= max(_LEAST_RESPONSE, _LEAD * others) else None


def columns_of_axes(responses: Sequence[ColumnResponse], places: Sequence[int]) -> list[int | None]:
    """Return which of the constants is the command on each axis, or None where none clearly is.

    A policy often follows one axis only weakly. If the other two lie as in a vector (vx, vy, wz), the column that
    completes it needs less evidence: it only has to move its own axis more than the other two.
    """
    if not responses:
        return [None] * len(COMMAND_AXES)
    found = [_column_of_axis(responses, axis) for axis in range(len(COMMAND_AXES))]
    starts = {places[index] - axis for axis, index in enumerate(found) if index is not None}
    if found.count(None) != 1 or len(starts) != 1:
        return found
    axis = found.index(None)
    place = starts.pop() + axis
    if place in places:
        moved = np.abs(responses[places.index(place)].velocity)
        if moved.argmax() == axis and moved[axis] >= _LEAST_RESPONSE / 2:
            found[axis] = places.index(place)
    return found


def find_command(
    evaluator: Evaluator, constants: Sequence[Column], command: Sequence[float] | None
) -> tuple[dict[int, Column], list[Finding]]:
    """Return the columns that hold the command, by their places, and what is not known about them.

    Args:
        evaluator: The script's policy and scene, under a contract in which every steady column is a constant.
        constants: Those columns, from left to right.
        command: What the script commands, if the user has said.
    """
    responses = _responses(evaluator) if 0 < len(constants) <= MOST_COLUMNS else []
    columns: dict[int, Column] = {}
    found = []
    for axis, index in enumerate(columns_of_axes(responses, [column.place for column in constants])):
        name = COMMAND_AXES[axis]
        if index is None:
            found.append(findings.COMMAND_COLUMN_NOT_FOUND(axis=name))
            continue
        column = constants[index]
        response = responses[index]
        estimate = _USUAL_TRACKING * response.change / response.velocity[axis]
        if command and bool(command[axis]) != bool(column.offset):
            found.append(findings.COMMAND_DIFFERS(axis=name, given=command[axis], value=column.offset))
            continue
        if command and command[axis]:
            scale = tidy(column.offset / command[axis])
        else:
            nearest = np.abs(np.log(_USUAL_SCALES / abs(estimate))).argmin()
            scale = float(np.sign(estimate) * _USUAL_SCALES[nearest])
            found.append(findings.COMMAND_SCALE_GUESSED(axis=name, estimate=estimate, written=scale))
        columns[column.place] = dataclasses.replace(column, signal=Signal(COMMAND, axis), scale=scale)
    return columns, found
