"""Commands that ask why a policy fails, from a trace."""

import dataclasses
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Unpack

from pydantic import Field

from gkjax.api.command import COMMANDS, command
from gkjax.api.inputs import evaluated, evaluator_for, fingerprint, fingerprints, overrides, own_functions
from gkjax.api.keys import ContractKeys, PathKey, SceneKey, Seeds, StudyKeys
from gkjax.contract import Contract, Naming, Source, assumptions, contract_data, load_contract
from gkjax.contract.formats.gaitkeeper import stated_noise
from gkjax.contract.naming import recognise
from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.core.files import PathLike
from gkjax.core.result import Finding, Result, Verdict
from gkjax.core.yaml_io import read_yaml
from gkjax.envs.legged.task_files import TaskSpec, built_in, load_task
from gkjax.recorder.manifest import LIVE_CONTRACT
from gkjax.trace import Trace, load_trace

TraceKey = Annotated[PathKey, Field(description="a golden trace's folder, or a harness log")]
ConfigKey = Annotated[PathKey | None, Field(description="the config; a golden trace's own if not given")]
_FOR_A_SCENE = ("seeds", "seed", "engine", "confirm", "threads", "chunk", "solver_iterations", "limits", "functions")


def _naming(trace: Trace | None, keys: ContractKeys) -> Naming:
    if trace is None:
        return Naming(keys["robot"])
    return Naming(keys["robot"], trace.manifest.target_joint_names or trace.joints, str(trace.path))


def _contract(path: PathLike, trace: Trace | None, keys: ContractKeys, policy: PathLike | None = None) -> Contract:
    return load_contract(path, _naming(trace, keys), keys["preset"], overrides(keys), also=keys["also"], policy=policy)


def _with_live_noise(trace: Trace) -> Trace:
    """The noise that was on belongs to the recording, whichever contract it is judged against."""
    if trace.live_contract is None:
        return trace
    noise = stated_noise(read_yaml(trace.live_contract, "contract"), trace.live_contract) | trace.manifest.obs_noise
    return dataclasses.replace(trace, manifest=trace.manifest.model_copy(update={"obs_noise": noise}))


def _stamped(result: Result, trace: Trace | None, given: Mapping[str, PathLike | None]) -> Result:
    files = dict(zip(("trace", "trace:manifest"), trace.files)) if trace else {}
    inputs = {name: fingerprint(path) for name, path in {**files, **given}.items() if path}
    return dataclasses.replace(
        result, manifest={**result.manifest, "inputs": result.manifest.get("inputs", {}) | inputs}
    )


def _config(contract: PathLike | None, trace: Trace) -> PathLike:
    if (config := contract or trace.live_contract) is None:
        raise InvalidInput(f"contract: {trace.path} carries no contract.live.yaml; add contract=PATH")
    return config


def _source_file(trace: Trace) -> dict[str, PathLike | None]:
    return {"trace:model": path} if (path := trace.source_model) and path.is_file() else {}


def _task(task: str | None, schedule: PathLike | None, scene: PathLike | None) -> TaskSpec | None:
    if task is None and schedule is None:
        return None
    if task is not None and schedule is not None:
        raise InvalidInput("task: give task= or schedule=, and not both")
    if scene is None:
        raise InvalidInput("scene: a task needs a scene to run on; add scene=PATH")
    return load_task(schedule or built_in(str(task)))


def _noted(result: Result, finding: Finding) -> Result:
    return dataclasses.replace(result, findings=[*result.findings, finding])


def _unused(result: Result, keys: Mapping[str, Any]) -> Result:
    unused = ", ".join(key for key in _FOR_A_SCENE if keys[key] != COMMANDS["verify"].keys[key].default)
    return (
        _noted(result, Finding("KEY_UNUSED", f"without scene= nothing runs, so {unused} had no effect"))
        if unused
        else result
    )


@command
def verify(
    trace: TraceKey,
    *,
    policy: Annotated[PathKey | None, Field(description="the policy; without it B is not checked")] = None,
    contract: ConfigKey = None,
    scene: Annotated[PathKey | None, Field(description="a target MJCF: adds D, a closed loop and its causes")] = None,
    task: Annotated[str | None, Field(description="a built-in task to run on the scene: issue145 or tour")] = None,
    schedule: Annotated[PathKey | None, Field(description="a task file to run on the scene")] = None,
    seeds: Annotated[Seeds, Field(ge=5, description="how many paired seeds the closed loop uses")] = 12,
    **keys: Unpack[StudyKeys],
) -> Result:
    """Why does it fail here? Checks a trace against the policy, the contract and a target scene."""
    from gkjax.diagnosis.boundaries import check_boundaries, check_shapes
    from gkjax.diagnosis.places import Places
    from gkjax.diagnosis.verify import conclude

    if keys["encoder"]:
        raise Unsupported("encoder: verify takes a policy in one file; export the encoder and the actor together")
    if scene and not policy:
        raise InvalidInput("policy: scene= runs the policy in closed loop; add policy=PATH, or use gkjax residual")
    spec, recording = _task(task, schedule, scene), _with_live_noise(load_trace(trace))
    config = _config(contract, recording)
    terms, given, at_b = _contract(config, recording, keys, policy), {"contract": config, "policy": policy}, None
    check_shapes(recording, terms, config)
    if policy:
        from gkjax.diagnosis.network import Network, check_policy

        network = Network(Path(policy))
        given |= {f"policy:{file.name}": file for file in network.files[1:]}
        at_b = check_policy(recording, network, terms.joints)
    boundaries = check_boundaries(recording, terms, at_b)
    result = conclude(recording, terms, boundaries, Places(Path(config)))
    result = dataclasses.replace(result, manifest={"contract": contract_data(terms)})
    if not (scene and policy):
        return _stamped(_unused(result, {**keys, "seeds": seeds}), recording, given)

    from gkjax.sim.scene import load_scene

    world = load_scene(scene)
    if result.verdict != Verdict.PASS:
        skipped = Finding("NOT_CHECKED", "the scene was not judged: physics comes after the contract is confirmed")
        return _stamped(_noted(result, skipped), recording, given | {"scene": scene})

    from gkjax.diagnosis.transfer.study import LANES, with_target
    from gkjax.envs.legged.setup import join

    evaluator = evaluator_for(
        join(policy, terms, config, world, keys["limits"], own_functions(keys["functions"])), keys, LANES
    )
    work = partial(with_target, result, boundaries.evidence(recording), evaluator, recording, spec, keys["seed"], seeds)
    given |= _source_file(recording) | {"schedule": schedule}
    return _stamped(evaluated(evaluator, work, fingerprints(evaluator)), recording, given)


@command
def residual(trace: TraceKey, scene: SceneKey, *, contract: ConfigKey = None, **keys: Unpack[ContractKeys]) -> Result:
    """Does this scene explain the trace's motion? Boundary D alone, with fitted parameters."""
    from gkjax.diagnosis.dynamics import study
    from gkjax.diagnosis.dynamics.steps import select_steps
    from gkjax.diagnosis.replay import check_replayable
    from gkjax.sim.robot import robot_of
    from gkjax.sim.scene import load_scene

    recording = load_trace(trace)
    terms = _contract(config := _config(contract, recording), recording, keys)
    check_replayable(terms, config)
    robot = robot_of(load_scene(scene), terms)
    if (steps := select_steps(recording, terms)) is None:
        raise InvalidInput(f"{trace}: p/qpos: the residual needs the physics steps; {study.NEEDS_STEPS}")
    source, findings = study.load_source(recording, terms, robot)
    result = study.residual_result(study.check_dynamics(steps, terms, robot, source), findings + assumptions(terms))
    result = dataclasses.replace(result, manifest={"contract": contract_data(terms)})
    return _stamped(result, recording, {"contract": config, "scene": scene} | _source_file(recording))


@command
def infer(
    trace: TraceKey,
    *,
    contract: Annotated[PathKey | None, Field(description="a config that gives what the trace cannot show")] = None,
    **keys: Unpack[ContractKeys],
) -> Result:
    """What observation layout does this trace have? Writes contract.yaml."""
    from gkjax.diagnosis.inference.study import infer_contract
    from gkjax.diagnosis.replay import check_replayable

    recording = load_trace(trace, need_state=False)
    if not contract and (keys["robot"] or keys["preset"] or keys["also"]):
        raise InvalidInput("also, robot, preset: they apply to a config; add contract=PATH or remove them")
    base = load_contract(contract, _naming(recording, keys), keys["preset"], also=keys["also"]) if contract else None
    if base:
        check_replayable(base, contract)
    if base and len(base.joints) != (count := recording.action.shape[1]):
        raise InvalidInput(f"{contract}: {len(base.joints)} joints for the trace's {count} actions; use this robot's")
    return _stamped(infer_contract(recording, base, overrides(keys)), recording, {"contract": contract})


@command
def deviation(
    contract: Annotated[PathKey, Field(description="the config that is deployed")],
    *,
    reference: Annotated[PathKey | None, Field(description="the training contract, or a golden trace")] = None,
    trace: Annotated[PathKey | None, Field(description="a trace whose actions size each deviation in rad")] = None,
    **keys: Unpack[ContractKeys],
) -> Result:
    """How does a deployment differ from the training contract, joint by joint?"""
    from gkjax.diagnosis.boundaries import check_shapes
    from gkjax.diagnosis.deviation import compare
    from gkjax.diagnosis.places import Places

    if reference and Path(reference).is_dir():
        reference, trace = Path(reference) / LIVE_CONTRACT, trace or reference
    recording = load_trace(trace) if trace else None
    if (training := reference or (recording.live_contract if recording else None)) is None:
        raise InvalidInput("reference: missing; add reference=PATH, or a golden trace with its contract.live.yaml")
    trained, naming = load_contract(training, _naming(recording, keys)), _naming(recording, keys)
    if not naming.joints and not naming.robot and trained.sources["joints"] != Source.UNKNOWN:
        naming = Naming(recognise(trained.joints))
    if recording:
        check_shapes(recording, trained, training)
    deployed = load_contract(contract, naming, keys["preset"], overrides(keys), also=keys["also"])
    result = compare(deployed, trained, recording, contract, Places(Path(contract)))
    return _stamped(result, recording, {"contract": contract, "reference": training})
