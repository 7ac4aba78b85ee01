"""The fall probability when every disturbance acts at once."""

from collections.abc import Mapping
from typing import Any

from gkjax.core import stats
from gkjax.envs.trial import MAX_SEEDS, Trial, stream, trial_seed
from gkjax.rollout import tables
from gkjax.rollout.search import TrialLog
from gkjax.sim.robot import Robot
from gkjax.studies.margins.ladders import foot_contact

Ranges = Mapping[str, tuple[float, float]]


def usual_ranges(robot: Robot) -> dict[str, tuple[float, float]]:
    """A moderate gap between a model and its robot. It is an assumption, and `together=` replaces any part."""
    (friction, softness), reach = foot_contact(robot), round(0.03 * robot.standing_height, 3)
    model, dofs = robot.scene.model, robot.dof_index
    ranges = {
        "friction": (0.5 * friction, 1.25 * friction),
        "contact_softness": (0.75 * softness, 1.5 * softness),
        "payload_kg": (0, 0.1 * robot.mass),
        "mass_scale": (0.9, 1.1),
        **dict.fromkeys(("com_x_m", "com_y_m", "com_z_m"), (-reach, reach)),
        "armature_scale": (0.5, 2),
        "joint_damping": (0, 2 * float(model.dof_damping[dofs].max()) + 0.05),
        "joint_friction": (0, 2 * float(model.dof_frictionloss[dofs].max()) + 0.05),
        **dict.fromkeys(("kp_scale", "kd_scale"), (0.9, 1.1)),
        "motor_strength": (0.9, 1),
        "action_latency_ms": (0, 10),
        "sensor_latency_ms": (0, 10),
        "drop_rate": (0, 0.02),
        "sensor_noise": (0, 1),
        "gyro_bias": (0, 0.05),
        "imu_tilt_deg": (0, 2),
        "encoder_offset": (0, 0.02),
        "slope_deg": (-3, 3),
        "push_n": (0, 4 * robot.mass),
    }
    return {name: (float(f"{low:.3g}"), float(f"{high:.3g}")) for name, (low, high) in ranges.items()}


def combined(log: TrialLog, template: Trial, ranges: Ranges, seed: int, seeds: int) -> dict[str, Any]:
    """Each trial draws every axis uniformly and independently, as the bound requires, on seeds of its own."""
    trials = []
    for own in (trial_seed(seed, MAX_SEEDS // 2 + index) for index in range(seeds)):
        params = {name: stream(own, f"together {name}").uniform(*bounds) for name, bounds in ranges.items()}
        trials.append(template.model_copy(update={"seed": own, "params": params}))
    counts = tables.counts(log.run(trials, "All disturbances together"))
    return counts | {"upper_bound": stats.upper_bound(counts["falls"] + counts["diverged"], seeds), "ranges": ranges}
