"""`replay` for a battery: one stored episode again, under its attack."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from gkjax.core import Array
from gkjax.core.errors import GkjaxError, InvalidInput
from gkjax.core.files import sha256
from gkjax.core.findings.simulation import EPISODE_REPLAY_DIFFERS
from gkjax.core.progress import Progress
from gkjax.core.result import Finding, Study, Verdict
from gkjax.core.schema import Count, validate
from gkjax.envs.legged.scenarios import ScenarioEnv
from gkjax.envs.scored import ScoredEnv
from gkjax.envs.trial import Outcome, Trial
from gkjax.release.attacks.adversarial_env import AdversarialEnv, Attacker, direct_attackers
from gkjax.release.attacks.budget import Budget
from gkjax.release.attacks.stored import FILE, read_adversary
from gkjax.release.battery import Battery, battery_of
from gkjax.release.gate_run import EPISODE_SCHEMA, EpisodeSetup, status_of
from gkjax.release.opening import OpenedBattery, naming, open_battery
from gkjax.rollout.evaluator import EngineChoice, Evaluator
from gkjax.rollout.loop import Step
from gkjax.rollout.recording import Video, compressed_archive, make_video, record_steps, reference_findings, thinned
from gkjax.rollout.runner import Agent
from gkjax.rollout.stored import Lenient, StoredManifest, check_unchanged, read_row

SCHEMA = "gkjax/episode/v1"
_PLOTTED_COLUMNS = 12
_NOT_PLOTTED = ("obs", "qvel", "reference_qpos")
_VERDICTS = {"success": Verdict.PASS, "failure": Verdict.TASK_FAILURE_OBSERVED, "diverged": Verdict.UNDETERMINED}


class _BatteryManifest(StoredManifest):
    battery: dict[str, Any]
    adversary_sha256: str | None = None


class _StoredEpisode(Lenient):
    status: Literal["success", "failure", "diverged"]
    length: Count
    total: float = Field(alias="return")
    engine: str


@dataclass(frozen=True)
class EpisodeReplay:
    """What replaying an episode of a battery showed."""

    trial: int
    status: str
    length: int
    total: float = field(metadata={"key": "return"})
    reproduced: bool
    setup: dict[str, Any]  # the row's `setup`
    curves: dict[str, np.ndarray]
    files: list[str]


def _open(manifest: _BatteryManifest, role: str, file: Path, moved: Mapping[str, Any]) -> tuple[Battery, OpenedBattery]:
    """Open the stored battery with the policy or the baseline, as `role` says, in the candidate's place."""
    if not {"battery", role} <= manifest.inputs.keys():
        raise InvalidInput(f"{file}: {role}: it came from Python, so there is no file to play; gate a policy file")
    path = Path(manifest.inputs["battery"].path)
    scene = {"scene": str(moved["scene"].absolute())} if moved["scene"] else {}
    battery = battery_of(manifest.battery | scene, file)
    if role == "baseline" and battery.regression:
        battery = battery.model_copy(update={"vecnormalize": battery.regression.vecnormalize, "encoder": None})
    with naming(path):
        opened = open_battery(battery, path, moved["policy"] or Path(manifest.inputs[role].path))
    stored = {}
    for name in opened.inputs:
        stored_name = role + name.removeprefix("policy") if name.startswith("policy") else name
        stored[name] = manifest.inputs.get(stored_name)
    check_unchanged(opened.inputs, stored)
    return battery, opened


def _attacker(attack: AdversarialEnv, name: str, file: Path, stored_sha256: str | None) -> Attacker:
    if name != "ppo":
        return direct_attackers(attack)[name]
    from gkjax.release.attacks.training import learned_attacker  # flax takes a second to import

    try:
        weights = read_adversary(file).weights
    except GkjaxError as error:
        raise type(error)(f"{error}; run the attack again") from None
    if sha256(file) != stored_sha256:
        raise InvalidInput(f"{file}: not the adversary of this result; run the attack again")
    return learned_attacker(attack, weights)


def _record(evaluator: Evaluator[ScoredEnv], agent: Agent, trial: Trial) -> tuple[Outcome, dict[str, np.ndarray]]:
    """Record an episode. Row k holds what the policy saw and did at step k, and the state that this led to."""
    has_physics = evaluator.env.model is not None
    watched = frozenset(("qpos", "qvel") if has_physics and evaluator.is_exact else ())

    def read(step: Step) -> dict[str, Array]:
        row = {"obs": step.obs, "action": step.action}
        if isinstance(agent, Attacker):
            state = step.state()
            row = {"obs": state.seen, "action": state.action, "asked": step.action}
        if has_physics and not watched:
            row |= {"qpos": step.output.qpos[:, -1], "qvel": step.output.qvel[:, -1]}
        return row | dict(step.watched)

    episode, arrays = record_steps(evaluator, trial, read, agent=agent, watched=watched, exact=False)
    if isinstance(agent, Attacker):
        shifts = agent.attack.budget.shifts(arrays.pop("asked"), np.float32(trial.attack_scale))
        arrays |= {f"shift.{term}": np.asarray(values) for term, values in shifts.items()}
    return episode, arrays


def _difference(episode: Outcome, stored: _StoredEpisode) -> list[Finding]:
    """On the engine that ran it, an episode repeats exactly. On another, it only has to end in the same way."""
    same = episode.length == stored.length and math.isclose(episode.total, stored.total, rel_tol=1e-6, abs_tol=1e-6)
    if status_of(episode) == stored.status and (same or stored.engine != episode.engine):
        return []
    return [EPISODE_REPLAY_DIFFERS(**dict(stored))]


class OpenedEpisode(NamedTuple):
    """A stored episode that is ready to run again, with how it ended and the files that it reads."""

    evaluator: Evaluator[ScoredEnv]
    agent: Agent
    setup: EpisodeSetup
    row: _StoredEpisode
    inputs: dict[str, Any]


def open_episode(folder: Path, stored: Any, number: int, moved: Mapping[str, Any], progress: Progress) -> OpenedEpisode:
    """Open one row of a battery's trials.csv. The arguments are those of `replay_episode`."""
    manifest = validate(_BatteryManifest, stored, f"{folder / 'result.json'}: manifest")
    setup, row = read_row(folder, number, EPISODE_SCHEMA, EpisodeSetup, _StoredEpisode)
    battery, (env, candidate, inputs) = _open(manifest, setup.policy, folder / "result.json", moved)
    if setup.scenario not in env.scenarios or (setup.attack and not battery.adversarial):
        raise InvalidInput(f"{folder / 'trials.csv'}: trial {number}: not of this result's battery; run it again")
    evaluator = Evaluator(env, candidate.agent, EngineChoice(*manifest.engine_to_replay(row.engine)), progress)
    agent = candidate.agent
    if setup.attack and battery.adversarial:
        attack = AdversarialEnv(env, candidate, Budget.of(battery.adversarial.sizes, env))
        agent = _attacker(attack, setup.attack, folder / FILE, manifest.adversary_sha256)
    return OpenedEpisode(evaluator, agent, setup, row, inputs)


def replay_episode(
    folder: Path, stored: Any, number: int, video: Video, moved: Mapping[str, Any], progress: Progress
) -> Study[EpisodeReplay]:
    """Replay one row of a battery's trials.csv.

    Args:
        folder: The folder that the battery wrote.
        stored: The manifest of its result.json.
        number: The row's number.
        video: The kind of video to make.
        moved: The `policy` and the `scene`, each None unless its file has moved.
        progress: What is told of the progress.
    """
    evaluator, agent, setup, row, inputs = open_episode(folder, stored, number, moved, progress)
    env = evaluator.env
    episode, arrays = _record(evaluator, agent, setup.trial)
    differences = _difference(episode, row)
    ghost = env.ghost(setup.trial, len(arrays["obs"]) + 1) if isinstance(env, ScenarioEnv) else None
    if ghost is not None:
        arrays["reference_qpos"] = ghost[1:]
    stage = env.stage(setup.trial)
    film, film_findings = make_video(video, stage, arrays.get("qpos"), env.dt, arrays.get("reference_qpos"))
    files = {"episode.npz": compressed_archive({"schema": SCHEMA, **arrays}), **film}
    plotted = {name: values[:, :_PLOTTED_COLUMNS] for name, values in arrays.items() if name not in _NOT_PLOTTED}
    summary = EpisodeReplay(
        trial=number,
        status=status_of(episode),
        length=episode.length,
        total=episode.total,
        reproduced=not differences,
        setup=setup.model_dump(exclude_defaults=True),
        curves=thinned({"step": np.arange(len(arrays["obs"])), **plotted}),
        files=list(files),
    )
    findings = [*differences, *reference_findings(evaluator, episode, agent), *film_findings]
    own_manifest = evaluator.manifest() | {"inputs": inputs, "versions": env.versions}
    return Study("replay", _VERDICTS[summary.status], summary, findings=findings, manifest=own_manifest, files=files)
