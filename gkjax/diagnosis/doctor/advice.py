"""What is wrong and what to do next, from the results of the studies. The most pressing comes first."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gkjax.core.result import Result
from gkjax.diagnosis.repair.wording import conduct


class Advice(NamedTuple):
    code: str
    serious: bool  # it is why the exit code is not 0
    problem: str
    next: str


_TRACE = "record a trace in the training simulator, and run gkjax verify on it"
_OF_THE_POLICY = {
    "WRONG_SIGN": "check the signs of the command and of the IMU's axes",
    "DEAD_ZONE": "keep commands outside that range, or train with more small commands; do not scale the command",
    "HYSTERESIS": "command zero to stop, and not a small speed",
    "KICK_NOT_SURVIVED": "train with pushes while standing",
    "PUSHES_NOT_SURVIVED": "find the push that it does take with gkjax margins, and train with pushes if that is small",
}
_OF_A_CHECK = {
    "symmetry": "compare those fields with the training config (gkjax deviation)",
    "pd_margin": "use a smaller physics step or an implicit drive, or add armature to the scene",
    "linear_modes": "use a smaller physics step or an implicit drive, or add armature to the scene",
    "command_range": "keep commands inside what the policy follows",
    "torque_limits": "give the scene the torque limits of training, or run with limits=contract",
    "provenance": "state those fields with set=, or with a preset",
    "start_pose": "correct the base's height in the scene",
    "ctrlrange": "widen the actuators' ctrlrange in the scene",
}
_THIN = {  # a margin that real use exceeds: whether a value is one, what it says, and what to do
    "friction": (lambda value: value > 0.5, "it needs a friction of {:g}", "train with lower friction"),
    "action_latency_ms": (lambda value: value < 15, "it takes only {:g} ms of latency", "train with action delays"),
}
_NOUNS = {"gains": "the gains", "joints": "the joint order", "terms": "the order of the terms", "policy_dt": "the rate"}


def _of_the_repair(repair: Result) -> Iterator[Advice]:
    summary = repair.summary
    if summary["status"] == "repaired":
        names = dict.fromkeys(_NOUNS.get(edit["term"], f"the {edit['term']} settings") for edit in summary["edits"])
        edits, after = "; ".join(edit["text"] for edit in summary["edits"]), summary["after"]
        problem = f"look at {' and '.join(names)}: with this config the robot {conduct(summary['before'])}"
        step = f"use {summary['file']['name']} ({edits}), with which it walks in {after['walks']} of {after['trials']}"
        yield Advice("REPAIRED", True, problem, step)
    elif summary["status"] == "not_found":
        step = next(finding.message for finding in repair.findings if finding.code == "NO_REPAIR_FOUND")
        yield Advice("NO_REPAIR_FOUND", True, repair.headline.removesuffix("."), step.removeprefix("next, "))


def _of_the_walk(parts: Mapping[str, Result]) -> Iterator[Advice]:
    for name in ("run", "envelope", "margins"):
        if name in parts and parts[name].exit_code:
            yield Advice(
                "FAILS", True, parts[name].headline.removesuffix("."), f"no edit of the config helps; {_TRACE}"
            )
            break
    for code, step in _OF_THE_POLICY.items():
        if messages := [finding.message for finding in parts["envelope"].findings if finding.code == code]:
            yield Advice(code, False, "; ".join(messages), step)
    for row in parts["margins"].summary["margins"]:
        if row["axis"] in _THIN and _THIN[row["axis"]][0](value := row["inner"]["value"]):
            _, text, step = _THIN[row["axis"]]
            yield Advice("THIN_MARGIN", False, text.format(value), step)


def _of_the_checks(result: Result) -> Iterator[Advice]:
    flagged = [check for check in result.summary["checks"] if check["status"] in ("fail", "warn")]
    for check, finding in zip(flagged, result.findings):
        yield Advice(finding.code, check["status"] == "fail", check["message"], _OF_A_CHECK[check["name"]])


def advise(parts: Mapping[str, Result]) -> list[Advice]:
    """How a robot walks under a faulty config says nothing of its policy, so that waits for the repair."""
    found = list(_of_the_repair(parts["repair"])) or list(_of_the_walk(parts))
    return sorted([*found, *_of_the_checks(parts["check"])], key=lambda advice: not advice.serious)


def headline(advice: Sequence[Advice]) -> str:
    if not advice:
        return "Nothing is wrong that these three files can show. To rule out a silent mistake, " + _TRACE + "."
    first = advice[0]
    if not first.serious:
        return f"The robot walks, and its config needs no repair. Worth knowing: {first.problem}. Next, {first.next}."
    return f"{first.problem[0].upper()}{first.problem[1:]}. Next, {first.next}."
