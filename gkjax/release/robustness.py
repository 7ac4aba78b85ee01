"""Does it still succeed under the strongest attack within the budget? Every attack plays the clean run's seeds."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from gkjax.core.result import Finding
from gkjax.envs.scored import Episode, draw, sane, success_rate
from gkjax.release.attacks.budget import Budget, budget_text
from gkjax.release.attacks.curve import bracket
from gkjax.release.attacks.direct import direct_attackers, why_no_gradient
from gkjax.release.attacks.duel import AdversarialEnv
from gkjax.release.attacks.stored import FEWEST_STEPS, FILE, Training, to_bytes
from gkjax.release.attacks.zoo import Zoo
from gkjax.release.battery import Adversarial, beside, in_scenario
from gkjax.release.bench import Bench, Check, make_check, means, tally
from gkjax.release.player import Entrant

CLEAN = "clean"
_REPORTED = {CLEAN: (CLEAN,), "random": ("random",), "ppo": ("ppo",), "gradient": ("gradient", "steady_gradient")}
_WORST = 3


class _Rounds:
    """One scenario's episodes under each attack and share of the budget, played once and on demand."""

    def __init__(self, bench: Bench, section: Adversarial, entrants: Mapping[str, Entrant], scenario: str) -> None:
        self._bench, self._section, self._entrants, self.scenario = bench, section, entrants, scenario
        self._cases = draw(bench.seed, "adversarial", scenario, section.n_episodes)
        self.played: dict[tuple[str, float], list[Episode]] = {}
        self.trials: dict[Episode, int] = {}

    def episodes(self, name: str, scale: float = 1.0) -> list[Episode]:
        if (name, scale) not in self.played:
            label = in_scenario(f"Attack: {name}" + f" at {scale:.0%} of the budget" * (scale != 1), self.scenario)
            cases = [case._replace(scale=scale) for case in self._cases]
            episodes = self.played[name, scale] = self._bench.player.play(self._entrants[name], cases, label)
            self.trials |= zip(
                episodes, self._bench.log("adversarial", episodes, attack=None if name == CLEAN else name)
            )
        return self.played[name, scale]

    def breaks(self, name: str, scale: float = 1.0) -> bool:
        rate = success_rate(self.episodes(name, scale))
        return rate is not None and rate < self._section.min_success_rate


def _lowest(batches: Sequence[Sequence[Episode]]) -> float | None:
    return min((rate for rate in map(success_rate, batches) if rate is not None), default=None)


def _trained(bench: Bench, section: Adversarial, duel: AdversarialEnv) -> tuple[Entrant, Training]:
    from gkjax.release.attacks.recruit import recruit  # flax and optax take a second to import
    from gkjax.release.attacks.training import Effort

    zoo = Zoo(beside(bench.path, section.zoo_root) if section.zoo_root else None) if section.use_zoo else None
    steps = section.steps if any(duel.budget.sizes.values()) else 1
    found = recruit(bench.player, duel, Effort(bench.seed, steps, section.max_seconds), zoo)
    about = found.adversary.about
    bench.findings += found.findings
    if about.training.steps < FEWEST_STEPS and any(duel.budget.sizes.values()):
        text = f"after {about.training.steps:,} steps PPO is little more than noise; give it {FEWEST_STEPS:,} or more"
        bench.findings.append(Finding("WEAK_ADVERSARY", text))
    bench.files[FILE] = to_bytes(found.adversary)
    bench.manifest["adversary_sha256"] = hashlib.sha256(bench.files[FILE]).hexdigest()
    bench.summary["adversary"] = {"reused": found.reused, "key": about.key, **about.training.model_dump()}
    return found.attacker, about.training


def _search(rounds: _Rounds, attacks: Sequence[str], budget: Budget) -> dict[str, Any]:
    """The smallest budget that was seen to break it. A stronger attack than these may need less."""
    if rounds.breaks(CLEAN):
        return {"breaks_at": {"scale": 0.0, "budgets": budget.scaled(0), "attacks": [CLEAN]}, "holds_at": None}
    holds, broken, winners = bracket(attacks, rounds.breaks)
    return {
        "breaks_at": broken and {"scale": broken, "budgets": budget.scaled(broken), "attacks": winners},
        "holds_at": {"scale": holds, "budgets": budget.scaled(holds)},
    }


def _worst(bench: Bench, rounds: _Rounds, attacks: Sequence[str]) -> list[dict[str, Any]]:
    """The failures within the budget that missed the criterion by most. Seeds that succeed clean come first."""
    fine = {episode.case.seed for episode in rounds.episodes(CLEAN) if episode.success}
    failed = [(name, episode) for name in attacks for episode in sane(rounds.episodes(name)) if not episode.success]
    failed.sort(key=lambda pair: (pair[1].case.seed not in fine, bench.arena.success.score(pair[1]), pair[1].total))
    return [
        {"trial": rounds.trials[episode], "attack": name, "length": episode.length, "return": episode.total}
        for name, episode in failed[:_WORST]
    ]


def _judge(rounds: _Rounds, section: Adversarial, name: str, training: Training | None) -> tuple[bool | None, str]:
    """By the counted rate, as the battery asks. `name` is the strongest attack."""
    counts, least = tally(rounds.episodes(name)), section.min_success_rate
    under = "with no attack" if name == CLEAN else f"under the strongest attack, {name}"
    detail = f"{counts['successes']} of {counts['episodes']} succeed {under}, where {least:.0%} must"
    if counts["success_rate_ci95"][0] < least < counts["success_rate_ci95"][1]:
        detail += ", which is inside the 95% interval (raise n_episodes)"
    if rounds.breaks(name):
        return False, detail
    if training and training.cut_short:
        return None, f"{detail}; the adversary had only {training.steps:,} steps, so raise max_seconds"
    return True, detail


def _check(
    bench: Bench, section: Adversarial, budget: Budget, rounds: _Rounds, names: Sequence[str], training: Training | None
) -> Check:
    within = {name: rounds.episodes(name) for name in names}
    bench.require(within[CLEAN], bench.arena.success.key, "success.key")
    attacks = [name for name in names if name != CLEAN]
    strongest = min([*attacks, CLEAN], key=lambda name: (not sane(within[name]), success_rate(within[name]) or 0))
    passed, detail = _judge(rounds, section, strongest, training)
    edge = _search(rounds, attacks, budget) if section.curve and any(budget.sizes.values()) else {}
    if edge.get("breaks_at"):
        detail += f"; it breaks at {budget_text(edge['breaks_at']['budgets'])}"
    elif edge:
        detail += f"; nothing broke it up to {budget_text(edge['holds_at']['budgets'])}"
    if any(episode.diverged for (_, scale), own in rounds.played.items() if scale != 1 for episode in own):
        detail += ", leaving out simulations that diverged at other budgets"
    curve = [
        {"attack": name, "scale": 0.0 if name == CLEAN else scale, **tally(episodes)}
        for (name, scale), episodes in rounds.played.items()
    ]
    figures: dict[str, Any] = {"scenario": rounds.scenario or None, "budgets": budget.sizes, "strongest": strongest}
    figures |= {"min_success_rate": section.min_success_rate, **tally(within[strongest]), **edge}
    figures |= {"attacks": {name: tally(own) | {"means": means(own)} for name, own in within.items()}}
    figures |= {"curve": sorted(curve, key=lambda point: point["scale"]), "worst": _worst(bench, rounds, attacks)}
    episodes = [episode for own in within.values() for episode in own]
    return make_check("adversarial", in_scenario("robustness", rounds.scenario), passed, detail, episodes, **figures)


def check_robustness(bench: Bench, section: Adversarial, budget: Budget) -> list[Check]:
    """One adversary serves every scenario, and each scenario is judged apart."""
    duel, training = AdversarialEnv(bench.arena, bench.candidate.victim, budget), None
    direct = direct_attackers(duel)
    entrants: dict[str, Entrant] = {CLEAN: bench.candidate, "random": direct.pop("random")}
    if section.train:
        entrants["ppo"], training = _trained(bench, section, duel)
    elif idle := sorted(section.model_fields_set & {"timesteps", "max_seconds", "zoo_root"}):
        bench.findings.append(Finding("KEY_UNUSED", f"with train: false, nothing uses {' or '.join(idle)}"))
    if section.gradient and (reason := why_no_gradient(duel)):
        bench.findings.append(Finding("NO_GRADIENT_ATTACK", reason))
    elif section.gradient:
        entrants |= direct
    if len(entrants) == 2:
        bench.findings.append(Finding("ONLY_NOISE", "only noise was tried, which is far from the worst case"))
    scenarios = [_Rounds(bench, section, entrants, scenario) for scenario in bench.arena.scenarios]
    checks = [_check(bench, section, budget, rounds, list(entrants), training) for rounds in scenarios]
    pooled = {name: [episode for rounds in scenarios for episode in rounds.episodes(name)] for name in entrants}
    bench.summary["success_rate"] = {
        kind: _lowest([pooled[name] for name in names if name in pooled]) for kind, names in _REPORTED.items()
    }
    return checks
