from types import SimpleNamespace

import numpy as np
import pytest

import gkjax
from gkjax.core import stats
from gkjax.envs.legged.params import check_params
from gkjax.envs.trial import Push, horizontal
from gkjax.rollout.search import TrialLog
from gkjax.studies.margins.ladders import Criterion, Ladder, find_margin, ladders
from gkjax.studies.margins.pushes import gait_period
from tests.behavior.imagined import outcome as imagined_outcome
from tests.support import BIPED, walk


def imagined(rate, status="fell"):
    """An evaluator in which a trial fails with the chance `rate(payload)`, with paired seeds."""

    def outcome(trial):
        own = status if trial.rng("fate").uniform() < rate(trial.params["payload_kg"]) else "upright"
        return imagined_outcome(trial, status=own)

    return SimpleNamespace(run=lambda trials, *_, **__: [outcome(trial) for trial in trials])


def find(evaluator, seed):
    ladder = Ladder("payload_kg", 0, tuple(np.geomspace(1, 32, 20).tolist()))
    criterion = Criterion(walk(), seed)
    undisturbed = criterion.count([imagined_outcome(trial) for trial in criterion.trials({}, 59)])
    return TrialLog(evaluator).solve([find_margin(criterion, ladder, undisturbed)], "")[0]


@pytest.mark.slow
def test_brackets_hold_the_true_margin_as_often_as_they_claim():
    evaluator = imagined(lambda kg: 1 / (1 + np.exp((12 - kg) / 1.5)))
    true = 12 - 1.5 * np.log(19)
    found = [find(evaluator, seed) for seed in range(100)]
    assert sum(row.inner.value > true for row in found) <= 8
    assert sum(row.outer.value < true for row in found) <= 8
    assert all(row.inner.counts.upper_bound < 0.05 < row.outer.counts.lower_bound for row in found)


def test_divergence_closes_neither_end():
    row = find(imagined(lambda kg: kg > 10, "diverged"), 0)
    assert 8 < row.inner.value <= 10 and row.outer is None


def test_every_ladder_is_valid_and_leads_away_from_the_scene(evaluator):
    every = ladders(evaluator.env.robot, evaluator.env.contract, 0.005, None)
    assert len({ladder.axis for ladder in every}) == 22
    for ladder in every:
        assert (np.diff(np.abs(np.array(ladder.values) - ladder.nominal)) > 0).all()
        check_params(evaluator.env.robot.scene, {ladder.axis: ladder.values[-1]})


def test_the_gait_period_of_a_sine_and_of_no_gait():
    time = np.arange(150)[:, None] * 0.02
    assert gait_period(np.sin(2 * np.pi * time / 0.44 + [0, 1]), 0.02) == 0.44
    assert gait_period(np.zeros((150, 2)), 0.02) is None


@pytest.mark.slow
def test_the_bipeds_margins_hold_on_fresh_seeds(evaluator, tmp_path):
    result = gkjax.margins(*BIPED, axes=["friction", "action_latency_ms"], seeds=16, seconds=2, out=tmp_path)
    assert result.exit_code == 0
    for row in result.summary["margins"]:
        assert (row["inner"]["failures"], row["inner"]["trials"]) == (0, 59)
        inner, outer = (
            sum(
                o.fell
                for o in evaluator.run(
                    [walk(seed=7000 + i, params={row["axis"]: row[end]["value"]}) for i in range(59)], ""
                )
            )
            for end in ("inner", "outer")
        )
        assert stats.lower_bound(inner, 59) < 0.05 < stats.upper_bound(outer, 59)

    pushes = result.summary["pushes"]
    assert (pushes["gait_period_s"], len(pushes["directions"])) == (0.6, 8)
    left = pushes["directions"][2]["by_phase_n"][0]
    again = [walk(6, pushes=(Push(at=3, force=horizontal(force, np.pi / 2)),)) for force in (left, 2 * left)]
    assert [outcome.status for outcome in evaluator.run(again, "")] == ["upright", "fell"]
    both = result.summary["together"]
    assert both["upper_bound"] == pytest.approx(stats.upper_bound(both["falls"], 16))


@pytest.mark.slow
def test_a_robot_that_falls_undisturbed_has_no_margins(tmp_path):
    result = gkjax.margins(*BIPED, set={"kp": 2}, out=tmp_path)
    assert (result.exit_code, result.summary["margins"]) == (5, [])
