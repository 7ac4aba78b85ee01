"""An adversary for a duel: from the zoo where it holds one, and trained otherwise."""

from pathlib import Path
from typing import NamedTuple

from gkjax.core.errors import GkjaxError
from gkjax.core.result import Finding
from gkjax.release.attacks.duel import AdversarialEnv, Attacker
from gkjax.release.attacks.network import policy_of
from gkjax.release.attacks.stored import Adversary, Description
from gkjax.release.attacks.training import Effort, settings, train_adversary
from gkjax.release.attacks.zoo import Zoo, zoo_key
from gkjax.release.player import Player


class Recruit(NamedTuple):
    attacker: Attacker
    adversary: Adversary
    reused: bool
    findings: list[Finding]


def _key(player: Player, duel: AdversarialEnv, effort: Effort) -> str | None:
    task = {"arena": duel.arena.identity, "success": duel.arena.success.model_dump()}
    trained_for = task | {"victim": duel.victim.digest, "budgets": duel.budget.sizes} | settings(player, effort)
    return zoo_key(trained_for) if duel.victim.digest else None


def recruit(player: Player, duel: AdversarialEnv, effort: Effort, zoo: Zoo | None) -> Recruit:
    key, findings = _key(player, duel, effort), []
    if zoo and not key:
        findings.append(
            Finding("ZOO_NOT_USED", "a policy from Python has no hash; give its file to keep the adversary")
        )
    try:
        if zoo and key and (kept := zoo.get(key)):
            return Recruit(Attacker(duel, policy_of(kept.weights), duel.victim), kept, True, [])
    except GkjaxError as error:
        findings.append(Finding("ZOO_ENTRY_DAMAGED", f"{error}; the adversary was trained again"))
    attacker, training = train_adversary(player, duel, effort)
    names = {"arena": duel.arena.name, "victim": Path(duel.victim.policy.name).name}
    about = Description(**names, budgets=dict(duel.budget.sizes), key=key, training=training)
    adversary = Adversary(attacker.policy.params, about)
    try:
        if zoo and key and not training.cut_short:
            zoo.put(adversary)
    except GkjaxError as error:
        findings.append(Finding("ZOO_NOT_USED", str(error)))
    return Recruit(attacker, adversary, False, findings)
