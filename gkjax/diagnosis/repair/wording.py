"""A repair's headline and findings, from its summary."""

from collections.abc import Iterator, Mapping
from typing import Any

from gkjax.core.result import Finding

Summary = Mapping[str, Any]

_SCENES = {
    "friction": "the friction between the feet and the floor is {found:.2g}, and at {tried:g}",
    "armature": "the scene's joints have no armature, and with {tried:g}",
}
_NEXT = (
    "check that the policy file is the trained checkpoint, with its normaliser; compare the config with the "
    "training one (gkjax deviation); or record a trace in the training simulator and run gkjax verify"
)


def conduct(record: Summary) -> str:
    trials, poor = record["trials"], record["trials"] - record["walks"]
    for key, verb in (("falls", "falls"), ("diverged", "diverges")):
        if record[key]:
            return f"{verb} in {record[key]} of {trials} trials"
    if poor:
        return f"does not follow its command in {poor} of {trials} trials"
    return f"walks at {record['speed_share']:.0%} of the commanded speed" if record["speed_share"] else "stays upright"


def headline(summary: Summary) -> str:
    before, after = summary["before"], summary["after"]
    if summary["status"] == "not_needed":
        return f"No repair is needed: the robot walks in {before['walks']} of {before['trials']} trials."
    if summary["status"] == "repaired":
        edits = "; ".join(edit["text"] for edit in summary["edits"])
        now = f"walks in {after['walks']} of {after['trials']} fresh trials"
        now += f", at {after['speed_share']:.0%} of the commanded speed" if after["speed_share"] else ""
        return f"Repaired: {edits}. As given, the robot {conduct(before)}. With the repair it {now}."
    if scene := next((control for control in summary["scene_controls"] if control["walks"]), None):
        cause = _SCENES[scene["name"]].format(**scene)
        return f"No repair found. Look at the scene: {cause} this contract walks unchanged."
    return f"No repair found among {summary['search']['contracts']} contracts. The robot {conduct(before)}."


def _span(span: Summary) -> str:
    if span["values"]:
        return "values from {:g} to {:g}".format(*sorted(span["values"]))
    return "{:g} to {:g} times the repaired values".format(*span["factors"])


def _of_a_repair(summary: Summary) -> Iterator[Finding]:
    for edit in summary["edits"]:
        if edit["range"] and edit["range"]["factors"] != [1, 1]:
            text = f"{edit['text']}: {_span(edit['range'])} walk as well, and behavior cannot tell them apart"
            yield Finding("VALUES_ALIKE", f"{text}; take the value from the training config if you have it")
    for text in summary["alternatives"]:
        yield Finding("OTHER_REPAIR", f"behavior cannot tell the repair from this one, which is rarer: {text}")
    if not (file := summary["file"])["in_kind"]:
        why = f"has no place for {', '.join(file['unwritable'])}" if file["unwritable"] else "cannot be edited"
        yield Finding("FORMAT_CHANGED", f"the given file {why}, so {file['name']} is a gkjax contract")
    if file["superseded"]:
        yield Finding(
            "OVERRIDE_REPAIRED", f"with {file['name']}, leave out your override of {', '.join(file['superseded'])}"
        )
    text = (
        "the edit makes it walk in this scene, which does not prove that training used it; gkjax verify on a trace does"
    )
    yield Finding("REPAIR_NOT_PROOF", text)


def _of_no_repair(summary: Summary) -> Iterator[Finding]:
    for row in summary["closest"][:1]:
        text = "{text} (upright in {upright} of {trials} trials, and following its command in {walks})"
        yield Finding("CLOSEST_EDIT", f"not a repair, but the closest: {text.format(**row)}")
    steps = [f"correct the scene's {control['name']}" for control in summary["scene_controls"] if control["walks"]]
    if not steps:
        steps = [f"raise budget_s from {summary['search']['budget_s']:g}"] * summary["search"]["out_of_time"] + [_NEXT]
    yield Finding("NO_REPAIR_FOUND", f"next, {'; '.join(steps)}")


def findings(summary: Summary) -> list[Finding]:
    found = [Finding("CONTRACT_CLUE", text) for text in summary["clues"]]
    for control in summary["scene_controls"]:
        result = "walks unchanged" if control["walks"] else "still fails"
        found.append(
            Finding("SCENE_SUSPECT", f"{_SCENES[control['name']].format(**control)} the given contract {result}")
        )
    if summary["status"] == "repaired":
        return [*found, *_of_a_repair(summary)]
    if summary["status"] == "not_found":
        return [*found, *_of_no_repair(summary)]
    if summary["dead_zone"]:
        text = "it stands still at some small commands and follows larger ones, which is the policy's own habit"
        found.append(Finding("DEAD_ZONE", f"{text}; gkjax envelope maps it"))
    if poor := summary["before"]["trials"] - summary["before"]["walks"]:
        found.append(Finding("RARE_FAILURE", f"{poor} trials failed, too few to trace to the contract; try gkjax run"))
    return found
