"""Commands that run a battery file: may this policy ship?"""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Unpack

from pydantic import BeforeValidator, Field, InstanceOf

from gkjax.api.command import command
from gkjax.api.inputs import engine_options, fingerprint
from gkjax.api.keys import ContractKeys, MachineKeys, Natural, PathKey, key
from gkjax.core.errors import InvalidInput
from gkjax.core.files import check_writable
from gkjax.core.progress import Progress
from gkjax.core.result import Result
from gkjax.core.schema import Count, listed
from gkjax.policy.policy import Policy
from gkjax.release.battery import COUNTS, REPORTS, Battery, Category, battery_of, beside, merged, read_battery

AnyPolicy = PathKey | InstanceOf[Policy] | Callable[[Any], Any] | None
BatteryKey = Annotated[PathKey, Field(description="the battery file")]
Candidate = Annotated[AnyPolicy, Field(description="an ONNX file or a Stable-Baselines3 zip; else the battery's")]
Baseline = Annotated[AnyPolicy, Field(description="the policy to compare with; else the battery's")]
Changes = Annotated[dict[str, Any] | None, Field(description="changes to that section, as SECTION.KEY=VALUE")]
Categories = Annotated[list[Category], BeforeValidator(listed), Field(min_length=1)]

_FILES = ("vecnormalize", "scene", "contract", *REPORTS)
_VALUES = ("env", "robot", "preset", "drive")


class BatteryKeys(ContractKeys, MachineKeys, total=False):
    seed: Annotated[Count | None, key(None, "the base seed, in place of the battery's")]
    seeds: Annotated[Natural | None, key(None, "episodes for each check, in place of n_max, n_episodes and n_pairs")]
    vecnormalize: Annotated[PathKey | None, key(None, "the policy's VecNormalize statistics")]
    env: Annotated[str | None, key(None, "a Gymnasium id, in place of the battery's")]
    scene: Annotated[PathKey | None, key(None, "an MJCF scene, in place of the battery's")]
    contract: Annotated[PathKey | None, key(None, "a contract, in place of the battery's")]
    report: Annotated[PathKey | None, key(None, "a further place for the JSON report")]
    report_html: Annotated[PathKey | None, key(None, "a further place for the HTML report")]
    report_junit: Annotated[PathKey | None, key(None, "a further place for the JUnit report")]
    report_md: Annotated[PathKey | None, key(None, "a further place for the Markdown report")]


def _edited(path: Path, sections: dict[Category, Any], given: dict[str, Any]) -> Battery:
    """The file's battery with the keys laid over it."""
    changes = {name: str(given[name].absolute()) for name in _FILES if given[name]}
    changes |= {name: given[name] for name in _VALUES if given[name]}
    changes |= {} if given["seed"] is None else {"base_seed": given["seed"]}
    data = merged(read_battery(path), changes | {name: own for name, own in sections.items() if own is not None})
    if given["set"]:
        data["set"] = (data["set"] if isinstance(data.get("set"), dict) else {}) | given["set"]
    if given["seeds"]:
        data = merged(data, {f"{name}.{count}": given["seeds"] for name, count in COUNTS.items() if name in data})
    return battery_of(data, path)


def _run(
    name: str,
    file: Any,
    sources: Any,
    sections: dict[Category, Any],
    only: Sequence[Category] | None,
    keys: BatteryKeys,
) -> Result:
    from gkjax.release.study import run_battery

    battery = _edited(file, sections, dict(keys))
    if absent := [category for category in only or () if category not in battery.sections]:
        raise InvalidInput(f"{file}: {absent[0]}: the battery has no such section; add it")
    if not (only := only or list(battery.sections)):
        raise InvalidInput(f"{file}: checks nothing; add a section: {', '.join(COUNTS)}")
    if sources[1] is not None and "regression" not in only:
        raise InvalidInput("baseline: the regression is not among the checks that run; remove this key")
    reports = {report: beside(file, place) for field, report in REPORTS.items() if (place := getattr(battery, field))}
    for place in reports.values():
        check_writable(place.parent)
    options = engine_options(keys)
    result = run_battery(name, battery, file, only, sources, (keys["engine"], options, keys["progress"] or Progress()))
    inputs = {"battery": fingerprint(file), **result.manifest["inputs"]}
    more = {"inputs": inputs, "reports": {report: str(place) for report, place in reports.items()}}
    return dataclasses.replace(result, manifest={**result.manifest, **more})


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
    }
    return _run("gate", battery, (policy, baseline), sections, only, keys)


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
    return _run("compare", battery, (policy, baseline), {"regression": regression or {}}, ["regression"], keys)


@command
def attack(
    battery: BatteryKey, policy: Candidate = None, *, adversarial: Changes = None, **keys: Unpack[BatteryKeys]
) -> Result:
    """What breaks it? Runs only the battery's adversarial section."""
    return _run("attack", battery, (policy, None), {"adversarial": adversarial}, ["adversarial"], keys)
