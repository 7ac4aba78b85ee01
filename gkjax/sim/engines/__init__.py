"""The engines: what an engine is, and the registry in which each one states what it can do.

An engine steps a fixed number of simulations through one control step. To add one, write a class that follows the
`Engine` protocol and list it in `ENGINES`. Importing this module imports no engine, and neither JAX nor MuJoCo.
"""

import dataclasses
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from gkjax.core import Array

if TYPE_CHECKING:
    from gkjax.core.programs import Devices
    from gkjax.sim.plant import Inputs, ModelOverrides, Plant, State, StepOutput


@dataclass(frozen=True)
class EngineOptions:
    """How an engine is to run."""

    threads: int  # chunks that run at once on a CPU
    chunk: int | None = None  # simulations in a chunk; None leaves it to the engine
    iterations: int | None = None  # the solver's budget
    contacts: int | None = None  # the size of the contact buffer, for each simulation
    block: int | None = None  # the controller takes the live lanes so many at a time; None is all lanes at once
    trials: int | None = None  # how many are to run, so that an accelerator need not step thousands of idle lanes
    spread: bool = False  # give a chunk to each local device, so that `lanes` is their sum
    fields: frozenset[str] = frozenset()  # the keys of `ModelOverrides.fields`
    watched: frozenset[str] = frozenset()  # fields of MjData, or `contact_force`, that only an exact engine gives

    def but(self, **changes: Any) -> "EngineOptions":
        """Return a copy with some fields changed."""
        return dataclasses.replace(self, **changes)


class Simulations(Protocol):
    """A chunk of simulations in progress. Every argument and result has one row, or lane, for each."""

    @property
    def watched(self) -> Mapping[str, Array]:
        """The fields that the options ask to watch, after the last step."""

    def place(self, state: "State", mask: Array) -> None:
        """Restart the simulations in `mask` from `state`."""

    def step(self, inputs: "Inputs", live: Array) -> "StepOutput":
        """Advance the `live` simulations by a control step. The others keep their state.

        The next call may overwrite the result.
        """

    def state(self) -> "State":
        """Return a copy of the state of every simulation."""

    def close(self) -> None:
        """Give the simulations back to the engine."""


class Engine(Protocol):
    """Steps one plant. Its constructor takes the plant and the options, and raises `Unsupported` if it cannot."""

    plant: "Plant"
    lanes: int  # simulations in a chunk; a trial's result is the same to the bit at a given number
    workers: int  # chunks that may run at once
    devices: "Devices"  # where the controller runs, and among which the lanes are shared
    overflowed: int  # simulations so far that a full buffer has ended as diverged
    skips_finished: bool  # whether a lane that is not live costs nothing
    code_digest: str | None  # a hash of its machine code, if that and the scene decide every bit of its results
    changes: list[str]  # how the model that it steps differs from the plant's

    def open(self, overrides: "ModelOverrides") -> Simulations:
        """Return a chunk of simulations, each with its own row of `overrides`."""


@runtime_checkable
class PureEngine(Engine, Protocol):
    """An engine whose step is a JAX function, so that a larger program can hold it."""

    def advance(
        self, overrides: "ModelOverrides", state: "State", inputs: "Inputs", live: Array
    ) -> tuple["State", "StepOutput"]:
        """Take one control step of one simulation."""

    def complete(self, overrides: "ModelOverrides", count: int) -> "ModelOverrides":
        """Return `count` rows of overrides in the form that `advance` takes."""


@dataclass(frozen=True)
class EngineKind:
    """What the rest of gkjax may know about an engine.

    Attributes:
        name: Its name in `engine=` and in results.
        title: Its name in a sentence.
        constructor: Its class, as `module:Class`. None for an engine that an environment brings along.
        exact: Whether it is a reference. Any other engine is checked against `REFERENCE`.
        on_host: Whether it steps on the host's CPU, whatever devices JAX has.
        auto_on: Where `auto` picks it: on a `cpu`, on an `accelerator`, or nowhere.
        keys: The keys that tune it, out of `solver_iterations` and `max_contacts`.
        generous_iterations: A solver budget to try when its usual one fails the probe.
        converges: Whether it solves MuJoCo's own equations to the end, so that a fine measurement such as the edge of a
            dead zone needs no more checking than any other trial.
        drops_contacts: Whether it leaves out every contact but those of the plant's `contact_geoms`.
        legged_only: Whether it takes only a legged robot's scene, so that `auto` does not try it on any other.
        chunk: The size of chunk that it takes in every study, where the user has chosen none.
        block: As in `EngineOptions`, for an engine so fast that the controller's work on finished lanes would show.
    """

    name: str
    title: str
    constructor: str | None
    exact: bool = False
    on_host: bool = False
    auto_on: str | None = None
    keys: tuple[str, ...] = ()
    generous_iterations: int | None = None
    converges: bool = False
    drops_contacts: bool = False
    legged_only: bool = False
    chunk: int | None = None
    block: int | None = None

    def make(self, plant: "Plant", options: EngineOptions) -> Engine:
        """Import the engine, and return one for this plant."""
        assert self.constructor
        engine: Any = pkgutil.resolve_name(self.constructor)
        return engine(plant, options)


REFERENCE = EngineKind("native", "C MuJoCo", "gkjax.sim.engines.native:NativeEngine", exact=True, on_host=True)
GYMNASIUM = EngineKind("gymnasium", "Gymnasium", None, exact=True, on_host=True)

ENGINES = {
    kind.name: kind
    for kind in (
        REFERENCE,
        EngineKind(
            "simd",
            "the SIMD engine",
            "gkjax.sim.engines.simd:SimdEngine",
            on_host=True,
            auto_on="cpu",
            converges=True,
            legged_only=True,
            chunk=128,
            block=16,
        ),
        EngineKind(
            "mjx",
            "MJX",
            "gkjax.sim.engines.mjx:MjxEngine",
            auto_on="accelerator",
            keys=("solver_iterations",),
            generous_iterations=10,
            drops_contacts=True,
        ),
        EngineKind("warp", "Warp", "gkjax.sim.engines.warp:WarpEngine", keys=("solver_iterations", "max_contacts")),
        GYMNASIUM,
    )
}


def choices() -> tuple[str, ...]:
    """Return the values that `engine=` takes."""
    return ("auto", *(name for name, kind in ENGINES.items() if kind.constructor))


def is_exact(name: str) -> bool:
    """Say whether the engine that a result names is a reference."""
    return name in ENGINES and ENGINES[name].exact


def resolve_engine(name: str, legged: bool = True) -> EngineKind:
    """Return the engine of that name. For `auto`, that is the one meant for the devices that JAX has."""
    if name != "auto":
        return ENGINES[name]
    import jax

    from gkjax.core.programs import host_device

    host_device()
    place = "cpu" if jax.default_backend() == "cpu" else "accelerator"
    fitting = (kind for kind in ENGINES.values() if kind.auto_on == place and (legged or not kind.legged_only))
    return next(fitting, REFERENCE)
