"""Commands that ask why a policy fails, from a trace."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Unpack

from pydantic import Field

from gkjax.api.command import command
from gkjax.api.inputs import fingerprint, overrides
from gkjax.api.keys import ContractKeys, PathKey
from gkjax.contract import Contract, Naming, Source, contract_data, load_contract
from gkjax.contract.readers.gaitkeeper import stated_noise
from gkjax.contract.sdk import recognise
from gkjax.errors import InvalidInput
from gkjax.files import PathLike
from gkjax.recorder.manifest import LIVE_CONTRACT
from gkjax.result import Result
from gkjax.trace import Trace, load_trace
from gkjax.yaml_io import read_yaml

TraceKey = Annotated[PathKey, Field(description="a golden trace's folder, or a harness log")]


def _naming(trace: Trace | None, keys: ContractKeys) -> Naming:
    if trace is None:
        return Naming(keys["robot"])
    return Naming(keys["robot"], trace.manifest.target_joint_names or trace.joints, str(trace.path))


def _contract(path: PathLike, trace: Trace | None, keys: ContractKeys) -> Contract:
    return load_contract(path, _naming(trace, keys), keys["preset"], overrides(keys))


def _with_live_noise(trace: Trace) -> Trace:
    """The noise that was on belongs to the recording, whichever contract it is judged against."""
    if trace.live_contract is None:
        return trace
    noise = stated_noise(read_yaml(trace.live_contract, "contract"), trace.live_contract) | trace.manifest.obs_noise
    return dataclasses.replace(trace, manifest=trace.manifest.model_copy(update={"obs_noise": noise}))


def _stamped(result: Result, trace: Trace | None, given: Mapping[str, PathLike | None]) -> Result:
    files = dict(zip(("trace", "trace:manifest"), trace.files)) if trace else {}
    inputs = {name: fingerprint(path) for name, path in {**files, **given}.items() if path}
    return dataclasses.replace(result, manifest={**result.manifest, "inputs": inputs})


@command
def verify(
    trace: TraceKey,
    *,
    policy: Annotated[PathKey | None, Field(description="the ONNX policy; without it B is not checked")] = None,
    contract: Annotated[PathKey | None, Field(description="the config; a golden trace's own if not given")] = None,
    **keys: Unpack[ContractKeys],
) -> Result:
    """Why does it fail here? Checks a trace against the policy and the contract."""
    from gkjax.diagnosis.boundaries import check_boundaries, check_shapes
    from gkjax.diagnosis.places import Places
    from gkjax.diagnosis.verify import conclude

    recording = _with_live_noise(load_trace(trace))
    if (config := contract or recording.live_contract) is None:
        raise InvalidInput(f"contract: {trace} carries no contract.live.yaml; add contract=PATH")
    terms, given, at_b = _contract(config, recording, keys), {"contract": config, "policy": policy}, None
    check_shapes(recording, terms, config)
    if policy:
        from gkjax.diagnosis.network import Network, check_policy

        network = Network(Path(policy))
        given |= {f"policy:{file.name}": file for file in network.files[1:]}
        at_b = check_policy(recording, network, terms.joints)
    result = conclude(recording, terms, check_boundaries(recording, terms, at_b), Places(Path(config)))
    return _stamped(dataclasses.replace(result, manifest={"contract": contract_data(terms)}), recording, given)


@command
def infer(
    trace: TraceKey,
    *,
    contract: Annotated[PathKey | None, Field(description="a config that gives what the trace cannot show")] = None,
    **keys: Unpack[ContractKeys],
) -> Result:
    """What observation layout does this trace have? Writes contract.yaml."""
    from gkjax.diagnosis.inference.study import infer_contract

    recording = load_trace(trace, need_state=False)
    if not contract and (keys["robot"] or keys["preset"]):
        raise InvalidInput("robot, preset: they apply to a config; add contract=PATH or remove them")
    base = load_contract(contract, _naming(recording, keys), keys["preset"]) if contract else None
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
    deployed = load_contract(contract, naming, keys["preset"], overrides(keys))
    result = compare(deployed, trained, recording, contract, Places(Path(contract)))
    return _stamped(result, recording, {"contract": contract, "reference": training})
