"""The search for an explanation, on made-up signals whose mistakes are worked with NumPy and SciPy."""

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation

from gkjax.contract.pipeline import Stages
from gkjax.diagnosis.verify.explanations import check_signal
from gkjax.diagnosis.verify.gains import fit_gains
from gkjax.diagnosis.verify.regression import ColumnMoments, is_white_noise
from gkjax.diagnosis.verify.signals import RecordedSignal, SignalSource, float32_tolerance
from gkjax.diagnosis.verify.sources import clock_rate

ROWS = 200
SCALE = 0.5
SOURCE = np.cumsum(np.random.default_rng(0).normal(0, 0.3, (ROWS, 3)), axis=0)
EXPECTED = SCALE * SOURCE
EVERYWHERE = np.ones(SOURCE.shape, bool)


def check(recorded, scale_slack=0.0, noise=0.0):
    """Judge `recorded` against a contract that only scales `SOURCE`."""
    stages = Stages(np.full(3, SCALE), np.zeros(3), np.array([[-np.inf] * 3, [np.inf] * 3]))
    signal = RecordedSignal(
        labels="xyz",
        recorded=recorded,
        expected=EXPECTED,
        sources=[SignalSource(SOURCE)],
        stages=stages,
        episode_step=np.arange(ROWS),
        known=np.ones(ROWS, bool),
        tolerance=float32_tolerance(recorded, stages.scale),
        scale_slack=np.full(3, scale_slack),
        offset_slack=np.zeros(3),
        from_imu=True,
        noise=noise,
    )
    return check_signal("A", "gyro", signal)


def delayed(values, steps):
    return values[np.maximum(np.arange(ROWS) - steps, 0)]


def filtered_from_zero(values, smoothing):
    return lfilter([smoothing], [1, smoothing - 1], values, axis=0)


@pytest.mark.parametrize(
    ("recorded", "sizes", "says"),
    [
        (1.7 * EXPECTED, {"scale": 1.7}, "1.7 times the contract's 0.5, so 0.85"),
        (EXPECTED * (1, -1, 1), {"sign": None}, "the opposite sign for y"),
        (np.add(EXPECTED, (0, 0, 0.3)), {"offset": 0.3}, "z +0.3"),
        (EXPECTED[:, [1, 0, 2]], {"permutation": None}, "x holds y, y holds x"),
        (np.clip(EXPECTED, -1, 1), {"clip": 1}, "is clipped at 1 ("),
        (EXPECTED * (1, 1, 0), {"unfilled": None}, "always zero for z"),
        (delayed(EXPECTED, 3), {"delay": 3}, "3 steps late (it starts from its first value)"),
        (filtered_from_zero(EXPECTED, 0.4), {"filter": 0.4}, "(it starts at zero)"),
        (EXPECTED[np.arange(ROWS) // 4 * 4], {"rate": 4}, "every 4 steps"),
        (Rotation.from_euler("z", 20, degrees=True).apply(EXPECTED), {"frame": 20}, "about (0, 0, 1)"),
        (delayed(filtered_from_zero(2 * EXPECTED, 0.6), 2), {"delay": 2, "filter": 0.6, "scale": 2}, "2 steps late"),
    ],
)
def test_a_mistake_is_named_with_its_size(recorded, sizes, says):
    found = check(recorded)
    assert found.status == "fail"
    assert {mismatch.pattern: mismatch.size for mismatch in found.mismatches} == pytest.approx(sizes)
    assert says in found.mismatches[0].text


def test_a_curve_is_unexplained():
    (mismatch,) = check(EXPECTED + 0.1 * EXPECTED**2).mismatches
    assert mismatch.pattern == "unexplained" and "no combination" in mismatch.text


def test_a_scale_within_the_rounding_passes_with_a_finding():
    recorded = EXPECTED * (1, 1.008, 1)
    assert check(recorded).status == "fail"
    rounded = check(recorded, scale_slack=0.005)
    (finding,) = rounded.findings
    assert (rounded.status, finding.code) == ("pass", "export_rounding")
    assert finding.message.endswith("scale of y 0.504 for 0.5")


@pytest.mark.parametrize(
    ("stated", "status", "code"),
    [(0.05, "pass", "OBSERVATION_NOISE"), (0.005, "open", "UNSTATED_NOISE"), (0, "open", "UNSTATED_NOISE")],
)
def test_noise_passes_only_up_to_the_stated_size(stated, status, code):
    noise = np.random.default_rng(1).uniform(-0.05, 0.05, SOURCE.shape)
    found = check(SCALE * (SOURCE + noise), noise=stated)
    assert (found.status, found.mismatches, [finding.code for finding in found.findings]) == (status, [], [code])


def test_a_free_line_is_the_least_squares_one():
    y = 2 * SOURCE + 1 + np.random.default_rng(1).normal(size=SOURCE.shape)
    scale, offset = ColumnMoments.of(SOURCE, y, EVERYWHERE).fit_line(prior=np.zeros(3))
    for column in range(3):
        assert (scale[column], offset[column]) == pytest.approx(np.polyfit(SOURCE[:, column], y[:, column], 1))


def test_only_steady_unrelated_residuals_are_white():
    white = np.random.default_rng(1).normal(size=SOURCE.shape)
    spiky = white.copy()
    spiky[50] = 30
    assert is_white_noise(white, EVERYWHERE)
    assert not is_white_noise(spiky, EVERYWHERE)
    assert not is_white_noise(filtered_from_zero(white, 0.3), EVERYWHERE)


def test_a_clocks_rate_is_read_through_a_scale_an_offset_and_a_clip():
    step = np.arange(ROWS)
    wave = np.sin(2 * np.pi * 0.031 * step[:, None] + (0.4, 2.0))
    assert clock_rate(np.clip(3 * wave + 0.2, -2.5, 2.5), step) == pytest.approx(0.031)


@pytest.mark.parametrize(
    ("kp", "kd", "limit"), [(40, 1, np.inf), (55, 1, np.inf), (40, 0.4, np.inf), (20, 2, np.inf), (55, 1, 6)]
)
def test_gains_and_a_limit_are_read_from_efforts(kp, kd, limit):
    error, velocity = np.random.default_rng(0).normal(0, (0.1, 2), (ROWS, 2)).T
    fit = fit_gains(error, velocity, np.clip(kp * error - kd * velocity, -limit, limit), stated=np.array([40.0, 1.0]))
    assert (fit.quality, *fit.gains) == ("exact", pytest.approx(kp), pytest.approx(kd))
    assert fit.clip_level == pytest.approx(np.nan if limit == np.inf else limit, nan_ok=True)


def test_efforts_that_obey_no_gains_exactly_confirm_none():
    error, velocity, noise = np.random.default_rng(0).normal(0, (0.1, 2, 0.05), (ROWS, 3)).T
    demand = 40 * error - velocity

    def quality(effort):
        return fit_gains(error, velocity, effort, stated=np.array([40.0, 1.0])).quality

    assert quality(demand + noise) == "noisy"
    assert quality(1.3 * demand + noise) == "none"
    assert quality(np.sign(demand)) == "saturated"
    torque_speed_limit = 10 - np.abs(velocity)
    assert quality(np.clip(demand, -torque_speed_limit, torque_speed_limit)) == "speed_limited"
    dc_motor = np.clip(demand, 90 * (-1 - velocity / 3), 90 * (1 - velocity / 3))  # it brakes above 3 rad/s
    assert (dc_motor * demand < 0).any() and quality(dc_motor) == "speed_limited"
    assert quality(2 * demand - dc_motor) == "none"
