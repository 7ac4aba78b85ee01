"""Commands that ask what a policy does."""

import dataclasses
from collections.abc import Collection
from typing import TYPE_CHECKING, Annotated, Any, Literal, Unpack

from pydantic import BeforeValidator, Field

from gkjax.api.command import command
from gkjax.api.inputs import study
from gkjax.api.keys import (
    ContractKey,
    Names,
    Natural,
    Params,
    PathKey,
    PolicyKey,
    SceneKey,
    Seeds,
    ShardKeys,
    StudyKeys,
    VaryKey,
)
from gkjax.core.errors import InvalidInput
from gkjax.core.findings.studies import PROBE_KEYS_UNUSED
from gkjax.core.rare_events import Method
from gkjax.core.result import Result, Study
from gkjax.core.schema import Count, NonNegative, Number, Positive, Range, Vector, listed
from gkjax.envs.legged.task_files import PushSpec, Size, built_in, load_task
from gkjax.envs.trial import MAX_SEEDS, Seconds, Trial, Vary, steady, trial_seed
from gkjax.rollout.shards import shard_of

if TYPE_CHECKING:
    from gkjax.envs.legged.variation import Variation
    from gkjax.rollout.evaluator import Evaluator

CommandKey = Annotated[Vector | None, Field(description="[vx,vy,wz] in m/s and rad/s; [0.5,0,0] if not given")]
SecondsKey = Annotated[Seconds | None, Field(description="the length of a trial; 10, or a tracker's whole clip")]
StretchKey = Annotated[
    Annotated[Seconds, Field(ge=2)] | None, Field(description="the length of a trial; 4 if not given")
]
ScheduleKey = Annotated[PathKey | None, Field(description="a task file, or CSV rows of t,vx,vy,wz")]
Values = Annotated[list[Number], BeforeValidator(listed), Field(min_length=1)]
Kinds = Annotated[
    list[Literal["stairs_up", "stairs_down", "slope", "rough", "blocks"]], BeforeValidator(listed), Field(min_length=1)
]

_USUAL_COMMAND = (0.5, 0.0, 0.0)
_USUAL_S = 10.0
_MARGIN_S = 4.0
_PUSH_EVERY_S = 5.0
_PUNCH_N = (300.0, 600.0)
_PROBE_SEEDS = 10
_SLOWEST_CROSSING = 0.15  # m/s


def _variation(evaluator: "Evaluator", vary: Vary, fixed: Collection[str]) -> "Variation":
    from gkjax.envs.legged.variation import variation_of

    return variation_of(vary, evaluator.env.robot, evaluator.env.contract, fixed)


def _template(
    evaluator: "Evaluator", command: Vector | None, seconds: float | None, stretch_s: float | None = None
) -> Trial:
    """Return the trial that `command` and `seconds` ask for. `stretch_s` is as in `clip_trial`."""
    from gkjax.studies.motion import clip_trial

    if evaluator.env.reference is None:
        return Trial(seconds=seconds or stretch_s or _USUAL_S, schedule=steady(command or _USUAL_COMMAND))
    if command:
        raise InvalidInput("command: this policy tracks a clip and takes no velocity command; remove this key")
    return clip_trial(evaluator, seconds, stretch_s)


def _with_defaults(found: Study[Any], evaluator: "Evaluator", trial: Trial) -> Study[Any]:
    """Put into the manifest the command and the length that a walk was given, whether or not a key gave them."""
    if evaluator.env.reference:
        return found
    config = {"command": trial.schedule[0][1:], "seconds": trial.seconds}
    return dataclasses.replace(found, manifest={**found.manifest, "config": config})


@command
def run(
    policy: PolicyKey,
    contract: ContractKey,
    scene: SceneKey,
    *,
    command: CommandKey = None,
    seconds: SecondsKey = None,
    seeds: Annotated[Natural, Field(le=MAX_SEEDS, description="how many seeds")] = 64,
    vary: VaryKey = "start",
    params: Params = None,
    zero_action: Annotated[bool, Field(description="ignore the policy and hold the default pose")] = False,
    trace: Annotated[bool, Field(description="also write trial 0 as trace.npz, which verify reads")] = False,
    **keys: Unpack[ShardKeys],
) -> Result:
    """How does it behave over many seeds?"""
    from gkjax.rollout.recording import trace_file
    from gkjax.studies.run import run_seeds, seeded

    shard = shard_of(keys["shard"], keys["shards"])

    def work(evaluator: "Evaluator") -> Study[Any]:
        trial = _template(evaluator, command, seconds).but(params=params or {}, zero_action=zero_action)
        variation = _variation(evaluator, vary, trial.params)
        found = _with_defaults(run_seeds(evaluator, trial, keys["seed"], seeds, shard, variation), evaluator, trial)
        if not trace:
            return found
        (first,) = seeded(trial, keys["seed"], 1)
        return dataclasses.replace(found, files={"trace.npz": trace_file(evaluator, variation.drawn(first))})

    return study(policy, contract, scene, keys, work, shard=shard)


@command
def envelope(
    policy: PolicyKey,
    contract: ContractKey,
    scene: SceneKey,
    *,
    resolution: Annotated[Natural, Field(le=64, description="about how many steps a map takes across a range")] = 4,
    probes: Annotated[bool, Field(description="run the standstill, kick, yaw and punch probes")] = True,
    fragility: Annotated[bool, Field(description="add the table of single changes to the physics")] = False,
    punch_n: Annotated[Size, Field(description="the punch probe's force in N, or [low,high]")] = _PUNCH_N,
    seeds: Annotated[Seeds, Field(description="how many seeds the kick and punch probes use")] = _PROBE_SEEDS,
    **keys: Unpack[StudyKeys],
) -> Result:
    """Which commands does it follow?"""
    from gkjax.studies.envelope import LANES, run_envelope
    from gkjax.studies.motion import refuse_tracker

    def work(evaluator: "Evaluator") -> Study[Any]:
        refuse_tracker(evaluator, "envelope")
        given = {"punch_n": punch_n != _PUNCH_N, "seeds": seeds != _PROBE_SEEDS, "seed": keys["seed"] and not fragility}
        unused = [name for name, is_given in given.items() if is_given and not probes]
        if unused:
            evaluator.note(PROBE_KEYS_UNUSED(keys=" or ".join(unused)))
        return run_envelope(
            evaluator,
            resolution=resolution,
            probing=probes,
            fragile=fragility,
            punch_n=punch_n,
            seed=keys["seed"],
            seeds=seeds,
        )

    return study(policy, contract, scene, keys, work, lanes=LANES)


@command
def task(
    policy: PolicyKey,
    contract: ContractKey,
    scene: SceneKey,
    *,
    task: Annotated[str | None, Field(description="a built-in task: issue145 or tour")] = None,
    schedule: ScheduleKey = None,
    seconds: Annotated[Seconds | None, Field(description="when the task ends, in place of its own end")] = None,
    hold: Annotated[Names | None, Field(description="joints to hold: names, patterns with *, or arms")] = None,
    hold_motion: Annotated[NonNegative | None, Field(description="rad by which held joints move at random")] = None,
    punch_n: Annotated[Size | None, Field(description="add 0.1 s punches of this force in N, or [low,high]")] = None,
    kick_mps: Annotated[Size | None, Field(description="add kicks of this speed in m/s, or [low,high]")] = None,
    push_every_s: Annotated[
        Annotated[Positive, Field(ge=0.1)] | None,
        Field(description="the time between those punches or kicks; 5 s if not given"),
    ] = None,
    seeds: Seeds = 12,
    vary: VaryKey = "start",
    params: Params = None,
    **keys: Unpack[ShardKeys],
) -> Result:
    """Does it do this job?"""
    from gkjax.studies.motion import refuse_tracker
    from gkjax.studies.task import run_task

    if (task is None) == (schedule is None):
        raise InvalidInput("task: give either task=issue145, task=tour or schedule=PATH")
    shard = shard_of(keys["shard"], keys["shards"])
    changes = {"seconds": seconds, "hold": hold, "hold_motion": hold_motion}
    changes = {name: value for name, value in changes.items() if value is not None}
    pushes = []
    for name, size in {"force_n": punch_n, "kick_mps": kick_mps}.items():
        if size is not None:
            pushes.append(PushSpec.model_validate({"every": push_every_s or _PUSH_EVERY_S, name: size}))
    if push_every_s and not pushes:
        raise InvalidInput("push_every_s: there is nothing to push with; add punch_n= or kick_mps=, or remove it")
    spec = load_task(schedule or built_in(str(task)), changes, tuple(pushes))

    def work(evaluator: "Evaluator") -> Study[Any]:
        refuse_tracker(evaluator, "task")
        return run_task(
            evaluator, spec, params or {}, keys["seed"], seeds, shard, _variation(evaluator, vary, params or {})
        )

    return study(policy, contract, scene, keys, work, shard=shard, schedule=schedule)


@command
def check(
    policy: PolicyKey,
    contract: ContractKey,
    scene: SceneKey,
    *,
    schedule: ScheduleKey = None,
    params: Params = None,
    **keys: Unpack[StudyKeys],
) -> Result:
    """What is wrong before anything walks?"""
    from gkjax.studies.check import run_checks
    from gkjax.studies.envelope import LANES
    from gkjax.studies.motion import refuse_tracker

    commands = [row[1:] for row in load_task(schedule).schedule or ()] if schedule else []

    def work(evaluator: "Evaluator") -> Study[Any]:
        if schedule:
            refuse_tracker(evaluator, "schedule")
        return run_checks(evaluator, commands, params or {}, keys["seed"])

    return study(policy, contract, scene, keys, work, lanes=LANES, schedule=schedule)


@command
def grid(
    policy: PolicyKey,
    contract: ContractKey,
    scene: SceneKey,
    *,
    axes: Annotated[dict[str, Values], Field(min_length=1, description="as {friction:[0.1,0.5],payload_kg:[0,5]}")],
    sobol: Annotated[Natural | None, Field(description="sample so many cells, with each axis as [low,high]")] = None,
    command: CommandKey = None,
    seconds: SecondsKey = None,
    seeds: Annotated[Seeds, Field(description="how many seeds in each cell")] = 16,
    vary: VaryKey = "start",
    params: Params = None,
    **keys: Unpack[ShardKeys],
) -> Result:
    """What if these parameters were different?"""
    from gkjax.studies.grid import run_grid

    shard = shard_of(keys["shard"], keys["shards"])

    def work(evaluator: "Evaluator") -> Study[Any]:
        trial = _template(evaluator, command, seconds).but(params=params or {})
        variation = _variation(evaluator, vary, [*axes, *trial.params])
        found = run_grid(evaluator, trial, axes, sobol, keys["seed"], seeds, shard, variation)
        return _with_defaults(found, evaluator, trial)

    return study(policy, contract, scene, keys, work, shard=shard)


@command
def margins(
    policy: PolicyKey,
    contract: ContractKey,
    scene: SceneKey,
    *,
    axes: Annotated[Names | None, Field(description="which axes to bracket; all but terrain if not given")] = None,
    pushes: Annotated[bool, Field(description="find the largest push survived, by direction")] = True,
    together: Annotated[
        dict[str, Range] | None, Field(description="ranges for all disturbances together, as {friction:[0.4,1]}")
    ] = None,
    seeds: Annotated[Count, Field(le=500_000, description="trials of all disturbances together; 0 for none")] = 200,
    command: CommandKey = None,
    seconds: StretchKey = None,
    vary: VaryKey = "start",
    **keys: Unpack[StudyKeys],
) -> Result:
    """How much of each disturbance does it take?"""
    from gkjax.studies.margins import run_margins

    if together and not seeds:
        raise InvalidInput("together: seeds=0 leaves out the study that uses these ranges; remove one of them")

    def work(evaluator: "Evaluator") -> Study[Any]:
        trial = _template(evaluator, command, seconds, _MARGIN_S)
        variation = _variation(evaluator, vary, ())
        found = run_margins(
            evaluator,
            trial,
            axes=axes,
            pushes=pushes,
            ranges=together or {},
            seed=keys["seed"],
            seeds=seeds,
            variation=variation,
        )
        return _with_defaults(found, evaluator, trial)

    return study(policy, contract, scene, keys, work)


@command
def fragility(
    policy: PolicyKey,
    contract: ContractKey,
    scene: SceneKey,
    *,
    push_n: Annotated[Positive | None, Field(description="the push in N; else one that topples about half")] = None,
    seeds: Annotated[Seeds, Field(description="how many trials get that push in each second of the clip")] = 32,
    vary: VaryKey = "start",
    params: Params = None,
    **keys: Unpack[StudyKeys],
) -> Result:
    """Where in its clip is a motion tracker easiest to push over?"""
    from gkjax.studies.fragility import run_fragility

    def work(evaluator: "Evaluator") -> Study[Any]:
        pushing = ("push_n", "kick_mps") if isinstance(vary, str) else ()
        variation = _variation(evaluator, vary, [*(params or {}), *pushing])
        return run_fragility(
            evaluator, push_n=push_n, params=params or {}, seed=keys["seed"], seeds=seeds, variation=variation
        )

    return study(policy, contract, scene, keys, work)


@command
def terrain(
    policy: PolicyKey,
    contract: ContractKey,
    scene: SceneKey,
    *,
    kinds: Annotated[
        Kinds | None, Field(description="of stairs_up, stairs_down, slope, rough, blocks; else all")
    ] = None,
    speeds: Annotated[
        Range | None, Field(description="[low,high] in m/s; [0.5,1] within the contract's limits")
    ] = None,
    angle_deg: Annotated[NonNegative, Field(le=30, description="the largest angle at which it is approached")] = 20.0,
    vary: VaryKey = "start",
    params: Params = None,
    **keys: Unpack[StudyKeys],
) -> Result:
    """What ground can it cross?"""
    from gkjax.studies.motion import refuse_tracker
    from gkjax.studies.terrain import AXIS_OF_KIND, approaches, run_terrain

    if speeds and speeds[0] < _SLOWEST_CROSSING:
        raise InvalidInput(f"speeds: {speeds[0]:g} m/s is too slow to cross anything; give {_SLOWEST_CROSSING} or more")

    def work(evaluator: "Evaluator") -> Study[Any]:
        refuse_tracker(evaluator, "terrain")
        variation = _variation(evaluator, vary, params or {})
        criterion = approaches(evaluator, speeds, angle_deg, keys["seed"], params or {}, variation)
        return run_terrain(evaluator, kinds or list(AXIS_OF_KIND), criterion)

    return study(policy, contract, scene, keys, work)


@command
def risk(
    policy: PolicyKey,
    contract: ContractKey,
    scene: SceneKey,
    *,
    vary: VaryKey = "typical",
    method: Annotated[
        Method, Field(description="plain, importance, or auto for plain if failures are common")
    ] = "auto",
    failure: Annotated[Literal["any", "fall"], Field(description="what counts: any failure, or only a fall")] = "any",
    max_probability: Annotated[
        Positive | None, Field(lt=1, description="pass only if it is shown to be under this")
    ] = None,
    max_trials: Annotated[Natural, Field(le=MAX_SEEDS - 1, description="the most trials to run")] = 20_000,
    precision: Annotated[
        NonNegative, Field(le=1, description="stop when the interval is this share to each side")
    ] = 0.15,
    command: CommandKey = None,
    seconds: Annotated[Seconds | None, Field(description="the length of a trial; 4, or the task's own")] = None,
    task: Annotated[str | None, Field(description="a built-in task in place of one command: issue145 or tour")] = None,
    schedule: ScheduleKey = None,
    params: Params = None,
    **keys: Unpack[StudyKeys],
) -> Result:
    """How likely is a failure?"""
    from gkjax.envs.legged.task_files import task_trials
    from gkjax.studies.margins.ladders import Criterion
    from gkjax.studies.motion import refuse_tracker
    from gkjax.studies.risk import Sampling, run_risk, with_the_push

    given = [name for name, value in {"task": task, "schedule": schedule, "command": command}.items() if value]
    if len(given) > 1:
        raise InvalidInput(f"{given[1]}: {given[0]} is given too; keep one of them")
    spec = (
        load_task(schedule or built_in(str(task)), {"seconds": seconds} if seconds else {})
        if task or schedule
        else None
    )
    fixed = params or {}

    def work(evaluator: "Evaluator") -> Study[Any]:
        variation = _variation(evaluator, vary, fixed)
        if method == "importance" and not variation.ranges:
            raise InvalidInput("method: importance sampling needs ranges to draw from; give vary=, or use plain")
        variation = dataclasses.replace(variation, ranges=with_the_push(variation.ranges, fixed))
        if spec:
            refuse_tracker(evaluator, given[0])
        template = _template(evaluator, command, seconds, _MARGIN_S)
        criterion = Criterion(template, keys["seed"], env=evaluator.env)

        def trial_of(number: int, drawn: dict[str, float]) -> Trial:
            if spec:  # a task's trial 0 is noiseless, and so is no fair draw
                return task_trials(evaluator.env.robot, spec, fixed | drawn, keys["seed"], [number + 1])[0]
            return criterion.drawn(template.but(seed=trial_seed(keys["seed"], number), params=fixed | drawn))

        sampling = Sampling(method, max_trials, precision, keys["seed"])
        return run_risk(evaluator, trial_of, variation, failure, sampling, max_probability)

    return study(policy, contract, scene, keys, work, schedule=schedule)
