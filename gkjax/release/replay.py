"""`replay` for a battery: one stored episode again, under its attack, on the reference engine."""

import io
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from gkjax.core.errors import GkjaxError, InvalidInput
from gkjax.core.files import sha256
from gkjax.core.progress import Progress
from gkjax.core.result import Finding, Result, Verdict
from gkjax.core.schema import Count, validate
from gkjax.envs.scored import Case, Episode
from gkjax.release.attacks.budget import Budget
from gkjax.release.attacks.direct import direct_attackers
from gkjax.release.attacks.duel import AdversarialEnv, Attacker
from gkjax.release.attacks.stored import FILE, read_adversary
from gkjax.release.battery import Battery, battery_of
from gkjax.release.bench import EPISODE_SCHEMA, Setup, status_of
from gkjax.release.opening import Opened, naming, open_arena
from gkjax.release.player import Entrant, Player
from gkjax.rollout.loop import Step, stack
from gkjax.rollout.stored import Input, Lenient, check_unchanged, read_row
from gkjax.sim.engines.registry import TITLES
from gkjax.sim.plant import EngineOptions
from gkjax.studies.replay import Video, add_video, thinned

SCHEMA = "gkjax/episode/v1"
_PLOTTED_COLUMNS = 12
_ENDINGS = {
    "success": ("succeeds", Verdict.PASS),
    "failure": ("fails", Verdict.TASK_FAILURE_OBSERVED),
    "diverged": ("diverges", Verdict.UNDETERMINED),
}


class _Manifest(Lenient):
    inputs: dict[str, Input]
    battery: dict[str, Any]
    native_chunk: Count = Field(ge=1, le=2**16)
    adversary_sha256: str | None = None


class _Row(Lenient):
    status: Literal["success", "failure", "diverged"]
    length: Count
    total: float = Field(alias="return")
    engine: str


def _open(manifest: _Manifest, role: str, file: Path, moved: Mapping[str, Any]) -> tuple[Battery, Opened]:
    if not {"battery", role} <= manifest.inputs.keys():
        raise InvalidInput(f"{file}: {role}: it came from Python, so there is no file to play; gate a policy file")
    path = Path(manifest.inputs["battery"].path)
    scene = {"scene": str(moved["scene"].absolute())} if moved["scene"] else {}
    battery = battery_of(manifest.battery | scene, file)
    if role == "baseline" and battery.regression:
        battery = battery.model_copy(update={"vecnormalize": battery.regression.vecnormalize})
    with naming(path):
        opened = open_arena(battery, path, moved["policy"] or Path(manifest.inputs[role].path))
    stored = {
        name: manifest.inputs.get(name.replace("policy", role, name.startswith("policy"))) for name in opened.inputs
    }
    check_unchanged(opened.inputs, stored)
    return battery, opened


def _attacker(duel: AdversarialEnv, name: str, file: Path, digest: str | None) -> Attacker:
    if name != "ppo":
        return direct_attackers(duel)[name]
    from gkjax.release.attacks.network import policy_of

    try:
        weights = read_adversary(file).weights
    except GkjaxError as error:
        raise type(error)(f"{error}; run the attack again") from None
    if sha256(file) != digest:
        raise InvalidInput(f"{file}: not the adversary of this result; run the attack again")
    return Attacker(duel, policy_of(weights), duel.victim)


def _record(player: Player, entrant: Entrant, case: Case) -> tuple[Episode, dict[str, np.ndarray]]:
    """Row k holds what the policy saw and did at step k, and the state that this led to."""
    rows, duel = [], entrant.task if isinstance(entrant.task, AdversarialEnv) else None

    def keep(step: Step) -> None:
        bout = step.state() if duel else None
        own = {"obs": bout.seen, "action": bout.action} if bout else {"obs": step.obs, "action": step.action}
        own |= {**step.watched, **({"asked": step.action} if duel else {})}
        rows.append({name: np.asarray(values)[0].copy() for name, values in own.items()})

    watched = frozenset(() if player.arena.model is None else ("qpos", "qvel"))
    (episode,) = player.on(player.reference, entrant, [case], "Recording", lambda _: keep, watched)
    arrays = stack(rows)
    shifts = duel.budget.shifts(arrays.pop("asked"), np.float32(case.scale)) if duel else {}
    return episode, arrays | {f"shift.{term}": np.asarray(values) for term, values in shifts.items()}


def _difference(episode: Episode, stored: _Row) -> list[Finding]:
    same = episode.length == stored.length and math.isclose(episode.total, stored.total, rel_tol=1e-6, abs_tol=1e-6)
    if status_of(episode) == stored.status and (same or stored.engine in TITLES):
        return []
    before = f"a {stored.status} of {stored.length} steps with a return of {stored.total:g} on {stored.engine}"
    return [
        Finding("REPLAY_DIFFERS", f"the stored episode was {before}; engines, machines and versions round differently")
    ]


def replay_episode(
    folder: Path, stored: Any, number: int, video: Video, moved: Mapping[str, Any], progress: Progress
) -> Result:
    """`stored` is the result's manifest. `moved` gives the `policy` and the `scene` where they have moved."""
    manifest = validate(_Manifest, stored, f"{folder / 'result.json'}: manifest")
    setup, row = read_row(folder, number, EPISODE_SCHEMA, Setup, _Row)
    battery, (arena, victim, inputs) = _open(manifest, setup.policy, folder / "result.json", moved)
    if setup.scenario not in arena.scenarios or (setup.attack and not battery.adversarial):
        raise InvalidInput(f"{folder / 'trials.csv'}: trial {number}: not of this result's battery; run it again")
    player = Player(arena, "native", EngineOptions(1, manifest.native_chunk), progress)
    entrant = Entrant(arena.task, victim.policy, victim)
    if setup.attack and battery.adversarial:
        duel = AdversarialEnv(arena, victim, Budget.of(battery.adversarial.sizes, arena))
        entrant = _attacker(duel, setup.attack, folder / FILE, manifest.adversary_sha256)
    episode, arrays = _record(player, entrant, Case(setup.seed, setup.scenario, setup.scale))
    np.savez_compressed(stream := io.BytesIO(), schema=SCHEMA, **arrays)  # type: ignore[arg-type]
    files, findings = {"episode.npz": stream.getvalue()}, _difference(episode, row)
    plotted = {name: values[:, :_PLOTTED_COLUMNS] for name, values in arrays.items() if name not in ("obs", "qvel")}
    summary = {"trial": number, "status": status_of(episode), "length": episode.length, "return": episode.total}
    summary |= {"reproduced": not findings, "setup": setup.model_dump(exclude_defaults=True)}
    summary |= {"curves": thinned({"step": np.arange(len(arrays["obs"])), **plotted})}
    add_video(video, arena.stage, arrays.get("qpos"), arena.dt, files, findings)
    (ending, verdict), under = _ENDINGS[status_of(episode)], f" under the {setup.attack} attack" * bool(setup.attack)
    text = f"Trial {number} {ending}{under} after {episode.length} steps, with a return of {episode.total:.4g}"
    text += ", as stored." if summary["reproduced"] else ", unlike the stored episode."
    own = player.manifest() | {"inputs": inputs, "versions": arena.versions}
    return Result("replay", verdict, text, "L1", summary | {"files": list(files)}, findings, (), own, (), files)
