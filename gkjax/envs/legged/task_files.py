"""A task for a legged robot: what it asks for, the files that state it, and the trials that it makes."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from gkjax.core.csv_io import read_rows
from gkjax.core.errors import InvalidInput, Unsupported, suggest
from gkjax.core.files import MIB, PathLike, conf_dir
from gkjax.core.names import bare
from gkjax.core.schema import Count, NonNegative, Positive, Range, Record, Vector, listed, validate
from gkjax.core.yaml_io import read_yaml
from gkjax.envs.trial import (
    MAX_PUSHES,
    MAX_SECONDS,
    MAX_SEGMENTS,
    PUNCH_S,
    Push,
    ScheduleRow,
    Seconds,
    Trial,
    horizontal,
    stream,
    trial_seed,
)

if TYPE_CHECKING:  # reading a task file must not load MuJoCo
    from gkjax.sim.robot import Robot

SCHEMA = "gkjax/task/v1"
_LONE_SEGMENT_S = 10.0
_TO_RECOVER_S = 1.0  # a periodic push this near the end could not be judged
_TO_FALL_S = 0.5
_ZERO = (0.0, 0.0, 0.0)
_COLUMNS = ["t", "vx", "vy", "wz"]


def _not_negative(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] < 0:
        raise ValueError("is a size, and cannot be negative")
    return pair


def _as_range(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value, value)


# One number, or [low, high] to draw from.
Size = Annotated[Range, BeforeValidator(_as_range), AfterValidator(_not_negative)]


class PushSpec(Record):
    """Pushes at the times `at`, or once `every` so many seconds."""

    at: Annotated[tuple[NonNegative, ...], BeforeValidator(listed), Field(max_length=MAX_PUSHES)] = ()
    every: Annotated[Positive, Field(ge=0.1)] | None = None
    force_n: Size | None = None  # in a random horizontal direction
    kick_mps: Size | None = None  # likewise
    force: Vector | None = None  # N, with x where the robot is heading
    kick: Vector | None = None  # m/s, likewise
    duration: Positive = PUNCH_S
    body: str | None = None

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
        if bool(self.at) == bool(self.every):
            raise ValueError("give either at or every")
        if sum(what is not None for what in (self.force_n, self.kick_mps, self.force, self.kick)) != 1:
            raise ValueError("give exactly one of force_n, kick_mps, force and kick")
        return self


class Tour(Record):
    """Waypoints drawn uniformly in a disc around the start, with any heading."""

    count: Annotated[Count, Field(ge=1, le=MAX_SEGMENTS)]
    seconds_each: Seconds
    radius_m: Positive


class TaskSpec(Record):
    """A job to do: a schedule of commands or a tour of waypoints, with any held joints and pushes."""

    schedule: Annotated[tuple[ScheduleRow, ...], Field(min_length=1, max_length=MAX_SEGMENTS)] | None = None
    tour: Tour | None = None
    seconds: Seconds | None = None
    hold: Annotated[tuple[str, ...], BeforeValidator(listed)] = ()  # names, patterns with *, or `arms`
    hold_motion: NonNegative = 0.0  # rad
    pushes: Annotated[tuple[PushSpec, ...], Field(max_length=MAX_PUSHES)] = ()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.schedule is None) == (self.tour is None):
            raise ValueError("schedule: missing; give rows of [t, vx, vy, wz], or a tour, and not both")
        times = self.starts
        if times[0] != 0:
            raise ValueError(f"schedule: the first row starts at {times[0]:g} s; add a row at 0")
        for index in range(1, len(times)):
            if times[index] <= times[index - 1]:
                raise ValueError(f"schedule[{index}]: {times[index]:g} s is not after the row before; sort the rows")
        if self.length <= times[-1] or self.length > MAX_SECONDS:
            raise ValueError(f"seconds: must be after the last row at {times[-1]:g} s, and at most {MAX_SECONDS:g}")
        late = [at for push in self.pushes for at in push.at if at >= self.length]
        if late:
            raise ValueError(f"pushes: the one at {late[0]:g} s is after the end; move it, or raise seconds")
        if any(at > self.length - _TO_FALL_S for push in self.pushes for at in push.at):
            raise ValueError(f"pushes: one in the last {_TO_FALL_S:g} s has no time to act; move it, or raise seconds")
        for push in self.pushes:
            if push.every and push.every > self.length - _TO_RECOVER_S:
                raise ValueError(
                    f"pushes: one every {push.every:g} s never fires in {self.length:g} s, since none comes in the "
                    f"last {_TO_RECOVER_S:g} s; raise seconds, or push more often"
                )
        if sum(self.length / push.every if push.every else len(push.at) for push in self.pushes) > MAX_PUSHES:
            raise ValueError(f"pushes: over the limit of {MAX_PUSHES} in a trial; space them out")
        if self.hold_motion and not self.hold:
            raise ValueError("hold_motion: no joint is held; add hold")
        return self

    @property
    def starts(self) -> list[float]:
        """The time in s at which each segment starts."""
        if self.tour:
            return [index * self.tour.seconds_each for index in range(self.tour.count)]
        return [row[0] for row in self.schedule or ()]

    @property
    def length(self) -> float:
        """The task's length in s. Without `seconds`, the last segment lasts as long as the one before it."""
        if self.seconds:
            return self.seconds
        times = self.starts
        if self.tour:
            return times[-1] + self.tour.seconds_each
        return times[-1] + (times[-1] - times[-2] if len(times) > 1 else _LONE_SEGMENT_S)


def _read_csv(path: PathLike) -> dict[str, Any]:
    rows = read_rows(path, "schedule", 4 * MIB)
    header = [cell.lower() for cell in rows[0][1]] if rows else []
    if all(header.count(name) == 1 for name in _COLUMNS):
        rows = rows[1:]
    else:
        header = _COLUMNS
    if not rows:
        raise InvalidInput(f"{path}: schedule: there are no rows; add lines of t,vx,vy,wz")
    schedule = []
    for number, row in rows:
        try:
            if any(row[len(header) :]):
                raise ValueError
            schedule.append([float(row[header.index(name)]) for name in _COLUMNS])
        except (ValueError, IndexError):
            raise InvalidInput(
                f"{path}: line {number}: {','.join(row):.60} is not four numbers; write t,vx,vy,wz with commas "
                "between them and points for decimals, and start any other line with #"
            ) from None
    return {"schedule": schedule}


def built_in(name: str) -> Path:
    """Return the file of a task that ships with gkjax."""
    known = sorted(path.stem for path in (conf_dir() / "tasks").glob("*.yaml"))
    if name not in known:
        raise InvalidInput(f"task: there is no built-in task {name}; {suggest(name, known)}")
    return conf_dir() / "tasks" / f"{name}.yaml"


def load_task(path: PathLike, changes: dict[str, Any] | None = None, pushes: tuple[PushSpec, ...] = ()) -> TaskSpec:
    """Read a task from YAML or CSV. `changes` replace the file's keys, and `pushes` join its own."""
    is_table = Path(path).suffix.lower() in (".csv", ".tsv")
    data = _read_csv(path) if is_table else read_yaml(path, "schedule")
    data = dict(data) if isinstance(data, dict) else {"schedule": data}
    schema = data.pop("schema", SCHEMA)
    if schema != SCHEMA:
        raise Unsupported(f"{path}: schema: this gkjax reads {SCHEMA}, not {schema}")
    own_pushes = data.get("pushes", [])
    if pushes and isinstance(own_pushes, list):
        data["pushes"] = [*own_pushes, *pushes]
    return validate(TaskSpec, data | (changes or {}), path)


def draw_pushes(specs: Sequence[PushSpec], seconds: float, seed: int) -> tuple[Push, ...]:
    """Return the pushes of one trial. Its seed draws their sizes and directions."""
    pushes = []
    last = seconds - _TO_RECOVER_S + 1e-9
    for index, spec in enumerate(specs):
        rng = stream(seed, f"pushes {index}")
        times = np.arange(spec.every, last, spec.every).tolist() if spec.every else spec.at
        for at in times:
            angle = rng.uniform(-np.pi, np.pi)
            force = horizontal(rng.uniform(*spec.force_n), angle) if spec.force_n else spec.force or _ZERO
            kick = horizontal(rng.uniform(*spec.kick_mps), angle) if spec.kick_mps else spec.kick or _ZERO
            pushes.append(Push(at=at, force=force, kick=kick, duration=spec.duration, body=spec.body))
    return tuple(pushes)


def held_joints(robot: "Robot", patterns: Sequence[str]) -> tuple[str, ...]:
    """Return the joints that match any of the names, the patterns with `*`, or the word `arms`."""
    held: list[str] = []
    for pattern in patterns:
        matched = [name for name in robot.joint_names if fnmatchcase(bare(name), bare(pattern))]
        if not matched and pattern != "arms":
            raise InvalidInput(f"hold: no joint matches {pattern}; {suggest(pattern, ['arms', *robot.joint_names])}")
        held += matched or robot.arms
    return tuple(dict.fromkeys(held))


def _schedule(spec: TaskSpec, seed: int) -> tuple[ScheduleRow, ...]:
    if not spec.tour:
        return spec.schedule or ()
    rng = stream(seed, "tour")
    rows = []
    for start in spec.starts:
        x, y, _ = horizontal(spec.tour.radius_m * np.sqrt(rng.uniform()), rng.uniform(-np.pi, np.pi))
        rows.append((start, x, y, round(rng.uniform(-np.pi, np.pi), 6)))
    return tuple(rows)


def task_trials(
    robot: "Robot", spec: TaskSpec, params: dict[str, float], seed: int, numbers: Sequence[int]
) -> list[Trial]:
    """Return the task's trials of these numbers, for a base seed. As in `run`, trial 0 has the noiseless start."""
    held = held_joints(robot, spec.hold)
    trials = []
    for number in numbers:
        own_seed = trial_seed(seed, number)
        trial = Trial(
            seed=own_seed,
            noiseless=number == 0,
            seconds=spec.length,
            schedule=_schedule(spec, own_seed),
            waypoints=spec.tour is not None,
            pushes=draw_pushes(spec.pushes, spec.length, own_seed),
            held=held,
            held_motion=spec.hold_motion,
            params=params,
        )
        trials.append(trial)
    return trials
