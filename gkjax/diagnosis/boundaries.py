"""Boundaries B, A and C of a trace, judged in one pass, and the evidence that they add up to."""

from dataclasses import dataclass

from gkjax.contract import Contract
from gkjax.contract.pipeline import Signals
from gkjax.core.errors import InvalidInput
from gkjax.diagnosis.channel import Check
from gkjax.diagnosis.coverage import find_blind_spots
from gkjax.diagnosis.gains import check_gains
from gkjax.diagnosis.observations import check_observations
from gkjax.diagnosis.replay import check_replayable, replay
from gkjax.diagnosis.targets import check_rate, check_targets
from gkjax.diagnosis.verdict import Evidence, Status
from gkjax.recorder.excitation import Gap
from gkjax.trace import Trace


@dataclass(frozen=True, eq=False)
class Boundaries:
    checks: list[Check]
    gaps: list[Gap]
    clip_levels: dict[str, float]  # N m, of each joint whose effort clipped

    def status(self, boundary: str) -> Status:
        """C passes on its targets alone, where a trace holds no efforts."""
        found = {check.status for check in self.checks if check.boundary == boundary}
        worst_first: tuple[Status, ...] = ("fail", "open", "pass")
        return next((status for status in worst_first if status in found), "skipped")

    def evidence(self, trace: Trace) -> Evidence:
        return Evidence(
            reference="own" if trace.own else trace.manifest.kind,
            a=self.status("A"),
            b=self.status("B"),
            c=self.status("C"),
            excited=not any(gap.required for gap in self.gaps),
        )


def check_shapes(trace: Trace, contract: Contract, origin: object) -> None:
    check_replayable(contract, origin)
    for array, width in (("obs", contract.obs_width), ("action", len(contract.joints))):
        if (actual := getattr(trace, array).shape[1]) != width:
            raise InvalidInput(
                f"{trace.path}: {array}: {actual} columns, and {origin} gives {width} ({contract.layout()}); "
                "use this policy's config, or see the trace's own layout with gkjax infer"
            )


def check_boundaries(trace: Trace, contract: Contract, policy: Check | None = None) -> Boundaries:
    """A and C, beside `policy`, which is the outcome of B."""
    played, joints = replay(trace, contract), contract.joints
    if not played.known.any():
        raise InvalidInput(f"{trace.path}: reset: no episode begins in this short trace; record from a reset")
    target = None if trace.target is None else trace.target[:, trace.columns("target", joints)]
    checks = [policy or Check("B", "policy", "skipped"), *check_observations(trace, contract, played)]
    checks += [*check_rate(trace, contract), check_targets(trace, target, contract, played)]
    gains, levels = [Check("C", name, "skipped") for name in ("kp", "kd")], dict[str, float]()
    if trace.effort is not None:
        index, known = trace.columns("effort", joints), played.known
        state = Signals(*(signal[known] for signal in played.signals))
        aimed = played.target if target is None else target
        gains, levels = check_gains(trace.effort[known][:, index], aimed[known], state, contract, index)
    return Boundaries(checks + gains, find_blind_spots(trace, contract, played), levels)
