"""Running a contract's pipeline over a trace's recorded states and recorded actions."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gkjax.contract import Contract, pipeline
from gkjax.contract.pipeline import Signals
from gkjax.core import rotations
from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.trace import STATE, ChannelName, Trace

# The channels that a replay needs.
NEEDS = (ChannelName.OBS, ChannelName.ACTION, ChannelName.COMMAND, ChannelName.RESET, *STATE)
DOWN = np.array([0.0, 0.0, -1.0])
_FORGOTTEN = 1e-6  # the share of a filter's unknown starting state that may remain in a row that is judged


class ImuReading(NamedTuple):
    """What an IMU at one place on the robot reads on each row. Both velocities are in its own frame."""

    quat: np.ndarray
    lin_vel: np.ndarray
    ang_vel: np.ndarray


class TraceReplay(NamedTuple):
    """What the contract makes of a trace, with one row for each policy step and the joints in the policy's order.

    Attributes:
        signals: The recorded state and command, as the pipeline takes them.
        obs: The observations that the contract builds from them.
        target: The joint targets that the contract makes of the recorded actions.
        last_action: The previous action, as the pipeline remembers it.
        known: Whether the row depends on no step that the trace lacks.
        imus: What an IMU would read on each body and site, by name, if a scene was given.
    """

    signals: Signals
    obs: np.ndarray
    target: np.ndarray
    last_action: np.ndarray
    known: np.ndarray
    imus: Mapping[str, ImuReading]


def check_replayable(contract: Contract, config: object, any_actions: bool = False) -> None:
    """Refuse a contract unless it has one observation input, and one position action for each joint.

    `config` names the contract's file in the refusal. With `any_actions`, wheels and held joints are taken too.
    """
    if len(contract.inputs) > 1:
        raise Unsupported(f"{config}: terms: a trace can be judged only where the policy has one observation input")
    if contract.history.frames:
        raise Unsupported(f"{config}: history.frames: a trace can be judged only where no frame is skipped")
    if not any_actions and (contract.action_joints != contract.joints or contract.action.velocity_joints):
        field = "velocity_joints" if contract.action.velocity_joints else "joints"
        raise Unsupported(
            f"{config}: action.{field}: this command needs one position action for each joint, in the "
            "order of joints; gkjax verify, run and check take this contract"
        )


def check_widths(trace: Trace, contract: Contract, config: object, any_actions: bool = False) -> None:
    """Refuse a contract that cannot be replayed, or whose observation or action is not as wide as the trace's."""
    if trace.has(ChannelName.OBS):
        check_replayable(contract, config, any_actions)
    for name, width in ((ChannelName.OBS, contract.obs_width), (ChannelName.ACTION, len(contract.action_joints))):
        recorded_width = trace.channels[name].values.shape[1] if trace.has(name) else width
        if recorded_width != width:
            raise InvalidInput(
                f"{trace.path}: {name}: {recorded_width} columns, and {config} gives {width} ({contract.layout()}); "
                "use this policy's config, or see the trace's own layout with gkjax infer"
            )


def base_imu(trace: Trace) -> ImuReading:
    """Return the logged motion of the base. What was not recorded is at rest here, and must not be judged."""
    rows = len(trace.times)

    def logged(name: ChannelName, at_rest: tuple[float, ...]) -> np.ndarray:
        return trace.at_steps(name) if trace.has(name) else np.tile(at_rest, (rows, 1))

    quat = logged(ChannelName.BASE_QUAT, (1.0, 0.0, 0.0, 0.0))
    lin_vel = rotations.unrotate(quat, logged(ChannelName.BASE_LIN_VEL, (0.0, 0.0, 0.0)))
    return ImuReading(quat, lin_vel, logged(ChannelName.BASE_ANG_VEL, (0.0, 0.0, 0.0)))


def recorded_signals(trace: Trace, joints: Sequence[str], imu: ImuReading | None = None) -> Signals:
    """Return the trace's state and command at each policy step, in the order of `joints`.

    The frame is that of `imu`, or else the base's. A channel that is absent gives zeros, which must not be judged.
    """
    imu = imu or base_imu(trace)
    rows = len(trace.times)

    def by_joint(name: ChannelName) -> np.ndarray:
        return trace.by_joint(name, joints) if trace.has(name) else np.zeros((rows, len(joints)))

    return Signals(
        lin_vel=imu.lin_vel,
        ang_vel=imu.ang_vel,
        gravity=rotations.unrotate(imu.quat, DOWN),
        joint_pos=by_joint(ChannelName.JOINT_POS),
        joint_vel=by_joint(ChannelName.JOINT_VEL),
        command=trace.at_steps(ChannelName.COMMAND) if trace.has(ChannelName.COMMAND) else np.zeros((rows, 3)),
    )


def replay(
    trace: Trace,
    contract: Contract,
    given: Mapping[str, np.ndarray] | None = None,
    imus: Mapping[str, ImuReading] | None = None,
) -> TraceReplay:
    """Run the contract's pipeline over a trace.

    `given` holds the raw value on each row of terms that the state cannot give, by name. Any others are taken as zero.
    `imus` is as in `TraceReplay`.
    """
    layout, arrays = pipeline.compile_contract(contract)
    imus = imus or {}
    signals = recorded_signals(trace, contract.joints, imus.get(contract.imu or ""))
    rows = len(trace.times)
    actions = trace.action if trace.has(ChannelName.ACTION) else np.zeros((rows, layout.action_width))
    reset = trace.reset
    steps = trace.episode_step
    outside = [
        (given or {}).get(name, np.zeros((rows, width)))
        for name, kind, width in zip(pipeline.frame_order(contract), layout.kinds, layout.widths)
        if kind not in pipeline.TERMS
    ]

    obs = np.zeros((rows, contract.obs_width))
    target = np.zeros((rows, len(contract.joints)))
    last_action = np.zeros(actions.shape, actions.dtype)
    at_reset = pipeline.init(layout, "numpy")
    memory = at_reset
    has_the_policy = trace.has(ChannelName.OBS) or trace.has(ChannelName.ACTION)  # a log of motors alone has not
    for row, values in enumerate(zip(*signals) if has_the_policy else ()):
        now = Signals(*values)
        memory = at_reset if reset[row] else memory._replace(step=steps[row])
        last_action[row] = memory.actions[0]
        memory, obs[row] = pipeline.observe(layout, arrays, memory, now, [values[row] for values in outside])
        memory, target[row] = pipeline.actuate(arrays, memory, actions[row], now.joint_pos)

    slowest_filter = min(contract.action.filter, *(term.filter for term in contract.terms.values()))
    known = settled_rows(trace, max(layout.frames, layout.actions), slowest_filter)
    return TraceReplay(signals, obs, target, last_action, known, imus)


def settled_rows(trace: Trace, steps_back: int, smoothing: float) -> np.ndarray:
    """Say on which rows a signal that looks so many steps back, through a low-pass filter, needs no lacking step."""
    forgetting = np.log(_FORGOTTEN) / np.log1p(-smoothing) if smoothing < 1 else 0
    return np.asarray(trace.unbroken >= steps_back + forgetting)
