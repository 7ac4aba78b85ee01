"""Opening the files that a command's keys name, and noting them in its manifest."""

import dataclasses
import pkgutil
import runpy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gkjax.api.keys import ContractKeys, MachineKeys, NamedFunction, StudyKeys
from gkjax.api.resuming import PARTIAL, chunks_folder
from gkjax.behavior.shards import WHOLE, Shard
from gkjax.contract import contract_data
from gkjax.cores import usable_cores
from gkjax.errors import InvalidInput
from gkjax.files import PathLike, sha256
from gkjax.result import Finding, Result

if TYPE_CHECKING:
    from gkjax.physics.engine import EngineOptions
    from gkjax.rollout.lab import Lab
    from gkjax.rollout.subject import Subject


def fingerprint(path: PathLike) -> dict[str, str]:
    return {"path": str(Path(path).absolute()), "sha256": sha256(path)}


def overrides(keys: ContractKeys) -> dict[str, Any]:
    changes = dict(keys["set"] or {})
    if keys["drive"] and changes.setdefault("drive", keys["drive"]) != keys["drive"]:
        raise InvalidInput("drive: drive= and set.drive= disagree; give one of them")
    return changes


def _function(term: str, name: str) -> Callable[..., Any]:
    if isinstance(name, NamedFunction):
        return name.function
    home, _, attribute = name.rpartition(":")
    try:
        found = (
            runpy.run_path(str(Path(home).expanduser()))[attribute]
            if home.endswith(".py")
            else pkgutil.resolve_name(name)
        )
    except (Exception, SystemExit) as error:  # the user's module can raise anything
        raise InvalidInput(
            f"functions.{term}: cannot load {name} ({type(error).__name__}: {error}); "
            "give module:function or file.py:function"
        ) from error
    if not callable(found):
        raise InvalidInput(f"functions.{term}: {name} is not a function; give module:function or file.py:function")
    return found


def own_functions(named: Mapping[str, str] | None) -> dict[str, Callable[..., Any]]:
    """The user's own terms. Only a command's `functions` key leads here, and never a contract or a stored result."""
    return {term: _function(term, name) for term, name in (named or {}).items()}


def open_lab(policy: PathLike, contract: PathLike, scene: PathLike, keys: StudyKeys, lanes: int | None = None) -> "Lab":
    from gkjax.rollout.subject import load_subject

    subject = load_subject(
        policy,
        contract,
        scene,
        also=keys["also"],
        robot=keys["robot"],
        preset=keys["preset"],
        changes=overrides(keys),
        limits=keys["limits"],
        functions=own_functions(keys["functions"]),
    )
    return lab_for(subject, keys, lanes)


def engine_options(keys: MachineKeys) -> "EngineOptions":
    from gkjax.physics.engine import EngineOptions

    threads = keys["threads"] or usable_cores()
    return EngineOptions(threads, keys["chunk"], keys["solver_iterations"], keys["max_contacts"])


def lab_for(subject: "Subject", keys: StudyKeys, lanes: int | None) -> "Lab":
    from gkjax.rollout.lab import Lab

    return Lab(subject, keys["engine"], engine_options(keys), keys["progress"], lanes)


def fingerprints(lab: "Lab") -> dict[str, Any]:
    policy, scene = lab.subject.policy, lab.robot.scene
    inputs = {"policy": fingerprint(policy.name)}
    inputs |= {f"policy:{file.name}": fingerprint(file) for file in policy.files[1:]}
    return inputs | {"scene": fingerprint(scene.path) | {"model_sha256": scene.digest}}


def from_lab(lab: "Lab", result: Result, inputs: dict[str, Any]) -> Result:
    """`result` with the lab's findings and manifest."""
    manifest = lab.manifest() | {"inputs": inputs, "contract": contract_data(lab.contract)}
    return dataclasses.replace(
        result, findings=list(dict.fromkeys([*result.findings, *lab.findings()])), manifest=manifest
    )


def _resumably(lab: "Lab", work: Callable[["Lab"], Result], out: Path) -> Result:
    from gkjax.behavior.tables import trial_rows
    from gkjax.report.write import write_trials
    from gkjax.rollout.chunks import Chunks, identity

    lab.keep_in(chunks := Chunks(chunks_folder(out, identity(lab.subject))))
    try:
        return work(lab)
    except KeyboardInterrupt as interruption:
        if finished := sorted(chunks.finished.values(), key=lambda outcome: outcome.trial.seed):
            write_trials(trial_rows(finished), out / PARTIAL)
            interruption.add_note(f"{len(finished)} trials are in {out / PARTIAL}; to go on, repeat with out={out}")
        raise


def study(
    policy: PathLike,
    contract: PathLike,
    scene: PathLike,
    keys: StudyKeys,
    work: Callable[["Lab"], Result],
    lanes: int | None = None,
    shard: Shard = WHOLE,
    **files: PathLike | None,
) -> Result:
    """`work` in a lab on the three files, with any further `files` that it reads."""
    lab = open_lab(policy, contract, scene, keys, lanes)
    files = {"contract": contract, **files}
    inputs = fingerprints(lab) | {name: fingerprint(path) for name, path in files.items() if path}
    result = from_lab(lab, _resumably(lab, work, Path(keys["out"])) if keys["out"] else work(lab), inputs)
    if shard == WHOLE:
        return result
    text = f"this is shard {shard.number} of {shard.of}, and speaks of its own trials; gkjax merge joins them all"
    manifest = {**result.manifest, "shard": shard._asdict() | {"engine": lab.engine}}
    return dataclasses.replace(result, findings=[*result.findings, Finding("SHARD", text)], manifest=manifest)
