"""Running the categories of a battery, and reducing their checks to one verdict."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gkjax.core.errors import InvalidInput
from gkjax.core.findings.release import ALGO_DIFFERS, SECTIONS_LEFT_OUT, TASK_NOT_ASKED, WORKERS_UNUSED
from gkjax.core.findings.simulation import ROBOT_HELD_UP
from gkjax.core.findings.studies import POLICY_NOT_FINITE
from gkjax.core.progress import Progress
from gkjax.core.result import NOT_STORED, STORED_IF_SET, STORED_INLINE, Finding, Study, Verdict
from gkjax.envs.legged.scenarios import DOES_TASK, ScenarioEnv
from gkjax.envs.legged.variation import Variation
from gkjax.envs.scored import ScoredEnv
from gkjax.motion.clips import clip_in_policy
from gkjax.release.attacks.budget import Budget
from gkjax.release.battery import Battery, Category, beside
from gkjax.release.candidate import PolicySource, PolicyUnderTest, load_candidate
from gkjax.release.gate_run import EpisodeSetup, GateRun
from gkjax.release.limits import parse_limit
from gkjax.release.opening import open_battery
from gkjax.release.performance import PerformanceCheck, check_performance
from gkjax.release.regression import RegressionCheck, check_regression
from gkjax.release.risk import RiskCheck, check_risk
from gkjax.release.robustness import AttackSummary, RobustnessCheck, check_robustness
from gkjax.release.safety import SafetyCheck, check_safety
from gkjax.rollout.evaluator import EngineChoice, Evaluator
from gkjax.rollout.recording import film_trial
from gkjax.rollout.runner import Agent
from gkjax.rollout.shards import Shard
from gkjax.sim.footage import Footage

LANES = 32  # a check runs a few dozen episodes, and the policy is computed for every lane

BatteryCheck = PerformanceCheck | SafetyCheck | RegressionCheck | RobustnessCheck | RiskCheck


@dataclass(frozen=True)
class GateSummary:
    """What `gate`, `compare` and `attack` found."""

    arena: str  # the environment's name
    success: str  # the criterion, in words
    checks: list[BatteryCheck]
    attacks: AttackSummary | None = field(metadata=STORED_INLINE)
    episodes: int
    steps: int
    varied: Mapping[str, Variation] | None = field(metadata=STORED_IF_SET)  # for a legged robot, by scenario
    withheld: Mapping[str, Finding] = field(metadata=NOT_STORED)  # by category, why none of its checks may pass


def _load_baseline(battery: Battery, path: Path, env: ScoredEnv, source: PolicySource | None) -> PolicyUnderTest | None:
    section = battery.regression
    if section is None:
        return None
    if source is None:
        if section.baseline is None:
            raise InvalidInput("regression.baseline: missing; add it, or give baseline=PATH")
        source = beside(path, section.baseline)
    statistics = beside(path, section.vecnormalize) if section.vecnormalize else None
    if (
        isinstance(env, ScenarioEnv)
        and env.reference
        and env.reference.clip.kind == "onnx"
        and isinstance(source, Path)
    ):
        own = clip_in_policy(source)
        if own and own.digest != env.reference.clip.digest:
            raise InvalidInput(
                f"{source}: baseline: it holds another clip than the one that is played; give a baseline for that clip"
            )
    widths = env.input_widths if isinstance(env, ScenarioEnv) else None
    return load_candidate(source, statistics, env.spaces, env.name, "baseline", widths)


def _verdict(checks: Sequence[BatteryCheck]) -> Verdict:
    statuses = {check.status for check in checks}
    return next((verdict for verdict in (Verdict.FAIL, Verdict.INCONCLUSIVE) if verdict in statuses), Verdict.PASS)


def _undecided(check: BatteryCheck) -> BatteryCheck:
    return dataclasses.replace(check, status=str(Verdict.INCONCLUSIVE)) if check.status == Verdict.PASS else check


def _about_the_episodes(run: GateRun) -> list[Finding]:
    """Name a policy that gives no number, and say where a success was not the task done."""
    episodes = run.undisturbed
    findings = []
    times = [episode.seconds for episode in episodes if episode.bad_action]
    if times:
        name = Path(run.candidate.policy.name).name
        findings.append(POLICY_NOT_FINITE(policy=name, count=len(times), trials=len(episodes), first_s=min(times)))
    if isinstance(run.env, ScenarioEnv):
        successes = [episode for episode in episodes if episode.success]
        astray = sum(not episode.info[DOES_TASK] for episode in successes)
        if astray:
            findings.append(TASK_NOT_ASKED(success=run.env.success, astray=astray, successes=len(successes)))
    return findings


def _requirements(battery: Battery) -> dict[str, dict[str, object]]:
    """Return each requirement's text with the checks that cover it, whether or not this run has them all."""
    covering: dict[str, list[list[str]]] = {name: [] for name in battery.requirements or ()}
    for category, check in battery.checks():
        scenario = next((name for name in battery.scenarios or () if check.partition(" in ")[2] == name), None)
        for name in battery.covered_by(category, scenario):
            covering[name].append([category, check])
    return {name: {"text": text, "checks": covering[name]} for name, text in (battery.requirements or {}).items()}


class Gate:
    """A battery that is ready to run. Whatever can be refused is refused here, before the first episode.

    Args:
        whole: The battery.
        path: Its file.
        only: The categories to run.
        candidate: The policy under test, if it is not the battery's own.
        baseline: The policy to compare with, if it is not the battery's own.
        choice: The engine and its settings.
        progress: What is told of the progress.
    """

    def __init__(
        self,
        whole: Battery,
        path: Path,
        only: Sequence[Category],
        candidate: PolicySource | None,
        baseline: PolicySource | None,
        choice: EngineChoice,
        progress: Progress | None,
    ) -> None:
        battery = whole.keeping(only)
        env, self._candidate, inputs = open_battery(battery, path, candidate)
        self._battery = battery
        self._whole = whole
        self._path = path
        self._left_out = [name for name in whole.sections if name not in only]
        needs_speed = bool(battery.risk and battery.scene and not battery.adversarial)
        choice = choice.but(usual_chunk=LANES, as_legged=needs_speed)
        self.evaluator = Evaluator(env, self._candidate.agent, choice, progress)
        bounds = battery.safety.limits if battery.safety else {}
        self._limits = [parse_limit(env, key, bound) for key, bound in bounds.items()]
        self._baseline = _load_baseline(battery, path, env, baseline)
        self._budget = Budget.of(battery.adversarial.sizes, env) if battery.adversarial else None
        self._attackers: Mapping[str, Agent] = {}
        self.inputs = inputs | (self._baseline.inputs if self._baseline else {})

    def run(self, command: str, shard: Shard) -> Study[GateSummary]:
        """Run the checks, or one shard's share of their episodes."""
        battery = self._battery
        env = self.evaluator.env
        run = GateRun(self._path, battery.base_seed, self.evaluator, self._candidate, shard)
        checks: list[BatteryCheck] = []
        attacks = None
        if battery.performance:
            checks += check_performance(run, battery.performance)
        if battery.safety:
            checks += check_safety(run, battery.safety, self._limits, alone=not battery.performance)
        if battery.regression and self._baseline:
            checks += check_regression(run, battery.regression, self._baseline)
        if battery.adversarial and self._budget:
            robustness, attacks = check_robustness(run, battery.adversarial, self._budget)
            checks += robustness
            self._attackers = run.attackers
        if battery.risk:
            checks += check_risk(run, battery.risk)
        if ROBOT_HELD_UP() in env.findings():
            for category in battery.sections:
                run.withhold(category, ROBOT_HELD_UP())
        checks = [_undecided(check) if check.category in run.withheld else check for check in checks]
        summary = GateSummary(
            arena=env.name,
            success=str(env.success),
            checks=checks,
            attacks=attacks,
            episodes=len(run.rows),
            steps=self.evaluator.control_steps,
            varied=env.varied if isinstance(env, ScenarioEnv) else None,
            withheld=run.withheld,
        )
        manifest = {
            "base_seed": battery.base_seed,
            **run.manifest,
            "versions": env.versions,
            "battery": battery.model_dump(exclude_none=True),
        }
        if battery.requirements:
            manifest["requirements"] = _requirements(self._whole)
        findings = [*_about_the_episodes(run), *run.findings, *self._remarks(command)]
        return Study(command, _verdict(checks), summary, "L1", findings, (), manifest, run.rows, run.files)

    def film(self, row: Mapping[str, Any], until_s: float | None) -> tuple[Footage, Footage | None] | None:
        """Play a row of the latest run again, as `film_trial` does."""
        setup = EpisodeSetup.model_validate_json(row["setup"])
        agent = (self._baseline if setup.policy == "baseline" and self._baseline else self._candidate).agent
        if setup.attack:
            agent = self._attackers[setup.attack]
        return film_trial(self.evaluator, setup.trial, row["engine"], agent=agent, until_s=until_s)

    def _remarks(self, command: str) -> list[Finding]:
        battery = self._battery
        algorithms = self._candidate.algorithms
        findings = []
        if self._left_out and command == "gate":
            findings.append(SECTIONS_LEFT_OUT(sections=", ".join(self._left_out)))
        if battery.algo and algorithms and battery.algo not in algorithms:
            findings.append(ALGO_DIFFERS(stated=battery.algo, actual=" or ".join(algorithms)))
        if any(section.n_workers for section in (battery, *battery.sections.values())):
            findings.append(WORKERS_UNUSED())
        return findings
