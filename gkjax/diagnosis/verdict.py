"""The verdict of `verify`: one pure function of the evidence."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from gkjax.core.result import EXIT_CODES, Verdict

# `open` was checked, and the trace can neither confirm nor refute it. `skipped` was not checked.
CheckStatus = Literal["pass", "fail", "open", "skipped"]
DynamicsStatus = Literal["at_floor", "above_floor", "uncalibrated"]
# Where the trace comes from: the training environment, another loop, or an evaluator's own loop.
TraceKind = Literal["golden", "harness", "own", "none"]


@dataclass(frozen=True)
class Evidence:
    """Everything that the verdict depends on.

    Attributes:
        reference: The kind of trace.
        readable: Whether the inputs could be read.
        representable: Whether gkjax can represent them.
        observations: Boundary A, from the state to the observations.
        policy: Boundary B, from the observations to the actions.
        control: Boundary C, from the actions to the targets and the efforts.
        excited: Whether the trace has enough motion for a mistake to show.
        dynamics: Boundary D, from the efforts to the motion on the target scene.
        nominal: The closed-loop run of the trace's commands on the target scene.
        task: The task that the user asked for, on the target scene.
        task_fails_on_source: Whether the source model fails that task in the same way.
        counterfactual_changes: Whether taking some of the source model's values wins failed seeds back.
        log_in_doubt: Whether the log has a defect that could also be a mistake in what it records.
        falls: Whether the robot falls in the trace.
    """

    reference: TraceKind
    readable: bool = True
    representable: bool = True
    observations: CheckStatus = "skipped"
    policy: CheckStatus = "skipped"
    control: CheckStatus = "skipped"
    excited: bool = True
    dynamics: Literal[DynamicsStatus, "skipped"] = "skipped"
    nominal: CheckStatus = "skipped"
    task: CheckStatus = "skipped"
    task_fails_on_source: bool = False
    counterfactual_changes: bool = False
    log_in_doubt: bool = False
    falls: bool = False

    @property
    def boundaries(self) -> dict[str, CheckStatus]:
        """The status of the contract's three boundaries, by their letters."""
        return {"B": self.policy, "A": self.observations, "C": self.control}


class Decision(NamedTuple):
    """A verdict, the level of its evidence from L0 to L3, and its exit code."""

    verdict: Verdict
    level: str
    exit_code: int


def decide(evidence: Evidence) -> Decision:
    """Return the verdict that the evidence supports.

    A golden trace raises the level above L1 only once A, B and C all pass on it.
    """
    verdict, level = _verdict_and_level(evidence)
    return Decision(verdict, level, EXIT_CODES[verdict])


def _level(evidence: Evidence) -> str:
    all_pass = all(status == "pass" for status in evidence.boundaries.values())
    if evidence.reference != "golden" or not all_pass or not evidence.excited:
        return "L1"
    return "L3" if evidence.dynamics == "at_floor" else "L2"


def _verdict_and_level(evidence: Evidence) -> tuple[Verdict, str]:
    """Go down the table of verdicts, and return its first row that matches."""
    if not evidence.readable:
        return Verdict.INVALID_INPUT, "L0"
    if not evidence.representable:
        return Verdict.UNSUPPORTED, "L0"

    level = _level(evidence)
    if evidence.reference != "none":
        statuses = evidence.boundaries.values()
        if "fail" in statuses:
            return Verdict.CONTRACT, level
        if "open" in statuses or not evidence.excited or evidence.log_in_doubt:
            return Verdict.UNDETERMINED, level

    contract_verified = level != "L1"
    if evidence.nominal == "fail":
        if contract_verified and evidence.dynamics == "above_floor" and evidence.counterfactual_changes:
            return Verdict.PHYSICS, level
        return Verdict.UNDETERMINED, level
    if "open" in (evidence.nominal, evidence.task):
        return Verdict.UNDETERMINED, level
    if evidence.task != "fail":
        return (Verdict.TASK_FAILURE_OBSERVED, "L1") if evidence.falls else (Verdict.PASS, level)
    if contract_verified and evidence.nominal == "pass" and evidence.task_fails_on_source:
        return Verdict.POLICY_UNDER_TASK, level
    return Verdict.TASK_FAILURE_OBSERVED, "L1"
