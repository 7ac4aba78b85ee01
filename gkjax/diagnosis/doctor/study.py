"""The studies that `doctor` runs, all in one evaluator."""

from collections.abc import Callable
from typing import Any

from gkjax.contract.rewrite import Rewriter
from gkjax.core.result import Finding, Result, Study
from gkjax.diagnosis.doctor.advice import advise, headline
from gkjax.diagnosis.repair.study import run_repair
from gkjax.envs.legged.env import walking_command
from gkjax.envs.trial import Trial, steady
from gkjax.rollout.evaluator import Evaluator
from gkjax.rollout.tables import SILENT_CONTRACT
from gkjax.studies import joined
from gkjax.studies.check import run_checks
from gkjax.studies.envelope import run_envelope
from gkjax.studies.margins import run_margins
from gkjax.studies.run import run_seeds

QUICK_AXES = ("friction", "payload_kg", "action_latency_ms")
_SWEEP_S, _MARGIN_S = 10.0, 4.0
_PUNCH_MPS = (0.85, 1.7)  # what a 0.1 s punch adds to the robot's speed; 300 to 600 N on a G1


def run_doctor(
    evaluator: Evaluator,
    inspected: Result,
    rewrite: Rewriter,
    worded: Callable[[Study[Any] | Result], Result],
    *,
    seed: int,
    seeds: int,
    budget_s: float,
) -> Result:
    """Margins are measured only from a contract that needs no repair."""
    schedule = steady(walking_command(evaluator.env.contract))
    low, high = (float(f"{10 * evaluator.env.robot.mass * speed:.2g}") for speed in _PUNCH_MPS)
    parts: list[Study[Any] | Result] = [
        inspected,
        run_checks(evaluator, [], {}),
        run_seeds(evaluator, Trial(seconds=_SWEEP_S, schedule=schedule), seed, seeds),
        run_envelope(evaluator, resolution=4, probing=True, fragile=False, punch_n=(low, high), seed=seed, seeds=10),
        repaired := run_repair(evaluator, rewrite, seed=seed, budget_s=budget_s, max_edits=3),
    ]
    if repaired.summary["status"] == "not_needed":
        trial = Trial(seconds=_MARGIN_S, schedule=schedule)
        parts.append(run_margins(evaluator, trial, axes=QUICK_AXES, pushes=False, ranges={}, seed=seed, seeds=0))
    results = [worded(part) for part in parts]
    whole = joined("doctor", results)
    advice = advise(whole.summary.studies)
    steps = [{"study": part.command, "verdict": part.verdict, "headline": part.headline} for part in results]
    leading = [Finding(own.code, f"{own.problem}. Next, {own.next}") for own in advice if own.serious]
    told = {own.code for own in advice}
    return Result(
        "doctor",
        whole.verdict,
        manifest=whole.manifest,
        trials=whole.trials,
        files=whole.files,
        _study=Study("doctor", whole.verdict, (advice, steps, whole.summary.studies)),
        headline=headline(advice),
        evidence="L1",
        summary={"advice": [own._asdict() for own in advice], "steps": steps, **whole.summary.summaries},
        findings=[*leading, *(f for f in whole.findings if f.code not in told or f == SILENT_CONTRACT)],
    )
