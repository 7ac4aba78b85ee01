"""The checks that only look: at the contract's sources, and at the start pose."""

from collections import Counter

import mujoco

from gkjax.contract import Contract, Source
from gkjax.envs.legged.setup import PENETRATION_M, start_findings
from gkjax.sim.robot import Robot
from gkjax.studies.checks.check import Check, some


def provenance(contract: Contract) -> Check:
    counts = Counter(str(source) for source in contract.sources.values())
    text = ", ".join(f"{count} {source}" for source, count in counts.most_common())
    if conflicts := [path for path, source in contract.sources.items() if source == Source.CONFLICTING]:
        return Check("provenance", "fail", f"sources disagree on {some(conflicts)}; settle it with set.", dict(counts))
    return Check("provenance", "pass", f"fields by source: {text}", dict(counts))


def start_pose(robot: Robot) -> Check:
    model, data = robot.scene.model, mujoco.MjData(robot.scene.model)
    data.qpos = robot.start
    mujoco.mj_fwdPosition(model, data)
    depths: dict[str, float] = {}
    for contact in data.contact:
        if contact.dist < -PENETRATION_M and not set(contact.geom) & set(robot.floor):
            pair = " and ".join(model.body(body).name or f"body {body}" for body in model.geom_bodyid[contact.geom])
            depths[pair] = max(depths.get(pair, 0), -contact.dist)
    problems = [finding.message for finding in start_findings(robot)]
    problems += [f"{pair} overlap by {depth * 1e3:.0f} mm" for pair, depth in depths.items()]
    details = {"clearance_m": robot.clearance, "overlaps_m": depths}
    if problems:
        return Check("start_pose", "warn", "; ".join(problems), details)
    return Check("start_pose", "pass", f"the feet start {robot.clearance * 1e3:.0f} mm above the floor", details)
