"""The battery file: where the policy plays, what counts as success, and a section for each category of check."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, model_validator

from gkjax.contract import Drive
from gkjax.contract.model import FrameRate
from gkjax.core.errors import InvalidInput, Unsupported, suggest
from gkjax.core.rare_events import Method
from gkjax.core.schema import Count, NonNegative, Number, Positive, Record, listed, validate
from gkjax.core.yaml_io import read_yaml
from gkjax.envs.legged.start import Start
from gkjax.envs.trial import MAX_SEEDS, TRACKING_TOLERANCE, Success, Vary

SCHEMA = "gkjax/battery/v1"
Category = Literal["performance", "safety", "regression", "adversarial", "risk"]
COUNTS: dict[Category, str] = {
    "performance": "n_max",
    "safety": "n_episodes",
    "regression": "n_pairs",
    "adversarial": "n_episodes",
    "risk": "n_max",
}
REPORTS = {"report": "result.json", "report_html": "report.html", "report_junit": "junit.xml", "report_md": "report.md"}
MAX_EPISODES = 20_000
MAX_SCENARIOS = 64
_USUAL_STEPS = 500_000
_STEPS_PER_SECOND = 5_000
_CONTRACT_KEYS = ("contract", "also", "robot", "preset", "set", "drive", "motion", "motion_fps")
_LEGGED_KEYS = ("scene", *_CONTRACT_KEYS, "encoder", "limits", "start", "task", "params", "vary", "scenarios")


def _a_path(text: str) -> str:
    if not text or "\0" in text:
        raise ValueError("should be a path")
    return text


File = Annotated[str, AfterValidator(_a_path)]
Episodes = Annotated[Count, Field(ge=1, le=MAX_EPISODES)]
Share = Annotated[Positive, Field(lt=1)]
Risk = Annotated[Positive, Field(ge=1e-12, lt=0.5)]
ScenarioName = Annotated[str, Field(min_length=1, max_length=100)]


def _as_written(name: Any) -> Any:
    if isinstance(name, float):  # YAML reads 1.1 and 1.10 as one number
        raise ValueError(f"the name {name} is read as a number; put it in quotes")
    return name


RequirementName = Annotated[
    str, Field(min_length=1, max_length=100, coerce_numbers_to_str=True), BeforeValidator(_as_written)
]
Algorithm = Annotated[Literal["PPO", "A2C", "SAC", "TD3", "DDPG"], BeforeValidator(lambda name: str(name).upper())]


class Section(Record):
    """What every section of a battery may hold."""

    n_workers: Annotated[Count, Field(ge=1, le=1024)] | None = None


class Covering(Record):
    """A section or a scenario, which may name the battery's requirements that its checks are evidence for."""

    covers: Annotated[tuple[RequirementName, ...], BeforeValidator(listed)] | None = None


class Performance(Section, Covering):
    """A sequential test of a success rate of at most `p0` against one of at least `p1`."""

    p0: Share = 0.8
    p1: Share = 0.95
    alpha: Risk = 0.05
    beta: Risk = 0.05
    n_max: Episodes = 50

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.p0 >= self.p1:
            raise ValueError("p0, the rate that must fail, should be below p1, the rate that must pass")
        return self


class Safety(Section, Covering):
    """Limits that no episode may exceed at any step."""

    n_episodes: Episodes = 20
    limits: Annotated[dict[str, Any], Field(min_length=1, max_length=256)]


class Regression(Section, Covering):
    """A paired comparison with a baseline policy."""

    baseline: File | None = None
    vecnormalize: File | None = None
    n_pairs: Episodes = 30
    alpha: Risk = 0.05
    metric: str = "return"  # `battery_of` gives a legged robot another default
    tolerance: NonNegative = 0.0  # a drop of the metric that does not count as worse
    margin: Share | None = None
    metric_margin: Positive | None = None

    @model_validator(mode="after")
    def _no_blank_margin(self) -> Self:
        for name in ("margin", "metric_margin"):
            if name in self.model_fields_set and getattr(self, name) is None:
                raise ValueError(f"{name}: is empty, which would weaken the check; give a number, or remove it")
        return self


class Adversarial(Section, Covering):
    """Attacks within a budget, under which enough episodes must still succeed."""

    epsilon: NonNegative | None = None
    attack: Literal["observation", "action"] | None = None
    budgets: Annotated[dict[str, NonNegative], Field(min_length=1)] | None = None
    n_episodes: Episodes = 20
    min_success_rate: Annotated[NonNegative, Field(le=1)] = 0.5
    train: StrictBool = True
    gradient: StrictBool = True
    curve: StrictBool = True
    timesteps: Annotated[Count, Field(ge=1, le=10**10)] | None = None
    max_seconds: Positive | None = None
    use_zoo: StrictBool = True
    zoo_root: File | None = None

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if (self.epsilon is None) == (self.budgets is None) or (self.budgets and self.attack):
            raise ValueError("give either epsilon (with attack, if it is on the action) or budgets")
        return self

    @property
    def steps(self) -> int:
        """The number of training steps. A limit in seconds alone gets enough steps to fill it."""
        return self.timesteps or max(_USUAL_STEPS, round(_STEPS_PER_SECOND * (self.max_seconds or 0)))

    @property
    def sizes(self) -> dict[str, float]:
        """The budget of each attacked term."""
        return self.budgets or {self.attack or "observation": self.epsilon or 0.0}


class RiskBound(Section, Covering):
    """A bound on the probability that an episode fails, which the whole 95% interval must be under."""

    max_probability: Share
    method: Method = "auto"
    n_max: Annotated[Count, Field(ge=1, le=MAX_SEEDS)] = 20_000
    precision: Annotated[NonNegative, Field(le=1)] = 0.15


class ScenarioSpec(Covering):
    """A task for a legged robot, the axes that are fixed while it runs, and those that each seed draws."""

    task: Any = None  # a built-in task's name, a task file, or its keys
    params: dict[str, Number] = Field(default_factory=dict)
    vary: Vary | None = None


class Battery(Section, ScenarioSpec):
    """A whole battery file. docs/gate.md describes each key."""

    env: str | None = None
    max_steps: Annotated[Count, Field(ge=1, le=10**7)] | None = None
    backend: str = "gymnasium"
    scene: File | None = None
    contract: File | None = None
    also: File | None = None
    encoder: File | None = None
    limits: Literal["scene", "contract"] | None = None  # by default the tighter of the two, joint by joint
    start: Start | None = None
    robot: str | None = None
    preset: str | None = None
    set: dict[str, Any] | None = None
    drive: Drive | None = None
    motion: File | None = Field(default=None, exclude_if=lambda value: value is None)
    motion_fps: FrameRate | None = Field(default=None, exclude_if=lambda value: value is None)
    scenarios: Annotated[dict[ScenarioName, ScenarioSpec], Field(min_length=1, max_length=MAX_SCENARIOS)] | None = None
    policy: File | None = None
    vecnormalize: File | None = None
    algo: Algorithm | None = None
    base_seed: Annotated[Count, Field(lt=2**63)] = 0
    success: Success | None = None
    performance: Performance | None = None
    safety: Safety | None = None
    regression: Regression | None = None
    adversarial: Adversarial | None = None
    risk: RiskBound | None = None
    requirements: Annotated[dict[RequirementName, str], Field(max_length=1000)] | None = None
    report: File | None = None
    report_html: File | None = None
    report_junit: File | None = None
    report_md: File | None = None

    @model_validator(mode="after")
    def _one_environment(self) -> Self:
        legged = [key for key in _LEGGED_KEYS if getattr(self, key)]
        if self.env is None:
            if not (self.scene and self.contract):
                raise ValueError("env: missing; give a Gymnasium id, or a scene, a contract and a task")
            if self.max_steps:
                raise ValueError("max_steps: a legged episode lasts as long as its task; set the task's seconds")
        elif legged:
            raise ValueError(f"{legged[0]}: is for a legged robot, and this battery names an env; remove one of them")
        elif not self.success or self.success.legged:
            raise ValueError("success: give a type of min_length, min_return, info_flag or min_info")
        return self

    @model_validator(mode="after")
    def _known_requirements(self) -> Self:
        known = self.requirements or {}
        parts: dict[str, Any] = {"": self, **{f"{name}.": own for name, own in self.sections.items()}}
        parts |= {f"scenarios.{name}.": own for name, own in (self.scenarios or {}).items()}
        for place, part in parts.items():
            for name in part.covers or ():
                if name not in known:
                    fix = suggest(name, known) if known else "list it with its text under requirements:"
                    raise ValueError(f"{place}covers: there is no requirement {name}; {fix}")
        return self

    def covered_by(self, category: Category, scenario: str | None) -> list[str]:
        """Return the requirements that a check is evidence for. A check of no one scenario is evidence for them all."""
        scenarios = [own for name, own in (self.scenarios or {}).items() if scenario in (name, None)]
        return list(
            dict.fromkeys(name for part in (self, getattr(self, category), *scenarios) for name in part.covers or ())
        )

    @property
    def sections(self) -> dict[Category, Section]:
        """The sections that the battery has, in the order in which they run."""
        return {name: getattr(self, name) for name in COUNTS if getattr(self, name)}

    def keeping(self, categories: Collection[Category]) -> Self:
        """Return the battery with only these sections."""
        return self.model_copy(update={name: None for name in COUNTS if name not in categories})

    def checks(self) -> list[tuple[Category, str]]:
        """Return the category and the name of each check, which are known before anything runs."""
        scenarios = list(self.scenarios or [""])
        paired = ("paired_success", f"paired_{self.regression.metric}") if self.regression else ()
        names: dict[Category, list[str]] = {
            "performance": [in_scenario("success_rate", scenario) for scenario in scenarios],
            "safety": list(self.safety.limits) if self.safety else [],
            "regression": [in_scenario(name, group) for group in regression_groups(scenarios) for name in paired],
            "adversarial": [in_scenario("robustness", scenario) for scenario in scenarios],
            "risk": [in_scenario("failure_probability", scenario) for scenario in scenarios],
        }
        return [(category, name) for category in self.sections for name in names[category]]


def in_scenario(name: str, scenario: str) -> str:
    """Return the name of a check or a stage within a scenario, which may have no name."""
    return f"{name} in {scenario}" if scenario else name


def regression_groups(scenarios: Collection[str]) -> list[str]:
    """Return the groups that a regression tests: all scenarios together, with no name, and then each of several."""
    return ["", *scenarios] if len(scenarios) > 1 else [""]


def beside(path: Path, name: str) -> Path:
    """Return where a path in the battery at `path` points, since it is relative to that file."""
    return path.absolute().parent / os.path.expanduser(name)  # noqa: PTH111


def merged(data: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return `data` with `changes`, whose keys may be dotted. Mappings merge, and null removes a key."""
    result = dict(data)
    for key, value in changes.items():
        first, _, rest = (key, "", "") if key in result else str(key).partition(".")
        value = {rest: value} if rest else value
        if value is None:
            result.pop(first, None)
        elif isinstance(value, Mapping):
            own = result.get(first)
            result[first] = merged(own if isinstance(own, dict) else {}, value)
        else:
            result[first] = value
    return result


def read_battery(path: Path) -> dict[str, Any]:
    """Return the keys of a battery file, before any changes are laid over them."""
    data = read_yaml(path, "battery")
    if not isinstance(data, dict):
        raise InvalidInput(f"{path}: not a battery; write keys such as env, success and performance")
    schema = data.pop("schema", SCHEMA)
    if schema != SCHEMA:
        refusal = Unsupported if str(schema).startswith("gkjax/battery/") else InvalidInput
        raise refusal(f"{path}: schema: a battery is {SCHEMA}, not {schema!s:.60}; give one, or upgrade gkjax")
    empty = [name for name in COUNTS if name in data and data[name] is None]
    if empty:
        raise InvalidInput(
            f"{path}: {empty[0]}: is empty; indent its keys under it, write {{}} for the defaults, or remove it"
        )
    return data


def battery_of(data: Mapping[str, Any], path: Path) -> Battery:
    """Check a battery's keys. A refusal names `path`."""
    battery = validate(Battery, data, path)
    if battery.backend != "gymnasium":
        raise Unsupported(f"{path}: backend: {battery.backend:.40} is not available; use gymnasium")
    regression = battery.regression
    if battery.env is None and regression and not regression.model_fields_set & {"metric", "metric_margin"}:
        tolerance = regression.tolerance if "tolerance" in regression.model_fields_set else TRACKING_TOLERANCE
        by_tracking = regression.model_copy(update={"metric": "tracking", "tolerance": tolerance})
        return battery.model_copy(update={"regression": by_tracking})
    return battery
