"""The commands that run a battery file, and the one that looks after the adversaries that they train."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Unpack

from pydantic import BeforeValidator, Field, InstanceOf

from gkjax.api.command import command
from gkjax.api.inputs import engine_choice, evaluated, fingerprint
from gkjax.api.keys import ContractKeys, EncoderKey, MachineKeys, Natural, OutputKeys, PartKeys, PathKey, StartKey, key
from gkjax.core.errors import GkjaxError, InvalidInput
from gkjax.core.files import check_writable
from gkjax.core.findings.release import ZOO_ENTRY_DAMAGED
from gkjax.core.result import Result, Study, Verdict
from gkjax.core.schema import Count, NonNegative, listed
from gkjax.core.yaml_io import read_yaml
from gkjax.envs.trial import Vary
from gkjax.policy.policy import Policy
from gkjax.release.battery import COUNTS, REPORTS, Battery, Category, battery_of, beside, merged, read_battery
from gkjax.report.folder import clear_copy
from gkjax.report.ownership import is_own_report
from gkjax.rollout.shards import WHOLE, shard_of

AnyPolicy = PathKey | InstanceOf[Policy] | Callable[[Any], Any] | None
BatteryKey = Annotated[PathKey, Field(description="the battery file")]
Candidate = Annotated[AnyPolicy, Field(description="an ONNX file or a Stable-Baselines3 zip; else the battery's")]
Baseline = Annotated[AnyPolicy, Field(description="the policy to compare with; else the battery's")]
Changes = Annotated[dict[str, Any] | None, Field(description="changes to that section, as SECTION.KEY=VALUE")]
Categories = Annotated[list[Category], BeforeValidator(listed), Field(min_length=1)]

_FILES = ("vecnormalize", "scene", "contract", "also", "encoder", "motion", *REPORTS)
_VALUES = ("env", "robot", "preset", "drive", "limits", "start", "motion_fps")


class BatteryKeys(ContractKeys, MachineKeys, PartKeys, total=False):
    """The keys that `gate`, `compare` and `attack` share."""

    seed: Annotated[Count | None, key(None, "the base seed, in place of the battery's")]
    seeds: Annotated[Natural | None, key(None, "episodes for each check, in place of n_max, n_episodes and n_pairs")]
    vecnormalize: Annotated[PathKey | None, key(None, "the policy's VecNormalize statistics")]
    env: Annotated[str | None, key(None, "a Gymnasium id, in place of the battery's")]
    scene: Annotated[PathKey | None, key(None, "an MJCF scene, in place of the battery's")]
    contract: Annotated[PathKey | None, key(None, "a contract, in place of the battery's")]
    encoder: Annotated[EncoderKey, Field(default=None)]
    limits: Annotated[Literal["scene", "contract"] | None, key(None, "whose torque limits act; else the tighter")]
    start: StartKey
    vary: Annotated[Vary | None, key(None, "what seeds draw, in place of the battery's own vary")]
    report: Annotated[PathKey | None, key(None, "a further place for the JSON report")]
    report_html: Annotated[PathKey | None, key(None, "a further place for the HTML report")]
    report_junit: Annotated[PathKey | None, key(None, "a further place for the JUnit report")]
    report_md: Annotated[PathKey | None, key(None, "a further place for the Markdown report")]


def _edited(path: Path, sections: dict[Category, Any], given: dict[str, Any]) -> Battery:
    """Return the file's battery with the command's keys laid over it."""
    changes: dict[str, Any] = {name: str(given[name].absolute()) for name in _FILES if given[name]}
    changes |= {name: given[name] for name in _VALUES if given[name]}
    changes |= {name: own for name, own in sections.items() if own is not None}
    if given["seed"] is not None:
        changes["base_seed"] = given["seed"]
    data = merged(read_battery(path), changes)
    if given["vary"]:
        data["vary"] = given["vary"]
    if given["set"]:
        data["set"] = (data["set"] if isinstance(data.get("set"), dict) else {}) | given["set"]
    if given["seeds"]:
        data = merged(data, {f"{name}.{count}": given["seeds"] for name, count in COUNTS.items() if name in data})
    return battery_of(data, path)


def _clear_reports(path: Path, given: Mapping[str, Any]) -> None:
    """Remove the earlier run's reports from the further places, even if the battery is then refused."""
    places = {field: given[field] for field in REPORTS if given[field]}
    with contextlib.suppress(GkjaxError):  # reading it again will say what is wrong
        data = read_yaml(path, "battery")
        for field in REPORTS if isinstance(data, dict) else ():
            if data.get(field) and isinstance(data[field], str):
                places.setdefault(field, beside(path, data[field]))
    for field, place in sorted(places.items(), key=lambda item: not is_own_report(item[1])):
        clear_copy(place, field)


def _categories(battery: Battery, file: Path, only: Sequence[Category] | None) -> Sequence[Category]:
    for category in only or ():
        if category not in battery.sections:
            raise InvalidInput(f"{file}: {category}: the battery has no such section; add it")
    if not battery.sections:
        raise InvalidInput(f"{file}: checks nothing; add a section: {', '.join(COUNTS)}")
    return only or list(battery.sections)


def _run(
    name: str,
    file: Any,
    policy: Any,
    baseline: Any,
    sections: dict[Category, Any],
    only: Sequence[Category] | None,
    keys: BatteryKeys,
) -> Result:
    from gkjax.release.gate import Gate
    from gkjax.release.opening import naming

    shard = shard_of(keys["shard"], keys["shards"])
    if shard == WHOLE:
        _clear_reports(file, keys)
    battery = _edited(file, sections, dict(keys))
    only = _categories(battery, file, only)
    if baseline is not None and "regression" not in only:
        raise InvalidInput("baseline: the regression is not among the checks that run; remove this key")
    reports = {}
    for field, report in REPORTS.items():
        if getattr(battery, field) and shard == WHOLE:  # the merge writes them
            reports[report] = beside(file, getattr(battery, field))
            check_writable(reports[report].parent)
    with naming(file):
        ready = Gate(battery, file, only, policy, baseline, engine_choice(keys), keys["progress"])
        inputs = {"battery": fingerprint(file), **ready.inputs}
        result = evaluated(ready.evaluator, lambda: ready.run(name, shard), inputs, keys["out"], shard, ready.film)
    places = {report: str(place) for report, place in reports.items()}
    return dataclasses.replace(result, manifest={**result.manifest, "reports": places})


@command
def gate(
    battery: BatteryKey,
    policy: Candidate = None,
    *,
    baseline: Baseline = None,
    only: Annotated[Categories | None, Field(description="the sections to run, as [performance,safety]")] = None,
    performance: Changes = None,
    safety: Changes = None,
    regression: Changes = None,
    adversarial: Changes = None,
    risk: Changes = None,
    **keys: Unpack[BatteryKeys],
) -> Result:
    """May this policy ship? Runs a battery of checks."""
    if baseline is not None and regression is None:
        regression = {}
    sections: dict[Category, Any] = {
        "performance": performance,
        "safety": safety,
        "regression": regression,
        "adversarial": adversarial,
        "risk": risk,
    }
    return _run("gate", battery, policy, baseline, sections, only, keys)


@command
def compare(
    battery: BatteryKey,
    policy: Candidate = None,
    baseline: Baseline = None,
    *,
    regression: Changes = None,
    **keys: Unpack[BatteryKeys],
) -> Result:
    """Is it worse than that one? Runs only the battery's regression."""
    return _run("compare", battery, policy, baseline, {"regression": regression or {}}, ["regression"], keys)


@command
def attack(
    battery: BatteryKey, policy: Candidate = None, *, adversarial: Changes = None, **keys: Unpack[BatteryKeys]
) -> Result:
    """What breaks it? Runs only the battery's adversarial section."""
    return _run("attack", battery, policy, None, {"adversarial": adversarial}, ["adversarial"], keys)


@command
def dossier(
    results: Annotated[
        list[PathKey],
        BeforeValidator(listed),
        Field(min_length=1, description="result folders, or one that holds them"),
    ],
    **keys: Unpack[OutputKeys],
) -> Study[Any]:
    """What is the evidence for this release? Its report.html is the dossier."""
    from gkjax.release.dossier import compile_dossier

    return compile_dossier([Path(folder) for folder in results])


@command
def zoo(
    action: Annotated[Literal["list", "prune"], Field(description="list or prune; the word alone will do")] = "list",
    *,
    root: Annotated[PathKey | None, Field(description="a battery's zoo_root; else the zoo in the cache")] = None,
    days: Annotated[
        NonNegative | None, Field(description="also prune what was not used for so long; 0 for all")
    ] = None,
    **keys: Unpack[OutputKeys],
) -> Study[Any]:
    """Which adversaries are cached? `zoo prune` removes the damaged ones, and with days= the idle ones."""
    from gkjax.release.attacks.zoo import Zoo, ZooListing

    if action == "list" and days is not None:
        raise InvalidInput("days: is for zoo prune; remove it")
    if root and not Path(root).exists():
        raise InvalidInput(f"{root}: root: folder not found; check the path")
    kept = Zoo(Path(root) if root else None)
    removed = kept.prune(days) if action == "prune" else []
    listing = ZooListing(str(kept.root), kept.entries(), removed, pruned=action == "prune")
    damaged = [entry for entry in listing.entries if entry.status == "damaged"]
    findings = [ZOO_ENTRY_DAMAGED(file=entry.file, problem=entry.problem) for entry in damaged]
    return Study("zoo", Verdict.PASS, listing, "L0", findings)
