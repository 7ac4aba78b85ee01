"""Opening the files that a command's keys name, running its study on them, and keeping its trials until it is done."""

import contextlib
import dataclasses
import pkgutil
import runpy
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from gkjax.api.keys import ContractKeys, MachineKeys, NamedFunction, SetupKeys, StudyKeys, start_of
from gkjax.api.pictures import Player, player_of, with_pictures
from gkjax.contract.edit import with_shorthands
from gkjax.core.errors import InvalidInput
from gkjax.core.files import PathLike, sha256
from gkjax.core.findings.simulation import ROBOT_HELD_UP, SHARD
from gkjax.core.result import Result, Study, Verdict
from gkjax.core.threads import usable_cores
from gkjax.report.folder import PARTIAL
from gkjax.report.views import to_result, withheld
from gkjax.rollout.shards import WHOLE, Shard
from gkjax.sim.engines import EngineOptions

if TYPE_CHECKING:
    from gkjax.envs.legged.setup import PolicySetup
    from gkjax.rollout.evaluator import EngineChoice, Evaluator

AnswerT = TypeVar("AnswerT", Result, Study[Any])
Answer = Study[Any] | Result
_KEEP_CHUNKS = ContextVar("keep_chunks", default=False)
_SHARDS: ContextVar[Mapping[Path, Path] | None] = ContextVar("shards", default=None)


def fingerprint(path: PathLike) -> dict[str, str]:
    """Return a file's path and hash, as the manifest holds them."""
    return {"path": str(Path(path).absolute()), "sha256": sha256(path)}


def overrides(keys: ContractKeys) -> dict[str, Any]:
    """Return the changes to the contract that the keys ask for."""
    return with_shorthands(keys["set"], keys["drive"], keys["motion"], keys["motion_fps"])


def _function(term: str, name: str) -> Callable[..., Any]:
    if isinstance(name, NamedFunction):
        return name.function
    home, _, attribute = name.rpartition(":")
    try:
        if home.endswith(".py"):
            found = runpy.run_path(str(Path(home).expanduser()))[attribute]
        else:
            found = pkgutil.resolve_name(name)
    except (Exception, SystemExit) as error:  # the user's module can raise anything
        raise InvalidInput(
            f"functions.{term}: cannot load {name} ({type(error).__name__}: {error}); "
            "give module:function or file.py:function"
        ) from error
    if not callable(found):
        raise InvalidInput(f"functions.{term}: {name} is not a function; give module:function or file.py:function")
    return found


def own_functions(named: Mapping[str, str] | None) -> dict[str, Callable[..., Any]]:
    """Load the user's own terms. Only the `functions` key leads here, and never a contract or a stored result."""
    return {term: _function(term, name) for term, name in (named or {}).items()}


def open_setup(policy: PathLike, contract: PathLike, scene: PathLike, keys: SetupKeys) -> "PolicySetup":
    """Load the three files as the keys say."""
    from gkjax.envs.legged.setup import load_setup

    return load_setup(
        policy,
        contract,
        scene,
        also=keys["also"],
        robot=keys["robot"],
        preset=keys["preset"],
        changes=overrides(keys),
        limits=keys["limits"],
        functions=own_functions(keys["functions"]),
        encoder=keys["encoder"],
        start=start_of(keys["start"]),
    )


def engine_choice(keys: MachineKeys) -> "EngineChoice":
    """Return the engine that the keys ask for, with its settings."""
    from gkjax.rollout.evaluator import EngineChoice

    threads = keys["threads"] or usable_cores()
    options = EngineOptions(threads, keys["chunk"], keys["solver_iterations"], keys["max_contacts"])
    return EngineChoice(keys["engine"], options, keys["confirm"])


def evaluator_for(setup: "PolicySetup", keys: StudyKeys, lanes: int | None) -> "Evaluator":
    """Return an evaluator for a legged robot. `lanes` is the study's own size of chunk, if it has one."""
    from gkjax.rollout.evaluator import Evaluator

    return Evaluator.of_setup(setup, engine_choice(keys).but(usual_chunk=lanes), keys["progress"])


def fingerprints(evaluator: "Evaluator") -> dict[str, Any]:
    """Return the path and hash of the policy's files and of the scene."""
    policy = evaluator.env.setup.policy
    scene = evaluator.env.robot.scene
    inputs = {"policy": fingerprint(policy.name)}
    inputs |= {f"policy:{file.name}": fingerprint(file) for file in policy.files[1:]}
    motion = evaluator.env.contract.motion
    if motion and motion.file:
        inputs["motion"] = fingerprint(motion.file)
    return inputs | {"scene": fingerprint(scene.path) | {"model_sha256": scene.digest}}


def from_evaluator(evaluator: "Evaluator[Any]", result: AnswerT, inputs: dict[str, Any]) -> AnswerT:
    """Return `result` with the evaluator's findings and manifest, and with the files that were read."""
    findings = list(dict.fromkeys([*result.findings, *evaluator.findings()]))
    manifest = {**result.manifest, **evaluator.manifest(), "inputs": inputs}
    return dataclasses.replace(result, findings=findings, manifest=manifest)


def chunks_folder(out: Path, identity: str) -> Path:
    """Return where a study keeps its finished chunks. `identity` is that of its environment."""
    return out / "chunks" / identity


@contextlib.contextmanager
def keeping_chunks() -> Iterator[None]:
    """Keep the chunks of finished studies, so that running an unfinished sweep again costs only its unfinished part."""
    token = _KEEP_CHUNKS.set(True)
    try:
        yield
    finally:
        _KEEP_CHUNKS.reset(token)


@contextlib.contextmanager
def from_shards(chunks: Mapping[Path, Path]) -> Iterator[None]:
    """Let a study find its trials in these shards, each of which is given with its folder of chunks."""
    token = _SHARDS.set(chunks)
    try:
        yield
    finally:
        _SHARDS.reset(token)


def _keep_trials(evaluator: "Evaluator[Any]", out: Path) -> None:
    from gkjax.rollout.shard_cache import ShardCache

    folder = chunks_folder(out, evaluator.env.identity())
    evaluator.keep_in(folder)
    shards = _SHARDS.get()
    if shards:
        evaluator.cache = ShardCache(folder, shards)


def clear_up(out: Path, manifest: Mapping[str, Any]) -> None:
    """Remove what a study kept in order to be resumed, once its result is written. A shard's chunks stay."""
    identity = manifest.get("subject")
    if not identity:
        return
    (out / PARTIAL).unlink(missing_ok=True)
    if not _KEEP_CHUNKS.get() and not manifest.get("shard"):
        folder = chunks_folder(out, identity)
        shutil.rmtree(folder, ignore_errors=True)
        with contextlib.suppress(OSError):  # it may hold the chunks of another setup
            folder.parent.rmdir()


def _leave_partial(evaluator: "Evaluator[Any]", out: Path) -> str | None:
    """Write the finished trials of an interrupted study, and return what to tell the user."""
    from gkjax.report.write import write_trials
    from gkjax.rollout.tables import trial_rows
    from gkjax.studies.conduct import Conduct

    finished = sorted(evaluator.cache.finished.values(), key=lambda outcome: outcome.trial.seed)
    if not finished:
        return None
    where = evaluator.cache.folder
    if finished[0].trial.schedule:  # a battery's rows need its checks, so its episodes stay in their chunks
        where = out / PARTIAL
        conduct = Conduct.of(finished, evaluator.env.contract.commands.stand_threshold)
        write_trials(trial_rows(finished, conduct.columns()), where)
    return f"{len(finished)} trials are in {where}; to go on, repeat with out={out}"


def evaluated(
    evaluator: "Evaluator[Any]",
    work: Callable[[], Answer],
    inputs: dict[str, Any],
    out: PathLike | None = None,
    shard: Shard = WHOLE,
    play: Player | None = None,
) -> Result:
    """Do a study's work, audit it, and complete its result.

    With `out`, an interrupted study can be resumed. `play` plays the rows of a study that is not a legged robot's own.
    """
    if out:
        _keep_trials(evaluator, Path(out))
    try:
        result = from_evaluator(evaluator, to_result(evaluator.audited(work)), inputs)
    except KeyboardInterrupt as interruption:
        note = _leave_partial(evaluator, Path(out)) if out else None
        if note:
            interruption.add_note(note)
        raise
    if result.verdict == Verdict.PASS and ROBOT_HELD_UP() in result.findings:
        result = withheld(result, ROBOT_HELD_UP())
    if shard == WHOLE:
        return with_pictures(result, play or player_of(evaluator))
    engine = evaluator.engine.name if evaluator.engine.constructor else "auto"
    manifest = {**result.manifest, "shard": shard._asdict() | {"engine": engine}}
    return dataclasses.replace(result, findings=[*result.findings, SHARD(**shard._asdict())], manifest=manifest)


def study(
    policy: PathLike,
    contract: PathLike,
    scene: PathLike,
    keys: StudyKeys,
    work: Callable[["Evaluator"], Answer],
    lanes: int | None = None,
    shard: Shard = WHOLE,
    **files: PathLike | None,
) -> Result:
    """Do `work` in an evaluator of the three files. `files` are any others that it reads."""
    evaluator = evaluator_for(open_setup(policy, contract, scene, keys), keys, lanes)
    files = {"contract": contract, **files}
    inputs = fingerprints(evaluator) | {name: fingerprint(path) for name, path in files.items() if path}
    result = evaluated(evaluator, lambda: work(evaluator), inputs, keys["out"], shard)
    return dataclasses.replace(result, files={**result.files, **evaluator.env.robot.scene.files()})
