"""The values that training frameworks use, each with how unusual it is, in nats."""

UNCONVENTIONAL = 2.0

TERM_SCALES: dict[str, dict[float, float]] = {
    "base_lin_vel": {1.0: 0.0, 2.0: 0.3},
    "base_ang_vel": {0.2: 0.0, 0.25: 0.1, 1.0: 0.0, 0.5: 1.5},
    "joint_vel_rel": {0.05: 0.0, 1.0: 0.0, 0.1: 1.2},
    "projected_gravity": {1.0: 0.0},
    "joint_pos_rel": {1.0: 0.0},
    "last_action": {1.0: 0.0},
    "gait_phase": {1.0: 0.0},
}
COMMAND_SCALES = {(1.0, 1.0, 1.0): 0.0, (2.0, 2.0, 0.25): 0.3, (2.0, 2.0, 0.5): 1.2, (2.0, 2.0, 1.0): 1.2}
ACTION_SCALES = {0.25: 0.0, 0.5: 0.2, 1.0: 0.8, 0.1: 1.2, 0.2: 1.4, 0.3: 1.4, 0.125: 1.6}
POLICY_STEPS = {0.02: 0.0, 0.01: 1.5, 0.04: 2.0}
DAMPING = (0.03, 0.6)  # kd over kp, in s: its usual size, and the deviation of its logarithm
CLOCK_PERIODS = {0.8: 0.0, 0.6: 0.0, 0.5: 0.4, 1.0: 0.4, 0.7: 0.6, 0.64: 1.0, 0.4: 1.0, 0.9: 1.0, 1.2: 1.2}

_BODY = ("base_lin_vel", "base_ang_vel", "projected_gravity")
_JOINTS = ("joint_pos_rel", "joint_vel_rel", "last_action")
_COMMAND, _CLOCK = "velocity_commands", "gait_phase"
TERM_ORDERS: dict[tuple[str, ...], float] = {
    (*_BODY, _COMMAND, *_JOINTS, _CLOCK): 0.0,  # Isaac Lab, legged_gym
    (*_BODY, _COMMAND, _CLOCK, *_JOINTS): 0.3,
    (*_BODY, *_JOINTS, _COMMAND, _CLOCK): 0.5,  # mjlab, Playground
    (_COMMAND, *_BODY, *_JOINTS, _CLOCK): 1.0,
    (_CLOCK, _COMMAND, *_JOINTS, *_BODY): 1.0,  # humanoid-gym
}

# The spread of each raw signal over a training run: its usual size, and the deviation of its logarithm.
SPREADS: dict[str, tuple[float, float]] = {
    "base_lin_vel": (0.4, 0.5),
    "base_ang_vel": (0.9, 0.45),
    "projected_gravity": (0.08, 0.6),
    "velocity_commands": (0.45, 0.7),
    "joint_pos_rel": (0.12, 0.55),
    "joint_vel_rel": (2.1, 0.45),
    "last_action": (0.19, 0.55),  # in rad of target, so after the action scale
    "gait_phase": (0.68, 0.2),
}
