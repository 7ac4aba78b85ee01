"""The command that fits a model to a log."""

import dataclasses
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal, Unpack

import numpy as np
from pydantic import Field

from gkjax.api.command import command
from gkjax.api.diagnosis import ColumnsKey, finish, naming_of
from gkjax.api.inputs import evaluator_for, fingerprints, from_evaluator, overrides, own_functions
from gkjax.api.keys import ContractKeys, PathKey, SceneKey, StudyKeys, start_of
from gkjax.api.pictures import first_fall, picture_of_log
from gkjax.contract import Contract, load_contract
from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.core.files import PathLike
from gkjax.core.findings.fit import KEYS_NEED_POLICY, LOOP_NOT_CLOSED
from gkjax.core.progress import Progress
from gkjax.core.result import Finding, Result
from gkjax.core.schema import Count, Positive
from gkjax.core.threads import usable_cores
from gkjax.sim.engines import ENGINES
from gkjax.trace import ChannelName, Trace, load_trace

if TYPE_CHECKING:
    from gkjax.sim.robot import Robot
    from gkjax.sim.scene import Scene

USUAL_STEP_S = 0.02  # at which a log is shown if nothing gives its rate

_OF_A_CONFIG = ("also", "preset", "set", "motion", "motion_fps")
_OF_A_POLICY: dict[str, str | None] = {"confirm": "audit", "limits": "scene"}
_OF_A_POLICY |= dict.fromkeys(("chunk", "solver_iterations", "max_contacts", "start", "functions", "encoder"))


def _with_period(trace: Trace, dt: float) -> Trace:
    if trace.time_unit == "seconds":
        raise InvalidInput(f"dt: {trace.path} or its columns already give the time; remove this key")
    times = trace.times * dt
    channels = {
        name: dataclasses.replace(channel, times=times)
        for name, channel in trace.select(np.arange(len(times))).channels.items()
    }
    return dataclasses.replace(trace, channels=channels, time_unit="seconds")


def log_on_scene(
    logged: Trace, world: "Scene", config: PathLike | None, policy: PathLike | None, keys: ContractKeys
) -> "tuple[Trace, list[Finding], Contract | None, Robot]":
    """Return a log with its joints named, what is odd about it, any contract, and the scene's robot that it moves."""
    from gkjax.diagnosis.logs import examine
    from gkjax.diagnosis.replay import check_widths
    from gkjax.sim.robot import find_robot, robot_of

    naming = naming_of(logged, keys, world)
    stated = None
    if config:
        stated = load_contract(config, naming, keys["preset"], overrides(keys), also=keys["also"], policy=policy)
        check_widths(logged, stated, config, any_actions=True)
    examined, of_log = examine(logged, stated, naming)
    if stated:
        robot = robot_of(world, stated)
    else:
        positions = examined.channels[ChannelName.JOINT_POS]
        has_kp = examined.has(ChannelName.KP)
        wheels = [
            joint for joint in positions.joints if has_kp and not examined.by_joint(ChannelName.KP, [joint]).any()
        ]
        robot = find_robot(world, positions.joints, np.median(positions.values, axis=0).tolist(), wheels=wheels)
    return examined, of_log, stated, robot


@command
def fit(
    trace: Annotated[PathKey, Field(description="a log with joint positions and targets: .npz, CSV, Parquet or a bag")],
    scene: SceneKey,
    *,
    contract: Annotated[PathKey | None, Field(description="the config, for the gains if the log lacks them")] = None,
    policy: Annotated[PathKey | None, Field(description="the policy, to run on the twin")] = None,
    columns: ColumnsKey = None,
    dt: Annotated[Positive | None, Field(description="the seconds between rows, for a log with no clock")] = None,
    support: Annotated[Literal["auto", "hung", "ground"], Field(description="hung, ground, or auto")] = "auto",
    rows: Annotated[tuple[Count, Count] | None, Field(description="[first,end] to fit; else the first half")] = None,
    **keys: Unpack[StudyKeys],
) -> Result:
    """Which model moves like this log? Writes twin.xml."""
    from gkjax.diagnosis.fit import FitSettings, fit_log, with_the_policy
    from gkjax.envs.legged.setup import join
    from gkjax.sim.scene import load_scene

    if keys["engine"] in ENGINES and not ENGINES[keys["engine"]].on_host:
        raise Unsupported(
            f"engine: fit does not run on {keys['engine']}, since it visits the host at each step; use auto"
        )
    logged = load_trace(trace, columns=columns)
    if not logged.has(ChannelName.JOINT_POS):
        raise InvalidInput(f"{trace}: joint_pos: missing; record the joints' positions")
    logged = _with_period(logged, dt) if dt else logged
    config = contract or logged.live_contract
    needing = [
        name for name, value in {**keys, "policy": policy}.items() if value and name in (*_OF_A_CONFIG, "policy")
    ]
    if needing and not config:
        raise InvalidInput(f"{needing[0]}: it needs a config; add contract=PATH or remove it")
    world = load_scene(scene)
    examined, of_log, stated, robot = log_on_scene(logged, world, config, policy, keys)
    evaluator = None
    if policy and stated:
        functions = own_functions(keys["functions"])
        setup = join(policy, stated, config, world, keys["limits"], functions, keys["encoder"], start_of(keys["start"]))
        evaluator = evaluator_for(setup, keys, None)

    threads = keys["threads"] or usable_cores()
    settings = FitSettings(
        support, rows, keys["drive"], keys["engine"], threads, keys["seed"], keys["progress"] or Progress()
    )
    study = fit_log(examined, robot, stated, of_log, settings)
    inputs: dict[str, PathLike | None] = {"contract": config, "columns": columns}
    if evaluator is None:
        unused = [name for name, value in keys.items() if value != _OF_A_POLICY.get(name, value)]
        notes = [LOOP_NOT_CLOSED(), KEYS_NEED_POLICY(keys=", ".join(unused)) if unused else None]
        result = finish(study, examined, inputs | {"scene": scene}, *notes)
    else:
        closed = evaluator.audited(partial(with_the_policy, study, evaluator, examined, keys["seed"]))
        result = finish(from_evaluator(evaluator, closed, fingerprints(evaluator)), examined, inputs)
    step_s = stated.policy_dt if stated else USUAL_STEP_S
    return dataclasses.replace(result, _pictures=picture_of_log(examined, robot, step_s, first_fall(result)))
