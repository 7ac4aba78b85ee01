"""The pictures of the robot that open a report.

Each is made by a generator, so that nothing is simulated or drawn for a result whose report nobody will see.
"""

import dataclasses
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from gkjax.core.result import Picture, Result
from gkjax.envs.trial import Trial
from gkjax.report import highlights, views
from gkjax.report.highlights import Row
from gkjax.trace import ChannelName, Trace

if TYPE_CHECKING:
    from gkjax.rollout.evaluator import Evaluator
    from gkjax.sim.footage import Footage
    from gkjax.sim.robot import Robot

SHOWN_S = 5.0
_LEAST_S = 2.5  # so that a robot which stays up is seen to, beside one that falls at once

# Plays a row up to a time in s, or to its end. It gives the motion and that of any clip, or None if it cannot.
Player = Callable[[Row, float | None], "tuple[Footage, Footage | None] | None"]
Beside = Callable[[float], Iterator[Picture]]


def picture(title: str, caption: str, footage: "Footage", end_s: float) -> Picture:
    """Draw the last seconds of a motion before `end_s`."""
    from gkjax.report.animation import Drawing

    drawing = Drawing(footage, max(end_s - SHOWN_S, footage.time[0]), end_s)
    return Picture(title, caption, drawing.moving(), drawing.stills())


def player_of(evaluator: "Evaluator") -> Player:
    """Return what plays the rows of a legged robot's study."""
    from gkjax.rollout.recording import film_trial

    def play(row: Row, until_s: float | None) -> "tuple[Footage, Footage | None] | None":
        return film_trial(evaluator, Trial.model_validate_json(row["setup"]), row["engine"], until_s=until_s)

    return play


def first_fall(result: Result) -> float:
    """Return the time up to which a log is shown: just past its first fall, or else only its beginning."""
    falls = result.summary.get("falls_s")
    return falls[0] + 0.3 if falls else SHOWN_S


def picture_of_log(trace: Trace, robot: "Robot", step_s: float, end_s: float) -> Iterator[Picture]:
    """Draw a log up to a time, unless it holds no joint positions."""
    from gkjax.diagnosis.logs.footage import footage_of

    footage = footage_of(trace, robot, step_s)
    if footage:
        caption = f"{trace.path.name}, as it was recorded."
        if not trace.has(ChannelName.BASE_POS):
            caption += " It does not say where the base was, so the robot is drawn in one place."
        yield picture("The trace", caption, footage, min(end_s, footage.time[-1]))


def _caption(row: Row, footage: "Footage", until_s: float | None) -> str:
    """Describe a row, and say so if its picture comes from another engine, on which it ends at another time."""
    stored_s = row["length"] * footage.time[0] if "length" in row else row["seconds"]
    if abs(min(stored_s, until_s or stored_s) - footage.time[-1]) < 1.5 * footage.time[0]:
        return highlights.caption(row)
    return f"{highlights.caption(row)} This replay differs, and ends after {footage.time[-1]:.3g} s."


def _pictures(shown: list[highlights.Highlight], play: Player, beside: Beside | None) -> Iterator[Picture]:
    (title, row, _, until_s), *others = shown
    if not (until_s or highlights.has_failed(row) or row.get("met_terrain")):
        until_s = SHOWN_S
    played = play(row, until_s)
    if played is None:
        return
    footage, clip = played
    end_s = max(footage.time[-1], _LEAST_S if others or beside else 0)
    yield picture(title, _caption(row, footage, until_s), footage, end_s)
    if beside:
        yield from beside(end_s)
    elif clip and not (others and others[0].is_counterpart):
        yield picture("The reference clip", "This is what the policy was asked to do.", clip, end_s)
    elif others:
        played = play(others[0].row, end_s)
        if played:
            yield picture(others[0].title, _caption(others[0].row, played[0], end_s), played[0], end_s)


def with_pictures(result: Result, play: Player, beside: Beside | None = None) -> Result:
    """Choose the trials that the report shows, and name them in the manifest as `shown`.

    Args:
        result: A study's result.
        play: What plays its rows.
        beside: Draws what is to stand beside the first trial, up to a time, in place of a second trial.
    """
    shown = views.worth_watching(result)
    if not shown:
        return result
    manifest = {**result.manifest, "shown": [own.row["trial"] for own in shown]}
    return dataclasses.replace(result, manifest=manifest, _pictures=_pictures(shown, play, beside))
