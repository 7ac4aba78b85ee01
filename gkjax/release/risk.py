"""Is a failure rare enough? A bound on its probability under each scenario's ranges."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gkjax.core.errors import InvalidInput
from gkjax.core.result import STORED_INLINE
from gkjax.envs.legged.scenarios import ScenarioEnv
from gkjax.envs.scored import draw
from gkjax.envs.trial import Outcome, Trial
from gkjax.release.battery import RiskBound, in_scenario
from gkjax.release.gate_run import GateRun, check_status
from gkjax.rollout.shards import WHOLE
from gkjax.studies.risk import FailureRisk, RiskSearch, Sampling, risk_findings, with_the_push

_LOGGED = 64  # of the first episodes; of the rest, only the examples are kept


@dataclass(frozen=True, kw_only=True)
class RiskCheck:
    """The bound in one scenario."""

    name: str
    category: str = "risk"
    status: str
    detail: str = ""  # the report words it
    scenario: str | None
    risk: FailureRisk = field(metadata=STORED_INLINE)

    @property
    def diverged(self) -> int:
        """How many simulations are left out. None is, since one that diverges counts as a failure here."""
        return 0


def _check(run: GateRun, section: RiskBound, scenario: str) -> RiskCheck:
    env = run.env
    ranges = with_the_push(env.varied[scenario].ranges, env.fixed[scenario]) if isinstance(env, ScenarioEnv) else {}
    is_first = True

    def trial_of(number: int, params: dict[str, float]) -> Trial:
        return draw(run.seed, "risk", scenario, 1, number)[0].but(params=params)

    def log(episodes: Sequence[Outcome], stage: str, weights: np.ndarray | None) -> Sequence[int]:
        nonlocal is_first
        kept = episodes[:_LOGGED] if is_first or stage == "example" else []
        is_first = False
        run.require(kept, run.env.success.key, "success.key")
        return run.log("risk", kept)

    search = RiskSearch(
        run.evaluator, ranges, trial_of, lambda episode: not episode.success, log, in_scenario("Risk", scenario)
    )
    risk = search.estimate(
        Sampling(section.method, section.n_max, section.precision, run.seed), section.max_probability
    )
    run.findings += risk_findings(risk, ranges)
    name = in_scenario("failure_probability", scenario)
    return RiskCheck(name=name, status=check_status(risk.is_within, 0), scenario=scenario or None, risk=risk)


def check_risk(run: GateRun, section: RiskBound) -> list[RiskCheck]:
    """Bound the probability in each scenario."""
    if run.shard != WHOLE:
        raise InvalidInput("risk: its trials follow from earlier ones, so it cannot be split; leave it out with only=")
    return [_check(run, section, scenario) for scenario in run.env.scenarios]
