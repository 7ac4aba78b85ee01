"""Edits in unitree_rl_gym's configs. Its scripts fix the layout, so only numbers can be written."""

from typing import Any

from gkjax.contract.compare import by_joint
from gkjax.contract.formats.unitree_gym import LISTS, SCALES
from gkjax.contract.model import Contract
from gkjax.contract.writers.own import in_form


def _timing(data: dict[str, Any], policy_dt: float) -> None:
    if "simulation_dt" in data:
        data["control_decimation"] = round(policy_dt / float(data["simulation_dt"]))
    else:
        data["control_dt"] = policy_dt


def put(data: dict[str, Any], field: str, now: Contract, wanted: Contract) -> None:
    legs, (section, _, key) = now.action_joints, field.rpartition(".")
    if field in LISTS:
        values, (of_legs, of_arms) = by_joint(wanted, field), LISTS[field]
        data[of_legs] = [values[joint] for joint in legs]
        if 0 < len(arms := now.joints[len(legs) :]) == len(data.get("arm_waist_joint2motor_idx", ())):
            data[of_arms] = [values[joint] for joint in arms]
    elif field == "joints" and "simulation_dt" not in data and set(wanted.joints[: len(legs)]) == set(legs):
        slots = dict(zip(legs, data["leg_joint2motor_idx"]))
        data["leg_joint2motor_idx"] = [slots[joint] for joint in wanted.joints[: len(legs)]]
    elif field == "policy_dt":
        _timing(data, wanted.policy_dt)
    elif field == "action.scale":
        values = by_joint(wanted, field)
        data["action_scale"] = in_form(data["action_scale"], [values[joint] for joint in legs], None)
    elif key == "scale" and (place := SCALES.get(name := section.removeprefix("terms."))):
        data[place] = in_form(data[place], list(wanted.terms[name].scale), None)
