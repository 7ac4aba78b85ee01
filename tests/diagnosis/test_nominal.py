"""The logic of the nominal run and the counterfactual, on made-up outcomes. Nothing here is simulated."""

import numpy as np
import pytest

from gkjax import example
from gkjax.diagnosis.transfer.counterfactual import minimise_swap
from gkjax.diagnosis.transfer.nominal import run_nominal
from gkjax.diagnosis.transfer.schedule import MAX_SECONDS, ReferenceSchedule, command_segments, reference_schedule
from gkjax.envs.trial import Outcome, Segment, Trial
from gkjax.trace import load_trace
from tests.diagnosis import harness
from tests.diagnosis.test_models import robot

WALK = Trial(seconds=6, schedule=((0, 0, 0, 0), (2, 0.5, 0, 0), (4, 0.3, 0, 0)))
SCHEDULE = ReferenceSchedule(WALK, judged=np.ones(3, bool), passed_by_trace=3, stand_threshold=None)


class Model:
    """Stands in for a simulated model. It follows commands by a share, and on some seeds falls after 3 s."""

    def __init__(self, falls_on=(), follows=1.0):
        self.falls_on = falls_on
        self.follows = follows
        self.seeds_run = []

    def __call__(self, trials):
        self.seeds_run += [trial.seed for trial in trials]
        return [self.outcome(trial) for trial in trials]

    def outcome(self, trial):
        segments = tuple(
            Segment(1.0, self.follows * np.array(command), np.zeros(1), 0.0, 0.0, 0, False, False)
            for _, *command in trial.schedule
        )
        if trial.seed in self.falls_on:
            return Outcome(trial, "made up", "fell", 3.0, np.zeros(2), segments)
        return Outcome(trial, "made up", "upright", trial.seconds, np.zeros(2), segments)


def nominal(target, source=None, schedule=SCHEDULE):
    return run_nominal(schedule, seed=0, seeds=12, on_target=target, on_source=source)


def findings(run):
    return {finding.code: finding.message for finding in run.findings()}


def test_a_target_that_never_fails_stops_early_and_needs_no_source():
    target = Model()
    source = Model()
    run = nominal(target, source)
    assert (run.status, findings(run)) == ("pass", {})
    assert (target.seeds_run, source.seeds_run) == (list(range(8)), [])


def test_five_lost_seeds_fail_and_four_do_not():
    five = nominal(Model(falls_on=range(5)), Model()).summary()
    assert (five.status, five.reference, five.lost, five.p) == ("fail", "source", 5, pytest.approx(2**-5))
    four = nominal(Model(falls_on=range(4)), Model())
    assert four.status == "pass"
    assert "loses 4 seeds (fall in the segment from 2 s, vx 0.5 m/s)" in findings(four)["NOT_SIGNIFICANT"]


def test_falls_that_the_source_shares_leave_the_run_open():
    run = nominal(Model(falls_on=range(12)), Model(falls_on=range(12)))
    assert (run.status, run.summary().lost) == ("open", 0)
    assert "the source fails 12 of 12 seeds" in findings(run)["SOURCE_FAILS"]


def test_segments_that_the_source_does_not_track_are_not_judged():
    assert nominal(Model(follows=0.1), Model()).status == "fail"
    run = nominal(Model(follows=0.1), Model(follows=0.1))
    assert (run.status, run.schedule.judged.tolist()) == ("pass", [True, False, False])
    assert list(findings(run)) == ["NO_WALK_JUDGED"]


def test_commands_make_a_segment_each_unless_they_change_too_often():
    steps = np.repeat([[0, 0, 0], [0.5, 0, 0.1]], [50, 100], axis=0)
    assert command_segments(steps, 0.02) == ((0, 0, 0, 0), (1, 0.5, 0, 0.1))
    joystick = np.tile([[0.2, 0, 0], [0.4, 0, 0]], (100, 1))
    assert command_segments(joystick, 0.02) == ((0, 0.3, 0, 0), (2, 0.3, 0, 0))


def schedule_of(arrays, folder):
    trace = load_trace(harness.save(folder / "log.npz", arrays))
    return reference_schedule(trace, harness.CONTRACT, robot(example.SCENE))


def test_a_long_trace_is_cut(clean, tmp_path):
    schedule = schedule_of({name: np.concatenate([array] * 16) for name, array in clean.items()}, tmp_path)
    assert schedule.trial.seconds == MAX_SECONDS
    assert findings(nominal(Model(), schedule=schedule))["NOMINAL_CUT"].endswith("first 120 s")


def test_a_recorded_fall_ends_what_the_trace_passed(clean, tmp_path):
    assert schedule_of(clean, tmp_path).passed_by_trace == 10
    qpos = clean["qpos"].copy()
    qpos[130:, 2] = 0.1  # in the fourth of ten segments
    assert schedule_of(clean | {"qpos": qpos}, tmp_path).passed_by_trace == 3
    qpos[:, :3] = 0  # a robot with no odometry
    assert schedule_of(clean | {"qpos": qpos}, tmp_path).passed_by_trace == 10


@pytest.mark.parametrize("needed", ["c", "ab", "bk", "afl"])
def test_delta_debugging_keeps_just_what_is_needed(needed):
    def screen(swaps):
        return [swap for swap in swaps if set(needed) <= set(swap)]

    assert minimise_swap(tuple("abcdefghijkl"), str, screen) == tuple(needed)
