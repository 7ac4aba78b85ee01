"""The fragility table: one change of the physics at a time, while walking."""

from typing import Any

from gkjax.envs.legged.env import walking_command
from gkjax.envs.legged.judge import is_tracked
from gkjax.envs.trial import Outcome, Trial, steady
from gkjax.rollout import tables
from gkjax.rollout.search import TrialLog
from gkjax.studies.run import seeded
from gkjax.studies.stability import is_unstable

CHANGES = {
    "friction": (0.3, 2.0),
    "contact_softness": (0.05, 0.005),
    "armature_scale": (0.0, 3.0),
    "kp_scale": (0.8, 1.2),
    "timestep_ms": (1.0, 5.0),
}
_SEEDS, _SECONDS = 4, 6.0


def _walks(outcome: Outcome) -> bool:
    forward = outcome.trial.schedule[0][1]
    return outcome.upright and (not forward or is_tracked(forward, outcome.segments[0].velocity[0]))


def fragility(log: TrialLog, seed: int) -> list[dict[str, Any]]:
    """The nominal row first. A row is numerical only if a stability check fires there and not at nominal."""
    evaluator = log.evaluator
    settings: list[dict[str, float]] = [{}, *({name: value} for name, values in CHANGES.items() for value in values)]
    walk = steady(walking_command(evaluator.env.contract))
    templates = [Trial(seconds=_SECONDS, schedule=walk, contacts=True, params=params) for params in settings]
    outcomes = log.run([trial for template in templates for trial in seeded(template, seed, _SEEDS)], "Fragility")
    walks = [sum(map(_walks, outcomes[i * _SEEDS : (i + 1) * _SEEDS])) for i in range(len(templates))]
    rows = []
    for i, template in enumerate(templates):
        fragile = walks[i] < walks[0]
        numerical = fragile and is_unstable(evaluator, template) and not is_unstable(evaluator, templates[0])
        counts = tables.counts(outcomes[i * _SEEDS : (i + 1) * _SEEDS])
        rows.append(
            {"change": template.params, **counts, "walks": walks[i], "fragile": fragile, "numerical": numerical}
        )
    return rows
