"""Does it still succeed under the strongest attack within the budget? Every attack runs the clean run's seeds."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from gkjax.core.findings.release import ONLY_NOISE, TRAINING_KEYS_UNUSED, WEAK_ADVERSARY
from gkjax.core.result import NOT_STORED, STORED_IF_SET, STORED_INLINE
from gkjax.envs.scored import sane, success_rate
from gkjax.envs.trial import Outcome
from gkjax.release.attacks.adversarial_env import AdversarialEnv, direct_attackers, why_no_gradient
from gkjax.release.attacks.budget import Budget
from gkjax.release.attacks.stored import FEWEST_STEPS, FILE, to_bytes
from gkjax.release.attacks.zoo import Zoo
from gkjax.release.battery import Adversarial, beside, in_scenario
from gkjax.release.gate_run import GateRun, SuccessCount, check_status, count_diverged, means
from gkjax.rollout.runner import Agent
from gkjax.rollout.search import Bracket, narrow_now

CLEAN = "clean"
LARGEST_SCALE = 8.0  # of the budget, in the search for what breaks the policy
_PRECISION = 0.25  # of the scale that breaks it
_MOST_HALVINGS = 10
_WORST_EPISODES = 3
_REPORTED = {CLEAN: (CLEAN,), "random": ("random",), "ppo": ("ppo",), "gradient": ("gradient", "steady_gradient")}


@dataclass(frozen=True)
class ScaledBudget:
    """A multiple of the battery's budget."""

    scale: float
    budgets: dict[str, float]
    attacks: list[str] | None = field(default=None, metadata=STORED_IF_SET)  # those that break the policy there


@dataclass(frozen=True)
class BreakingPoint:
    """The smallest budget that was seen to break the policy, and the largest that was not."""

    breaks_at: ScaledBudget | None
    holds_at: ScaledBudget | None


@dataclass(frozen=True)
class AttackOutcome:
    """How the policy did under one attack at the whole budget."""

    counts: SuccessCount = field(metadata=STORED_INLINE)
    means: dict[str, float]


@dataclass(frozen=True)
class AttackPoint:
    """One point of the curve of success against budget."""

    attack: str
    scale: float
    counts: SuccessCount = field(metadata=STORED_INLINE)


@dataclass(frozen=True)
class FailedEpisode:
    """An episode that an attack broke."""

    trial: int
    attack: str
    length: int
    total: float = field(metadata={"key": "return"})


@dataclass(frozen=True, kw_only=True)
class RobustnessCheck:
    """All the attacks on one scenario."""

    name: str
    category: str = "adversarial"
    status: str
    detail: str = ""  # the report words it
    scenario: str | None
    budgets: Mapping[str, float]
    strongest: str
    min_success_rate: float
    counts: SuccessCount = field(metadata=STORED_INLINE)  # under the strongest attack
    edge: BreakingPoint | None = field(metadata=STORED_INLINE)
    attacks: dict[str, AttackOutcome]
    curve: list[AttackPoint]
    worst: list[FailedEpisode]
    cut_short_at: int | None = field(metadata=NOT_STORED)  # the adversary's steps, if too few to let it pass
    diverged: int = field(metadata=NOT_STORED)
    diverged_elsewhere: bool = field(metadata=NOT_STORED)  # at other multiples of the budget


@dataclass(frozen=True)
class AdversaryUsed:
    """The learned adversary of a run."""

    reused: bool
    key: str | None
    steps: int
    seconds: float
    stopped: str
    cut_short: bool = field(metadata=NOT_STORED)


@dataclass(frozen=True)
class AttackSummary:
    """The attacks over all scenarios together."""

    adversary: AdversaryUsed | None = field(metadata=STORED_IF_SET)
    success_rate: dict[str, float | None]


def bracket_budget(
    attacks: Sequence[str], breaks: Callable[[str, float], bool]
) -> tuple[float, float | None, list[str]]:
    """Return a multiple of the budget that holds, one that breaks or None, and the attacks that break it there.

    It doubles the budget until one breaks, and then bisects. An attack that fails at some multiple is not tried at a
    smaller one, and a broken episode is usually short, so the search is cheap.
    """
    winners = list(attacks)
    halvings = 0

    def holds(scale: float) -> bool:
        nonlocal winners
        breaking = [name for name in winners if breaks(name, scale)]
        winners = breaking or winners
        return not breaking

    def next_scale(bracket: Bracket[float]) -> list[float]:
        nonlocal halvings
        if bracket.high > LARGEST_SCALE:
            return [max(2 * bracket.low, 1.0)] if bracket.low < LARGEST_SCALE else []
        halvings += 1
        if halvings > _MOST_HALVINGS or bracket.high - bracket.low <= _PRECISION * bracket.high:
            return []
        return [(bracket.low + bracket.high) / 2]

    low, high = narrow_now(Bracket(0.0, float("inf")), holds, next_scale)
    return (low, None, []) if high > LARGEST_SCALE else (low, high, winners)


class _Attacks:
    """One scenario's episodes under each attack and multiple of the budget, which run when first asked for."""

    def __init__(self, run: GateRun, section: Adversarial, agents: Mapping[str, Agent], scenario: str) -> None:
        self._run = run
        self._section = section
        self._agents = agents
        self._trials = run.trials("adversarial", scenario, section.n_episodes)
        self.scenario = scenario
        self.names = [name for name in agents if name != CLEAN]
        self.played: dict[tuple[str, float], list[Outcome]] = {}
        self.numbers: dict[Outcome, int] = {}  # each episode's row in trials.csv

    def episodes(self, name: str, scale: float = 1.0) -> list[Outcome]:
        if (name, scale) not in self.played:
            label = f"Attack: {name}" if scale == 1 else f"Attack: {name}, at {scale:.0%} of the budget"
            trials = [trial.but(attack_scale=scale) for trial in self._trials]
            episodes = self._run.evaluator.run(trials, in_scenario(label, self.scenario), agent=self._agents[name])
            self.played[name, scale] = episodes
            self.numbers |= zip(
                episodes, self._run.log("adversarial", episodes, attack=None if name == CLEAN else name)
            )
        return self.played[name, scale]

    def breaks(self, name: str, scale: float = 1.0) -> bool:
        rate = success_rate(self.episodes(name, scale))
        return rate is not None and rate < self._section.min_success_rate


def _learned(run: GateRun, section: Adversarial, attack: AdversarialEnv) -> tuple[Agent, AdversaryUsed]:
    from gkjax.release.attacks.training import Effort, get_adversary  # flax and optax take a second to import

    root = beside(run.path, section.zoo_root) if section.zoo_root else None
    has_budget = any(attack.budget.sizes.values())
    effort = Effort(run.seed, section.steps if has_budget else 1, section.max_seconds)
    found = get_adversary(run.evaluator, attack, effort, Zoo(root) if section.use_zoo else None)
    training = found.adversary.about.training
    run.findings += found.findings
    if training.steps < FEWEST_STEPS and has_budget:
        run.findings.append(WEAK_ADVERSARY(steps=training.steps, fewest=FEWEST_STEPS))
    run.files[FILE] = to_bytes(found.adversary)
    run.manifest["adversary_sha256"] = hashlib.sha256(run.files[FILE]).hexdigest()
    used = AdversaryUsed(found.reused, found.adversary.about.key, **training.model_dump(), cut_short=training.cut_short)
    return found.attacker, used


def _breaking_point(attacks: _Attacks, budget: Budget) -> BreakingPoint:
    if attacks.breaks(CLEAN):
        return BreakingPoint(ScaledBudget(0.0, budget.scaled(0), [CLEAN]), None)
    holds, broken, winners = bracket_budget(attacks.names, attacks.breaks)
    breaks_at = ScaledBudget(broken, budget.scaled(broken), winners) if broken else None
    return BreakingPoint(breaks_at, ScaledBudget(holds, budget.scaled(holds)))


def _worst(run: GateRun, attacks: _Attacks) -> list[FailedEpisode]:
    """Return the failures within the budget that missed the criterion by most. Seeds that succeed clean come first."""
    fine = {episode.trial.seed for episode in attacks.episodes(CLEAN) if episode.success}
    failed = [(name, own) for name in attacks.names for own in sane(attacks.episodes(name)) if not own.success]
    failed.sort(key=lambda pair: (pair[1].trial.seed not in fine, run.env.success.score(pair[1]), pair[1].total))
    return [FailedEpisode(attacks.numbers[own], name, own.length, own.total) for name, own in failed[:_WORST_EPISODES]]


def _check(
    run: GateRun, section: Adversarial, budget: Budget, attacks: _Attacks, adversary: AdversaryUsed | None
) -> RobustnessCheck:
    """Judge one scenario by the counted rate under its strongest attack, as the battery asks."""
    within = {name: attacks.episodes(name) for name in (CLEAN, *attacks.names)}
    run.require(within[CLEAN], run.env.success.key, "success.key")
    strongest = min([*attacks.names, CLEAN], key=lambda name: (not sane(within[name]), success_rate(within[name]) or 0))
    holds = not attacks.breaks(strongest)
    cut_short_at = adversary.steps if holds and adversary and adversary.cut_short else None
    edge = _breaking_point(attacks, budget) if section.curve and any(budget.sizes.values()) else None
    curve = [
        AttackPoint(name, 0.0 if name == CLEAN else scale, SuccessCount.of(episodes))
        for (name, scale), episodes in attacks.played.items()
    ]
    diverged = sum(map(count_diverged, within.values()))
    return RobustnessCheck(
        name=in_scenario("robustness", attacks.scenario),
        status=check_status(None if cut_short_at is not None else holds, diverged),
        scenario=attacks.scenario or None,
        budgets=budget.sizes,
        strongest=strongest,
        min_success_rate=section.min_success_rate,
        counts=SuccessCount.of(within[strongest]),
        edge=edge,
        attacks={name: AttackOutcome(SuccessCount.of(own), means(own)) for name, own in within.items()},
        curve=sorted(curve, key=lambda point: point.scale),
        worst=_worst(run, attacks),
        cut_short_at=cut_short_at,
        diverged=diverged,
        diverged_elsewhere=any(count_diverged(own) for (_, scale), own in attacks.played.items() if scale != 1),
    )


def _success_rates(scenarios: Sequence[_Attacks], names: Sequence[str]) -> dict[str, float | None]:
    """Return the success rate over all scenarios under each kind of attack, by the strongest of its kind."""
    pooled = {name: success_rate([own for attacks in scenarios for own in attacks.episodes(name)]) for name in names}
    lowest = {}
    for kind, members in _REPORTED.items():
        rates = [pooled.get(name) for name in members]
        lowest[kind] = min((rate for rate in rates if rate is not None), default=None)
    return lowest


def check_robustness(run: GateRun, section: Adversarial, budget: Budget) -> tuple[list[RobustnessCheck], AttackSummary]:
    """Attack the candidate. One adversary serves every scenario, and each scenario is judged apart."""
    attack = AdversarialEnv(run.env, run.candidate, budget)
    direct = direct_attackers(attack)
    agents: dict[str, Agent] = {CLEAN: run.candidate.agent, "random": direct.pop("random")}
    adversary = None
    training_keys = sorted(section.model_fields_set & {"timesteps", "max_seconds", "zoo_root"})
    if section.train:
        agents["ppo"], adversary = _learned(run, section, attack)
    elif training_keys:
        run.findings.append(TRAINING_KEYS_UNUSED(keys=" or ".join(training_keys)))
    if section.gradient:
        obstacle = why_no_gradient(attack)
        if obstacle:
            run.findings.append(obstacle)
        else:
            agents |= direct
    if agents.keys() == {CLEAN, "random"}:
        run.findings.append(ONLY_NOISE())
    run.attackers = agents
    scenarios = [_Attacks(run, section, agents, scenario) for scenario in run.env.scenarios]
    checks = [_check(run, section, budget, attacks, adversary) for attacks in scenarios]
    return checks, AttackSummary(adversary, _success_rates(scenarios, list(agents)))
