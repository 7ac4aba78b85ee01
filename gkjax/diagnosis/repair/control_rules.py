"""Edits between the policy and the motors: the action, the gains, the policy's rate and the drive."""

from collections.abc import Iterator

from gkjax.contract import DEFAULT_DRIVE, Contract
from gkjax.diagnosis.repair import conventions
from gkjax.diagnosis.repair.anatomy import Anatomy
from gkjax.diagnosis.repair.edits import COMMON, RARE, UNCOMMON, Edit, times, value_of

_FACTORS = {0.5: 0.0, 2.0: 0.0, 0.25: 0.5, 4.0: 0.5, 0.1: 0.7, 10.0: 0.7, 0.2: 0.8, 5.0: 0.8}
_CHAIN_FACTORS = {0.5: 0.0, 2.0: 0.0, 0.2: 0.4, 5.0: 0.4, 0.1: 0.8, 10.0: 0.8}
_GAINS = {("kp",): "kp", ("kd",): "kd", ("kp", "kd"): "kp and kd"}


def actions(contract: Contract) -> Iterator[Edit]:
    action, field = contract.action, "action.scale"
    uniform = len(set(action.scale)) == 1
    for value in conventions.ACTION_SCALES:
        cost = COMMON if uniform else RARE
        yield Edit("action", f"scale the action by {value:g}", cost, {field: (value,) * len(action.scale)}, dial=True)
    for factor, extra in _FACTORS.items():
        text = f"multiply the action scale by {factor:g}"
        yield Edit("action", text, COMMON + 0.1 + extra, {field: times(action.scale, factor)}, dial=True)
    yield Edit("action", "negate the action scale", COMMON, {field: times(action.scale, -1)})
    if min(action.scale) < 0:
        yield Edit(
            "action",
            "remove the minus signs from the action scale",
            COMMON - 0.1,
            {field: tuple(map(abs, action.scale))},
        )
    yield Edit("action", "remove the clip on the targets", COMMON, {"action.clip": None})
    yield Edit("action", "remove the clip on the action", COMMON, {"action.raw_clip": None})
    yield Edit("action", "clip the action to [-1, 1]", UNCOMMON, {"action.raw_clip": (-1.0, 1.0)})
    yield Edit("action", "remove the action's delay", COMMON, {"action.delay_steps": 0})
    yield Edit("action", "remove the action's filter", COMMON, {"action.filter": 1.0})
    base = "the offset" if action.relative else "the current position"
    yield Edit("action", f"add the action to {base}", COMMON, {"action.relative": not action.relative})


def torque_scale(contract: Contract, efforts: dict[str, float]) -> Iterator[Edit]:
    """mjlab and BeyondMimic size each joint's action so that 4 asks for its whole torque."""
    if min(contract.kp) > 0 and efforts.keys() >= set(contract.joints):
        scale = tuple(round(0.25 * efforts[joint] / kp, 3) for joint, kp in zip(contract.joints, contract.kp))
        text = "scale each joint's action by a quarter of its torque limit over kp"
        computed = any(kp != round(kp) for kp in contract.kp)  # as those frameworks' gains are
        yield Edit("action", text, COMMON + 1 if computed else RARE + 1, {"action.scale": scale}, dial=True)


def gains(contract: Contract, body: Anatomy) -> Iterator[Edit]:
    groups = [("", frozenset(contract.joints), COMMON + 0.7, _FACTORS)]
    groups += [(f" on {name}", joints, UNCOMMON + 0.3, _CHAIN_FACTORS) for name, joints in body.chains.items()]
    for where, joints, cost, factors in groups:
        for fields, noun in _GAINS.items():
            for factor, extra in factors.items():
                each = [factor if joint in joints else 1 for joint in contract.joints]
                values = {field: times(value_of(contract, field), each) for field in fields}
                text = f"multiply {noun}{where} by {factor:g}"
                yield Edit("gains", text, cost + extra + 0.3 * (len(fields) - 1), values, dial=True)
    yield Edit("gains", "swap kp and kd", COMMON, {"kp": contract.kd, "kd": contract.kp})
    if 0 in contract.kd:
        damped = tuple(kd or guess for kd, guess in zip(contract.kd, times(contract.kp, 0.025)))
        yield Edit("gains", "set each kd of 0 to kp / 40", UNCOMMON, {"kd": damped}, dial=True)


def timing(contract: Contract) -> Iterator[Edit]:
    """Each of these compiles a program of its own."""
    for step in conventions.POLICY_STEPS:
        ratio = step / contract.sim_dt if contract.sim_dt else 1
        if abs(ratio - round(ratio)) < 1e-6:
            yield Edit("policy_dt", f"run the policy every {step:g} s", COMMON, {"policy_dt": step})
    if (contract.drive or DEFAULT_DRIVE) != DEFAULT_DRIVE:
        yield Edit("drive", "let MuJoCo integrate the PD loop implicitly", COMMON, {"drive": DEFAULT_DRIVE})
    else:
        yield Edit("drive", "integrate the PD loop as PhysX does", RARE + 2, {"drive": "standin_implicit"})
