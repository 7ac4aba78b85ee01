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


class TraceReplay(NamedTuple):
    """What the contract makes of a trace, with one row for each policy step and the joints in the policy's order.

    Attributes:
        signals: The recorded state and command, as the pipeline takes them.
        obs: The observations that the contract builds from them.
        target: The joint targets that the contract makes of the recorded actions.
        last_action: The previous action, as the pipeline remembers it.
        known: Whether the row depends on nothing from before the trace began.
    """

    signals: Signals
    obs: np.ndarray
    target: np.ndarray
    last_action: np.ndarray
    known: np.ndarray


def check_replayable(contract: Contract, config: object) -> None:
    """Refuse a contract unless it has one observation input, and one position action for each joint.

    `config` names the contract's file in the refusal.
    """
    if len(contract.inputs) > 1:
        raise Unsupported(f"{config}: terms: a trace can be judged only where the policy has one observation input")
    if contract.history.frames:
        raise Unsupported(f"{config}: history.frames: a trace can be judged only where no frame is skipped")
    if contract.action_joints != contract.joints or contract.action.velocity_joints:
        field = "velocity_joints" if contract.action.velocity_joints else "joints"
        raise Unsupported(
            f"{config}: action.{field}: a trace can be judged only where each joint has one position action, in the "
            "order of joints; gkjax run and check take this contract"
        )


def check_widths(trace: Trace, contract: Contract, config: object) -> None:
    """Refuse a contract that cannot be replayed, or whose observation or action is not as wide as the trace's."""
    check_replayable(contract, config)
    for name, width in ((ChannelName.OBS, contract.obs_width), (ChannelName.ACTION, len(contract.joints))):
        recorded_width = trace.channels[name].values.shape[1]
        if recorded_width != width:
            raise InvalidInput(
                f"{trace.path}: {name}: {recorded_width} columns, and {config} gives {width} ({contract.layout()}); "
                "use this policy's config, or see the trace's own layout with gkjax infer"
            )


def recorded_signals(trace: Trace, joints: Sequence[str]) -> Signals:
    """Return the trace's state and command at each policy step, in the base frame and in the order of `joints`."""
    quat = trace.at_steps(ChannelName.BASE_QUAT)
    has_command = trace.has(ChannelName.COMMAND)  # a motion tracker's trace may have none
    return Signals(
        lin_vel=rotations.unrotate(quat, trace.at_steps(ChannelName.BASE_LIN_VEL)),
        ang_vel=trace.at_steps(ChannelName.BASE_ANG_VEL),
        gravity=rotations.unrotate(quat, DOWN),
        joint_pos=trace.by_joint(ChannelName.JOINT_POS, joints),
        joint_vel=trace.by_joint(ChannelName.JOINT_VEL, joints),
        command=trace.at_steps(ChannelName.COMMAND) if has_command else np.zeros((len(quat), 3)),
    )


def replay(trace: Trace, contract: Contract, given: Mapping[str, np.ndarray] | None = None) -> TraceReplay:
    """Run the contract's pipeline over a trace.

    `given` holds the raw value on each row of terms that the state cannot give, by name. Any others are taken as zero.
    """
    layout, arrays = pipeline.compile_contract(contract)
    signals = recorded_signals(trace, contract.joints)
    actions = trace.action
    reset = trace.reset
    outside = [
        (given or {}).get(name, np.zeros((len(actions), width)))
        for name, kind, width in zip(pipeline.frame_order(contract), layout.kinds, layout.widths)
        if kind not in pipeline.TERMS
    ]

    obs = np.empty((len(actions), contract.obs_width))
    target = np.empty_like(actions)
    last_action = np.empty_like(actions)
    at_reset = pipeline.init(layout, "numpy")
    memory = at_reset._replace(step=trace.episode_step[0])
    for row, values in enumerate(zip(*signals)):
        now = Signals(*values)
        if reset[row]:
            memory = at_reset
        last_action[row] = memory.actions[0]
        memory, obs[row] = pipeline.observe(layout, arrays, memory, now, [values[row] for values in outside])
        memory, target[row] = pipeline.actuate(arrays, memory, actions[row], now.joint_pos)

    settled = np.arange(len(actions)) >= _memory_steps(contract, layout)
    return TraceReplay(signals, obs, target, last_action, known=trace.after_first_reset | settled)


def _memory_steps(contract: Contract, layout: pipeline.Layout) -> float:
    """Return after how many steps the pipeline's history, delay lines and filters have forgotten how they started."""
    steps = float(max(layout.frames, layout.actions))
    slowest_filter = min(contract.action.filter, *(term.filter for term in contract.terms.values()))
    if slowest_filter < 1:
        steps += np.log(_FORGOTTEN) / np.log1p(-slowest_filter)
    return steps
