"""The commands that ask why a policy fails, from a trace: `verify`, `residual`, `infer` and `deviation`.

Each imports its study when it is called. `verify` without a scene therefore loads neither JAX nor MuJoCo.
"""

import dataclasses
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Unpack

from pydantic import Field

from gkjax.api.command import COMMANDS, command
from gkjax.api.inputs import evaluator_for, fingerprint, fingerprints, from_evaluator, overrides, own_functions
from gkjax.api.keys import ContractKeys, PathKey, SceneKey, Seeds, StudyKeys, start_of
from gkjax.api.pictures import first_fall, picture_of_log, player_of, with_pictures
from gkjax.contract import Contract, Naming, Source, contract_data, load_contract
from gkjax.contract.formats.gaitkeeper import stated_noise
from gkjax.contract.formats.onnx_metadata import read_metadata
from gkjax.contract.naming import recognise
from gkjax.core.errors import InvalidInput, Unsupported, suggest
from gkjax.core.files import PathLike
from gkjax.core.findings import diagnosis as findings
from gkjax.core.findings.contract import NOT_APPLIED
from gkjax.core.findings.motion import CLIP_PLAYED
from gkjax.core.result import Finding, Picture, Result, Study, Verdict
from gkjax.core.yaml_io import read_yaml
from gkjax.envs.legged.task_files import TaskSpec, built_in, load_task
from gkjax.motion.playback import Reference, find_clip, reference_of
from gkjax.motion.skeleton import Skeleton
from gkjax.recorder.manifest import LIVE_CONTRACT
from gkjax.trace import ChannelName, Trace, load_trace

if TYPE_CHECKING:
    from gkjax.diagnosis.replay import ImuReading
    from gkjax.sim.scene import Scene

TraceKey = Annotated[PathKey, Field(description="a golden trace, or a log: .npz, CSV, Parquet or a ROS 2 bag")]
ColumnsKey = Annotated[PathKey | None, Field(description="which column holds what, for a log that is a table")]
ConfigKey = Annotated[PathKey | None, Field(description="the config; a golden trace's own if not given")]
_KEYS_FOR_A_SCENE = (
    "seeds",
    "seed",
    "engine",
    "confirm",
    "threads",
    "chunk",
    "solver_iterations",
    "max_contacts",
    "limits",
    "start",
    "functions",
)

# The files that a command read, by the names under which its manifest lists them. None is a file that was not given.
_Inputs = dict[str, PathLike | None]


@command
def verify(
    trace: TraceKey,
    *,
    policy: Annotated[PathKey | None, Field(description="the policy; without it B is not checked")] = None,
    contract: ConfigKey = None,
    columns: ColumnsKey = None,
    scene: Annotated[PathKey | None, Field(description="a target MJCF: adds D, a closed loop and its causes")] = None,
    task: Annotated[str | None, Field(description="a built-in task to run on the scene: issue145 or tour")] = None,
    schedule: Annotated[PathKey | None, Field(description="a task file to run on the scene")] = None,
    seeds: Annotated[Seeds, Field(ge=5, description="how many paired seeds the closed loop uses")] = 12,
    **keys: Unpack[StudyKeys],
) -> Result:
    """Why does it fail here? Checks a trace against the policy, the contract and a target scene."""
    from gkjax.diagnosis.config_fields import ConfigLocator
    from gkjax.diagnosis.logs import examine
    from gkjax.diagnosis.replay import check_widths
    from gkjax.diagnosis.verify import verify_trace

    if keys["encoder"]:
        raise Unsupported("encoder: verify takes a policy in one file; export the encoder and the actor together")
    if (task or schedule) and scene and not policy:
        raise InvalidInput("policy: a task runs the policy in closed loop; add policy=PATH")
    task_spec = _task_to_run(task, schedule, scene)
    as_stored = load_trace(trace, columns=columns)
    config = _config_of(as_stored, contract)
    target = None
    if scene:
        from gkjax.sim.scene import load_scene

        target = load_scene(scene)
    naming = naming_of(as_stored, keys, target)
    stated = load_contract(config, naming, keys["preset"], overrides(keys), also=keys["also"], policy=policy)
    check_widths(as_stored, stated, config, any_actions=True)
    _refuse_unused_noise(as_stored, stated, trace)
    recording, of_log = examine(_with_live_noise(as_stored), stated, naming)
    inputs: _Inputs = {"contract": config, "policy": policy, "columns": columns}

    policy_check = None
    is_own_policy = Path(config).suffix.lower() == ".onnx" and recording.has(ChannelName.ACTION)
    judged = policy or (config if is_own_policy and recording.channels[ChannelName.ACTION].assumed else None)
    if judged and recording.has(ChannelName.OBS, ChannelName.ACTION):
        from gkjax.diagnosis.verify.network import ReferencePolicy, check_policy

        network = ReferencePolicy(Path(judged))
        inputs |= {f"policy:{file.name}": file for file in network.files[1:]}
        policy_check = check_policy(recording, network, stated)
    reference = _reference(stated, config, recording, policy, target)
    locator = ConfigLocator(Path(config))
    study = verify_trace(
        recording, stated, locator, of_log, policy_check, reference, partial(_read_imus, target, stated)
    )
    study = _with_contract(study, stated)
    if reference:
        inputs["motion"] = reference.clip.path
        study = dataclasses.replace(
            study, findings=[*study.findings, CLIP_PLAYED(reference=reference, contract=stated)]
        )
    if not (target and policy):
        unused = _unused_keys({**keys, "seeds": seeds})
        not_run = findings.SCENE_NOT_RUN() if target else None
        return _showing(finish(study, recording, inputs | {"scene": scene}, unused, not_run), recording, target, stated)
    if study.verdict not in (Verdict.PASS, Verdict.TASK_FAILURE_OBSERVED):
        result = finish(study, recording, inputs | {"scene": scene}, findings.SCENE_NOT_JUDGED())
        return _showing(result, recording, target, stated)

    from gkjax.diagnosis.transfer import CHUNK, judge_transfer
    from gkjax.envs.legged.setup import join
    from gkjax.studies.motion import refuse_tracker

    functions = own_functions(keys["functions"])
    setup = join(policy, stated, config, target, keys["limits"], functions, start=start_of(keys["start"]))
    evaluator = evaluator_for(setup, keys, CHUNK)
    if task_spec:
        refuse_tracker(evaluator, "task")
    work = partial(judge_transfer, study, evaluator, recording, task_spec, keys["seed"], seeds)
    transfer = from_evaluator(evaluator, evaluator.audited(work), fingerprints(evaluator))
    result = finish(transfer, recording, inputs | _source_model(recording) | {"schedule": schedule})
    as_recorded = partial(picture_of_log, recording, setup.robot, stated.policy_dt)
    return with_pictures(result, player_of(evaluator), None if transfer.summary.task else as_recorded)


def _showing(result: Result, trace: Trace, scene: "Scene | None", contract: Contract) -> Result:
    """Return a result whose report shows the trace on a scene's robot, up to its first fall."""
    if scene is None:
        return result

    def pictures() -> Iterator[Picture]:
        from gkjax.sim.robot import robot_of

        yield from picture_of_log(trace, robot_of(scene, contract), contract.policy_dt, first_fall(result))

    return dataclasses.replace(result, _pictures=pictures())


@command
def residual(trace: TraceKey, scene: SceneKey, *, contract: ConfigKey = None, **keys: Unpack[ContractKeys]) -> Result:
    """Does this scene explain the trace's motion? Boundary D alone, with fitted parameters."""
    from gkjax.diagnosis import replay
    from gkjax.diagnosis.dynamics import judge_residual
    from gkjax.diagnosis.dynamics.steps import MIN_STEPS, select_steps
    from gkjax.sim.robot import robot_of
    from gkjax.sim.scene import load_scene

    recording = load_trace(trace, replay.NEEDS)
    config = _config_of(recording, contract)
    stated = _load_contract(config, recording, keys)
    replay.check_replayable(stated, config)
    robot = robot_of(load_scene(scene), stated)
    steps = select_steps(recording, stated)
    if steps is None:
        advice = findings.HOW_TO_RECORD_PHYSICS.format(min_steps=MIN_STEPS)
        raise InvalidInput(f"{trace}: p/qpos: the residual needs the physics steps; {advice}")
    study = _with_contract(judge_residual(recording, steps, stated, robot), stated)
    return finish(study, recording, {"contract": config, "scene": scene, **_source_model(recording)})


@command
def infer(
    trace: TraceKey,
    *,
    contract: Annotated[PathKey | None, Field(description="a config that gives what the trace cannot show")] = None,
    **keys: Unpack[ContractKeys],
) -> Result:
    """What observation layout does this trace have? Writes contract.yaml."""
    from gkjax.diagnosis.infer import NEEDS, infer_contract
    from gkjax.diagnosis.replay import check_replayable

    recording = load_trace(trace, NEEDS)
    base = None
    if contract:
        base = load_contract(contract, _naming(recording, keys), keys["preset"], also=keys["also"])
        check_replayable(base, contract)
        actions = recording.action.shape[1]
        if len(base.joints) != actions:
            counts = f"{len(base.joints)} joints for the trace's {actions} actions"
            raise InvalidInput(f"{contract}: {counts}; use this robot's")
    elif keys["robot"] or keys["preset"] or keys["also"]:
        raise InvalidInput("also, robot, preset: they apply to a config; add contract=PATH or remove them")
    study = infer_contract(recording, base, overrides(keys))
    return finish(study, recording, {"contract": contract}, _unused_robot(base, keys) if base else None)


@command
def deviation(
    contract: Annotated[PathKey, Field(description="the config that is deployed")],
    *,
    reference: Annotated[PathKey | None, Field(description="the training contract, or a golden trace")] = None,
    trace: Annotated[PathKey | None, Field(description="a trace whose actions size each deviation in rad")] = None,
    **keys: Unpack[ContractKeys],
) -> Result:
    """How does a deployment differ from the training contract, joint by joint?"""
    from gkjax.diagnosis.deviation import NEEDS, compare_contracts
    from gkjax.diagnosis.replay import check_widths

    if reference and Path(reference).is_dir():  # a golden trace gives both the contract and the actions
        trace = trace or reference
        reference = Path(reference) / LIVE_CONTRACT
    recording = load_trace(trace, NEEDS) if trace else None
    if not reference and recording:
        reference = recording.live_contract
    if not reference:
        raise InvalidInput("reference: missing; add reference=PATH, or a golden trace with its contract.live.yaml")

    naming = _naming(recording, keys)
    trained = load_contract(reference, naming)
    if recording:
        check_widths(recording, trained, reference)
    if not naming.joints and not naming.robot and trained.sources["joints"] != Source.UNKNOWN:
        naming = Naming(recognise(trained.joints))
    deployed = load_contract(contract, naming, keys["preset"], overrides(keys), also=keys["also"])
    study = compare_contracts(deployed, trained, recording, contract)
    unused = (_unused_robot(deployed, keys), findings.DRIVE_NOT_COMPARED() if keys["drive"] else None)
    return finish(study, recording, {"contract": contract, "reference": reference}, *unused)


def _naming(trace: Trace | None, keys: ContractKeys) -> Naming:
    """Say how to name the joints of a config that gives only SDK slots: by `robot=`, or as the trace does."""
    if trace is None:
        return Naming(keys["robot"])
    return Naming(keys["robot"], trace.robot_joints, str(trace.path))


def naming_of(trace: Trace, keys: ContractKeys, scene: "Scene | None") -> Naming:
    """Say how to name a config's joints for a log and a scene. A log that names its own joints has the first word."""
    of_trace = _naming(trace, keys)
    if scene is None:
        return of_trace
    of_scene = scene.naming(keys["robot"])
    return dataclasses.replace(of_trace, scene=of_scene.scene) if of_trace.joints else of_scene


def _read_imus(scene: "Scene | None", contract: Contract, trace: Trace) -> Mapping[str, "ImuReading"]:
    if scene is None:
        return {}
    from gkjax.diagnosis.verify.mounts import read_imus

    return read_imus(scene, contract, trace)


def _config_of(trace: Trace, given: PathLike | None) -> PathLike:
    config = given or trace.live_contract
    if config is None:
        raise InvalidInput(f"contract: {trace.path} carries no contract.live.yaml; add contract=PATH")
    return config


def _load_contract(config: PathLike, trace: Trace, keys: ContractKeys, policy: PathLike | None = None) -> Contract:
    naming = _naming(trace, keys)
    return load_contract(config, naming, keys["preset"], overrides(keys), also=keys["also"], policy=policy)


def _reference(
    contract: Contract, config: PathLike, trace: Trace, policy: PathLike | None, scene: "Scene | None"
) -> Reference | None:
    """Return the clip of a contract that tracks one, on the scene's robot, or with no scene on the usual waist."""
    if contract.motion is None:
        return None
    holder = policy or (config if read_metadata(config, "contract") else None)
    clip = find_clip(contract.motion, holder, config)
    if scene is None:
        return reference_of(clip, contract, Skeleton.of_waist(contract.joints), trace.robot_joints)
    from gkjax.envs.legged.clip_poses import skeleton_of
    from gkjax.sim.robot import robot_of

    return reference_of(clip, contract, skeleton_of(robot_of(scene, contract)), scene.driven_joints())


def _refuse_unused_noise(trace: Trace, contract: Contract, path: PathLike) -> None:
    """Refuse noise that is stated for no term of the contract.

    The recorder's hooks state each noise under two names, since they cannot know which of them a contract uses.
    """
    noise = trace.manifest.obs_noise
    used = {size for name, size in noise.items() if name in contract.terms}
    for name, size in noise.items():
        if size not in used:
            raise InvalidInput(f"{path}: obs_noise: the contract has no term {name}; {suggest(name, contract.terms)}")


def _with_live_noise(trace: Trace) -> Trace:
    """Add the noise that a golden trace's own contract states. It belongs to the recording, whatever judges that."""
    if trace.live_contract is None:
        return trace
    live_noise = stated_noise(read_yaml(trace.live_contract, "contract"), trace.live_contract)
    manifest = trace.manifest.model_copy(update={"obs_noise": live_noise | trace.manifest.obs_noise})
    return dataclasses.replace(trace, manifest=manifest)


def _task_to_run(task: str | None, schedule: PathLike | None, scene: PathLike | None) -> TaskSpec | None:
    if task is None and schedule is None:
        return None
    if task is not None and schedule is not None:
        raise InvalidInput("task: give task= or schedule=, and not both")
    if scene is None:
        raise InvalidInput("scene: a task needs a scene to run on; add scene=PATH")
    return load_task(schedule or built_in(str(task)))


def _unused_keys(keys: Mapping[str, Any]) -> Finding | None:
    """Report the keys of `verify` that were changed although only a run on a scene would use them."""
    fields = COMMANDS["verify"].keys
    unused = [key for key in _KEYS_FOR_A_SCENE if keys[key] != fields[key].default]
    return findings.KEYS_NEED_SCENE(keys=", ".join(unused)) if unused else None


def _unused_robot(contract: Contract, keys: ContractKeys) -> Finding | None:
    """Report a `robot=` that the config had no use for."""
    notes = (note for note in contract.notes if note.startswith(f"robot={keys['robot']} "))
    return next((NOT_APPLIED(note=note) for note in notes), None)


def _source_model(trace: Trace) -> _Inputs:
    path = trace.source_model
    return {"trace:model": path} if path and path.is_file() else {}


def _with_contract(study: Study[Any], contract: Contract) -> Study[Any]:
    return dataclasses.replace(study, manifest={"contract": contract_data(contract)})


def finish(study: Study[Any], trace: Trace | None, inputs: _Inputs, *last_findings: Finding | None) -> Result:
    """List the trace's files and the other inputs in a study's manifest, and put the study into words."""
    from gkjax.report.views import to_result

    files: _Inputs = dict(zip(("trace", "trace:manifest"), trace.files)) if trace else {}
    if trace and trace.is_table and len(trace.files) > 1:
        files = {f"trace:{file.name}": file for file in trace.files}
    listed = dict(study.manifest.get("inputs", {}))
    listed |= {name: fingerprint(path) for name, path in (files | inputs).items() if path}
    found = [*study.findings, *filter(None, last_findings)]
    return to_result(dataclasses.replace(study, findings=found, manifest={**study.manifest, "inputs": listed}))
