"""Opening the files that a command's keys name, and noting them in its manifest."""

import dataclasses
import pkgutil
import runpy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gkjax.api.keys import ContractKeys, MachineKeys, NamedFunction, StudyKeys
from gkjax.api.resuming import PARTIAL, chunks_folder
from gkjax.contract import contract_data
from gkjax.core.errors import InvalidInput
from gkjax.core.files import PathLike, sha256
from gkjax.core.result import Finding, Result
from gkjax.core.threads import usable_cores
from gkjax.rollout.shards import WHOLE, Shard

if TYPE_CHECKING:
    from gkjax.envs.legged.setup import PolicySetup
    from gkjax.rollout.evaluator import Evaluator
    from gkjax.sim.plant import EngineOptions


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


def open_evaluator(
    policy: PathLike, contract: PathLike, scene: PathLike, keys: StudyKeys, lanes: int | None = None
) -> "Evaluator":
    from gkjax.envs.legged.setup import load_setup

    subject = load_setup(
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
    return evaluator_for(subject, keys, lanes)


def engine_options(keys: MachineKeys) -> "EngineOptions":
    from gkjax.sim.plant import EngineOptions

    threads = keys["threads"] or usable_cores()
    return EngineOptions(threads, keys["chunk"], keys["solver_iterations"], keys["max_contacts"])


def evaluator_for(subject: "PolicySetup", keys: StudyKeys, lanes: int | None) -> "Evaluator":
    from gkjax.rollout.evaluator import Evaluator

    return Evaluator(subject, keys["engine"], engine_options(keys), keys["progress"], lanes)


def fingerprints(evaluator: "Evaluator") -> dict[str, Any]:
    policy, scene = evaluator.subject.policy, evaluator.robot.scene
    inputs = {"policy": fingerprint(policy.name)}
    inputs |= {f"policy:{file.name}": fingerprint(file) for file in policy.files[1:]}
    return inputs | {"scene": fingerprint(scene.path) | {"model_sha256": scene.digest}}


def from_evaluator(evaluator: "Evaluator", result: Result, inputs: dict[str, Any]) -> Result:
    """`result` with the evaluator's findings and manifest."""
    manifest = evaluator.manifest() | {"inputs": inputs, "contract": contract_data(evaluator.contract)}
    return dataclasses.replace(
        result, findings=list(dict.fromkeys([*result.findings, *evaluator.findings()])), manifest=manifest
    )


def _resumably(evaluator: "Evaluator", work: Callable[["Evaluator"], Result], out: Path) -> Result:
    from gkjax.report.write import write_trials
    from gkjax.rollout.cache import TrialCache, identity
    from gkjax.rollout.tables import trial_rows

    evaluator.keep_in(chunks := TrialCache(chunks_folder(out, identity(evaluator.subject))))
    try:
        return work(evaluator)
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
    work: Callable[["Evaluator"], Result],
    lanes: int | None = None,
    shard: Shard = WHOLE,
    **files: PathLike | None,
) -> Result:
    """`work` in an evaluator on the three files, with any further `files` that it reads."""
    evaluator = open_evaluator(policy, contract, scene, keys, lanes)
    files = {"contract": contract, **files}
    inputs = fingerprints(evaluator) | {name: fingerprint(path) for name, path in files.items() if path}
    result = from_evaluator(
        evaluator, _resumably(evaluator, work, Path(keys["out"])) if keys["out"] else work(evaluator), inputs
    )
    if shard == WHOLE:
        return result
    text = f"this is shard {shard.number} of {shard.of}, and speaks of its own trials; gkjax merge joins them all"
    manifest = {**result.manifest, "shard": shard._asdict() | {"engine": evaluator.engine}}
    return dataclasses.replace(result, findings=[*result.findings, Finding("SHARD", text)], manifest=manifest)
