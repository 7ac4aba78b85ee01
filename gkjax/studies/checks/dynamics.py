"""The checks on the drive's numerical stability."""

from collections.abc import Iterable

import numpy as np

from gkjax.studies.checks.check import Check, some
from gkjax.studies.stability import PD_LIMIT, Bench, linear_modes, pd_margins

_REMEDY = "use a smaller step, an implicit drive, or the armature that training had"


def pd_margin(on: Bench, poses: Iterable[np.ndarray]) -> Check:
    margins, names = pd_margins(on, poses), on.rig.robot.joint_names
    over = [names[j] for j in np.argsort(-margins, kind="stable") if margins[j] >= PD_LIMIT]
    worst = {"joint": names[margins.argmax()], "margin": float(margins.max()), "step_s": on.pd_period}
    text = (
        f"the largest is {worst['margin']:.3g}, on {worst['joint']} at {on.pd_period * 1e3:.4g} ms (limit {PD_LIMIT})"
    )
    details = worst | {"margins": dict(zip(names, margins.tolist()))}
    if not over:
        return Check("pd_margin", "pass", text, details)
    if on.rig.explicit:
        return Check("pd_margin", "fail", f"{text}; {on.rig.drive} is unstable on {some(over)}: {_REMEDY}", details)
    return Check("pd_margin", "warn", f"{text}; {on.rig.drive} is safe, but an explicit PD loop would not be", details)


def modes(on: Bench) -> Check:
    if (found := linear_modes(on)) is None:
        return Check("linear_modes", "skipped", "MuJoCo cannot linearise this scene's integrator")
    outside = found.unstable + found.tipping
    kinds = f"{found.unstable} unstable and {found.tipping} tipping, beside {found.drift} of slow drift"
    text, details = (
        f"modes outside the unit circle under {on.rig.drive}: {kinds}",
        found._asdict() | {"outside": outside},
    )
    if not found.unstable:
        return Check("linear_modes", "pass", text, details)
    worst = f"the fastest grows in {found.fastest_s:.2g} s, mostly at {found.joint}"
    return Check("linear_modes", "fail", f"{text}; {worst}: {_REMEDY}", details)
