"""The evaluator: where every study, check and attack runs its trials.

It chooses the engine, never runs a trial twice, and holds every approximate engine to one rule:

1. What the engine leaves out is listed. Trials that it cannot take run on the reference under `auto`, with the reason.
2. A short probe compares it with the reference before the study.
3. Afterwards a sample of the study's failures and successes is replayed on the reference.
4. If they differ by more than chaos explains, the whole study runs again on the reference.
5. The trials of one call all come from one engine, so that they can be compared in pairs.
"""

import contextlib
import dataclasses
import json
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Generic, Literal

import numpy as np
from typing_extensions import TypeVar

from gkjax.core.caching import cached_bytes, digest, source_digest
from gkjax.core.errors import Unsupported
from gkjax.core.findings import simulation
from gkjax.core.progress import Progress
from gkjax.core.result import Finding
from gkjax.envs.env import Env
from gkjax.envs.legged.env import LeggedEnv
from gkjax.envs.legged.setup import PolicySetup
from gkjax.envs.trial import Outcome, Trial
from gkjax.rollout import cross_check
from gkjax.rollout.cache import TrialCache, trial_key
from gkjax.rollout.cross_check import Agreement, Audit, Claim
from gkjax.rollout.runner import Agent, BatchRunner, Observer, Request
from gkjax.sim.engines import ENGINES, REFERENCE, Engine, EngineKind, EngineOptions, resolve_engine
from gkjax.sim.engines.native import LANES

T = TypeVar("T")
EnvT = TypeVar("EnvT", bound=Env, default=LeggedEnv)
Confirm = Literal["audit", "all"]


@dataclasses.dataclass(frozen=True)
class EngineChoice:
    """Which engine the user asked for, and how it is to run and be checked."""

    name: str
    options: EngineOptions
    confirm: Confirm = "audit"  # `all` replays every failure on the reference, and not only a sample
    usual_chunk: int | None = None  # a study's own size of chunk on a CPU, where the user has chosen none
    as_legged: bool = False  # let `auto` pick as for a legged study, though the environment is a battery's

    def but(self, **changes: Any) -> "EngineChoice":
        """Return a copy with some fields changed."""
        return dataclasses.replace(self, **changes)


def _engine_for(env: Env, choice: EngineChoice) -> EngineKind:
    name = choice.name
    if env.own_engine is None:
        return resolve_engine(name, legged=choice.as_legged or isinstance(env, LeggedEnv))
    if name != "auto" and not ENGINES[name].exact:
        raise Unsupported(
            f"engine: this environment runs only through {env.own_engine.title}'s own code; use engine=auto"
        )
    return env.own_engine


class Evaluator(Generic[EnvT]):
    """Runs trials in one environment, and returns their outcomes.

    Args:
        env: The environment.
        agent: The policy that runs, unless a call names another.
        choice: The engine and its settings.
        progress: What is told of the progress.
    """

    def __init__(self, env: EnvT, agent: Agent, choice: EngineChoice, progress: Progress | None = None) -> None:
        self.env = env
        self.agent = agent
        self.choice = choice
        self.progress = progress or Progress()
        self.engine = _engine_for(env, choice)
        self.cache = TrialCache()
        self._reference = self._runner(env.own_engine or REFERENCE)
        self._runners = [self._reference]
        self._checked_runners: dict[Hashable, BatchRunner] = {}  # by model
        self._trusted = True  # until an audit fails
        self._claims: list[Claim] = []
        self._thinned = 0  # how many of those are what `release` has kept
        self._dropped = 0  # and how many it has not
        self._probes: list[dict[str, Any]] = []
        self._audits: list[Audit] = []
        self._findings: list[Finding] = []
        self._replayed = 0
        self._simulated_s = 0.0
        self.control_steps = 0  # in the study's own trials

    @staticmethod
    def of_setup(setup: PolicySetup, choice: EngineChoice, progress: Progress | None = None) -> "Evaluator[LeggedEnv]":
        """Return an evaluator for a legged robot under its own policy."""
        return Evaluator(LeggedEnv(setup), Agent(setup.policy), choice, progress)

    def beside(self, env: EnvT) -> "Evaluator[EnvT]":
        """Return an evaluator for the same agent in another environment, on the reference engine."""
        choice = EngineChoice(REFERENCE.name, self._reference.options)
        return Evaluator(env, self.agent, choice, self.progress)

    def _runner(self, kind: EngineKind, iterations: int | None = None) -> BatchRunner:
        """Engines on the host all get one size of chunk, so that they share a compiled controller."""
        options = self.choice.options
        chunk = options.chunk if kind == self.engine or self.engine.on_host else None
        if kind.on_host and not self.env.own_engine:
            chunk = chunk or self.engine.chunk or self.choice.usual_chunk
        block = options.block or self.engine.block
        if kind.exact:
            return BatchRunner(self.env, kind, EngineOptions(options.threads, chunk, block=block), self.progress)
        options = options.but(chunk=chunk, block=block, iterations=iterations or options.iterations, spread=True)
        return BatchRunner(self.env, kind, options, self.progress)

    @property
    def is_exact(self) -> bool:
        """Whether every trial runs on a reference engine."""
        return self.engine.exact or not self._trusted

    @property
    def is_rough(self) -> bool:
        """Whether a fine measurement, such as the edge of a dead zone, must be confirmed on the reference."""
        return not self.engine.converges or self.choice.confirm == "all"

    @property
    def simulated_s(self) -> float:
        """The time that the study's own trials have simulated, without the probe and the audit."""
        return round(self._simulated_s, 6)

    def keep_in(self, folder: Path) -> None:
        """From now on, save each finished chunk in a folder, and run no trial that the folder already holds."""
        self.cache = TrialCache(folder)

    def run(
        self,
        trials: Sequence[Trial],
        label: str,
        *,
        fork_s: float = 0.0,
        exact: bool = False,
        agent: Agent | None = None,
        observer: Observer | None = None,
    ) -> list[Outcome]:
        """Return the outcomes of the trials, in order.

        Args:
            trials: The trials.
            label: What to call this stage in the progress bar. Anything after a comma is not part of the stage's name.
            fork_s: Trials that differ only in pushes after this time share the work before it. It changes no outcome.
            exact: Run them on the reference engine, whichever engine was chosen.
            agent: The policy to run in place of the evaluator's own.
            observer: Something that watches each control step.
        """
        request = Request(agent or self.agent, label, fork_s, observer=observer)
        if exact or self.is_exact:
            return self._cached(self._reference, trials, request, counted=True)
        runners = [self._checked_runner(trial) for trial in trials]
        if self._reference in runners:
            return self._cached(self._reference, trials, request, counted=True)
        outcomes: dict[int, Outcome] = {}
        with self._auditing_ahead(trials, request) as ahead:
            for runner in dict.fromkeys(runners):
                own = [index for index, other in enumerate(runners) if other is runner]
                outcomes.update(zip(own, self._cached(runner, [trials[index] for index in own], request, counted=True)))
        return self._confirmed([outcomes[index] for index in range(len(trials))], request, ahead)

    def release(self) -> None:
        """Forget the outcomes so far, but for a sample to audit. This keeps a large study's memory flat."""
        self.cache.release()
        fresh = self._claims[self._thinned :]
        kept = cross_check.sample(fresh, bool(self._probes)) if fresh else []
        self._claims[self._thinned :] = kept
        self._thinned = len(self._claims)
        self._dropped += len(fresh) - len(kept)

    @contextlib.contextmanager
    def _auditing_ahead(self, trials: Sequence[Trial], request: Request) -> Iterator[set[int]]:
        """Replay on idle cores, meanwhile, trials that the audit will ask for. Give their places among the trials.

        The cores are idle while an accelerator works, and beside a study's only trial.
        """
        is_alone = len(trials) == 1 and not self._claims and self.choice.options.threads > 1
        is_audited = request.label and not request.observer and request.agent.key is not None
        if not (trials and is_audited and (is_alone or not self.engine.on_host)):
            yield set()
            return
        wanted = cross_check.sample_size(len(self._claims) + self._dropped + len(trials), bool(self._probes))
        count = math.ceil(wanted * len(trials) / (len(self._claims) + self._dropped + len(trials)))
        chosen = np.random.default_rng(len(trials)).permutation(len(trials))[:count].tolist()
        with ThreadPoolExecutor(1) as pool:
            ahead = pool.submit(
                self._cached, self._reference, [trials[index] for index in chosen], Request(request.agent)
            )
            yield set(chosen)
            ahead.result()

    def _cached(
        self, runner: BatchRunner, trials: Sequence[Trial], request: Request, counted: bool = False
    ) -> list[Outcome]:
        """Run on one engine the trials that the cache lacks. If `counted`, they add to `simulated_s`."""
        before = runner.simulated_s
        found_s = 0.0
        if request.agent.key is None or (request.observer and request.observer.key is None):
            outcomes = runner.run(trials, request)
        else:
            outcomes, found_s = self._look_up_or_run(runner, trials, request)
        if counted:
            self._simulated_s += runner.simulated_s - before + found_s
            self.control_steps += sum(outcome.length for outcome in outcomes)
        return outcomes

    def _look_up_or_run(
        self, runner: BatchRunner, trials: Sequence[Trial], request: Request
    ) -> tuple[list[Outcome], float]:
        """Return the outcomes, and the simulated time of those that came from the cache."""
        options = runner.options
        like = request.like and str((self.env.controller_key(request.like), sorted(request.like.fields)))
        batching = f"blocks of {options.block}" if options.block else options.chunk  # what the last bits depend on
        settings: list[Any] = [runner.kind.name, batching, options.iterations, options.contacts, like]
        if request.agent.key or request.observer:
            settings += [request.agent.key, request.observer and request.observer.key]
        keys = [trial_key(settings, trial) for trial in trials]
        known = [self.cache.find(key, trial) for key, trial in zip(keys, trials)]
        found = [outcome for outcome in known if outcome]
        for shape in dict.fromkeys(request.like or self.env.shape(outcome.trial) for outcome in found):
            runner.engine(
                shape, trials=len(trials)
            )  # so that the manifest and the findings are those of a run that found nothing
        missing = [index for index, outcome in enumerate(known) if outcome is None]

        def save(chunk: dict[int, Outcome]) -> None:
            self.cache.save({keys[missing[index]]: outcome for index, outcome in chunk.items()})

        runner.run([trials[index] for index in missing], request, save)
        return [self.cache.finished[key] for key in keys], sum(outcome.seconds - request.fork_s for outcome in found)

    def _checked_runner(self, trial: Trial) -> BatchRunner:
        """Return the chosen engine if it can take the trial's model and passes the probe, and else the reference."""
        shape = self.env.shape(trial)
        key = self.env.model_key(shape)
        if key not in self._checked_runners:
            try:
                self._checked_runners[key] = self._probed_runner(trial, shape)
            except Unsupported as refusal:
                if self.choice.name != "auto":
                    raise
                reason = str(refusal).removeprefix("engine: ").rpartition(";")[0]
                self._findings.append(simulation.ENGINE_FALLBACK(reason=reason))
                self._checked_runners[key] = self._reference
        return self._checked_runners[key]

    def _probed_runner(self, trial: Trial, shape: Any) -> BatchRunner:
        """Return the chosen engine with the smallest solver budget that passes the probe, or else the reference."""
        title = self.engine.title
        asked = self.choice.options.iterations
        budgets = [asked] if asked or not self.engine.generous_iterations else [None, self.engine.generous_iterations]
        walks = self.env.probe_trials(trial)
        for iterations in budgets:
            runner = self._runner(self.engine, iterations)
            if self.engine.chunk:  # all models then have chunks of one size, and so one round can run them side by side
                runner = next((known for known in self._runners if known.kind == self.engine), runner)
            changes = runner.engine(shape, trials=len(walks) or None).changes
            if runner not in self._runners:
                self._runners.append(runner)
            if walks:
                agreement = self._probe(runner, walks, shape)
                self._probes.append({"changes": changes, "agrees": agreement.holds, **dataclasses.asdict(agreement)})
            if not walks or agreement.holds:
                self._findings.append(simulation.SCENE_LOWERED(engine=title, changes="; ".join(changes)))
                return runner
        mismatch = simulation.BUDGET_TOO_SMALL if asked else simulation.LOWERING_MISMATCH
        finding = mismatch(
            engine=title,
            changes="; ".join(changes),
            agreement=agreement,
            error_mm=agreement.error_m * 1e3,
            tolerance_mm=agreement.tolerance_m * 1e3,
            yaw_rate=cross_check.YAW_RATE_TOLERANCE,
        )
        self._findings.append(finding)
        return self._reference

    def _probe(self, runner: BatchRunner, walks: list[Trial], shape: Any) -> Agreement:
        """Compare the walks on two engines. Where the same machine code has done so before, its answer is reused."""

        def compare() -> bytes:
            label = f"Compiling and probing {self.engine.title}"
            ours = self._cached(runner, walks, Request(self.agent, label, like=shape))
            natively = Request(self.agent, "Probing natively", like=shape)
            theirs = self._cached(self._reference, walks, natively)
            agreement = cross_check.compare_walks(ours, theirs)
            if not agreement.holds:
                nudged = self._cached(self._reference, [walk.but(nudge=1) for walk in walks], natively)
                agreement = cross_check.allowing_for_chaos(agreement, cross_check.compare_walks(nudged, theirs))
            return json.dumps(dataclasses.astuple(agreement)).encode()

        code = runner.engine(shape, trials=len(walks)).code_digest
        if code is None or self.agent.key is None:
            return Agreement(*json.loads(compare()))
        trials = [trial.model_dump_json() for trial in walks]
        setting = (self.env.identity(), self.agent.key, str(self.env.model_key(shape)), trials)
        return Agreement(*json.loads(cached_bytes("probes", digest([code, source_digest(), *setting]), compare)))

    def _confirmed(self, outcomes: list[Outcome], request: Request, ahead: set[int]) -> list[Outcome]:
        """Replace the outcomes that only the reference can give, and keep the others for the audit.

        A trial that diverged always runs again. Under `confirm=all` every failure does. If one of those then succeeds,
        so does the whole call, since replacing the failures alone could only ever remove them.
        """
        natively = dataclasses.replace(request, label=request.label and "Confirming natively")
        succeeded = [self.env.succeeds(outcome) for outcome in outcomes]
        every_failure = self.choice.confirm == "all"
        doubted = [i for i, outcome in enumerate(outcomes) if outcome.diverged or (every_failure and not succeeded[i])]
        exact = dict(zip(doubted, self._cached(self._reference, [outcomes[i].trial for i in doubted], natively)))
        self._replayed += len(doubted)
        overturned = sum(self.env.succeeds(exact[index]) for index in doubted if not outcomes[index].diverged)
        if overturned:
            facts = {"differing": overturned, "replayed": len(doubted), "engine": self.engine.title}
            self._findings.append(simulation.FAILURES_OVERTURNED(**facts))
            return self._cached(self._reference, [outcome.trial for outcome in outcomes], natively)
        stage = request.label.partition(",")[0]
        for index, outcome in enumerate(outcomes):
            if index not in exact and request.label:
                self._claims.append(Claim(request.agent, outcome.trial, succeeded[index], stage, index in ahead))
        return [exact.get(index, outcome) for index, outcome in enumerate(outcomes)]

    def _replay(self, wanted: Sequence[tuple[Agent, Trial]]) -> list[bool]:
        succeeded: dict[int, bool] = {}
        for agent in dict.fromkeys(agent for agent, _ in wanted):
            own = [index for index, pair in enumerate(wanted) if pair[0] is agent]
            outcomes = self._cached(self._reference, [wanted[i][1] for i in own], Request(agent, "Auditing natively"))
            succeeded.update(zip(own, map(self.env.succeeds, outcomes)))
        return [succeeded[index] for index in range(len(wanted))]

    def audited(self, study: Callable[[], T]) -> T:
        """Run a study and audit its trials. If the audit fails, run the study again on the reference engine."""
        answer = study()
        if not self._claims:
            return answer
        audit = cross_check.audit(self._claims, self._replay, bool(self._probes), self._dropped)
        self._claims = []
        self._thinned = 0
        self._dropped = 0
        self._audits.append(audit)
        self._replayed += audit.replayed
        facts = {"differing": audit.differing, "replayed": audit.replayed, "engine": self.engine.title}
        if audit.holds:
            if audit.differing:
                self._findings.append(simulation.NEAR_THE_EDGE(**facts))
            return answer
        self._findings.append(simulation.ENGINES_DISAGREE(**facts))
        self._trusted = False
        self._simulated_s = 0.0
        self.control_steps = 0
        return study()

    def engine_for(self, trial: Trial, most_lanes: int) -> tuple[EngineKind, Engine]:
        """Return an engine on one device, with at most so many lanes, for a learner that steps it directly."""
        runner = self._reference if self.is_exact else self._checked_runner(trial)
        shape = self.env.shape(trial)
        engine = runner.engine(shape)
        if engine.lanes > most_lanes or len(engine.devices.all) > 1:
            chunk = min(engine.lanes // len(engine.devices.all), most_lanes)
            engine = self.env.make_engine(runner.kind, shape, runner.options.but(chunk=chunk, spread=False))
        return runner.kind, engine

    def note(self, finding: Finding) -> None:
        """Keep a finding about how the trials ran, to be reported with the evaluator's own."""
        self._findings.append(finding)

    def findings(self) -> list[Finding]:
        """Return what there is to say about the engines, the cache and the environment."""
        found = list(self._findings)
        options = self.choice.options
        for key, value in {"solver_iterations": options.iterations, "max_contacts": options.contacts}.items():
            if value and key not in self.engine.keys:
                engines = " and ".join(kind.title for kind in ENGINES.values() if key in kind.keys)
                found.append(simulation.KEY_FOR_ANOTHER_ENGINE(key=key, engines=engines, ran=self.engine.name))
        overflowed = sum(engine.overflowed for runner in self._runners for engine in runner.engines.values())
        if overflowed:
            found.append(simulation.CONTACT_OVERFLOW(engine=self.engine.title, trials=overflowed))
        return list(dict.fromkeys([*found, *self.cache.findings(), *self.env.findings()]))

    def manifest(self) -> dict[str, Any]:
        """Say which engine ran the trials, and how it was checked."""
        approximate = [runner for runner in self._checked_runners.values() if runner is not self._reference]
        runner = approximate[0] if approximate and self._trusted else self._reference
        engine = max(runner.engines.values(), key=lambda own: own.lanes, default=None)
        reference = next(iter(self._reference.engines.values()), None)
        return {
            "engine": runner.kind.name,
            "engine_requested": self.choice.name,
            "device": engine.devices.first.device_kind if engine else "cpu",
            "threads": self.choice.options.threads,
            "devices": len(engine.devices.all) if engine else 1,
            "chunk": engine and engine.lanes // len(engine.devices.all),
            "native_chunk": reference.lanes if reference else self._reference.options.chunk or LANES,
            "block": self._reference.options.block,
            **self.env.manifest(),
            "lowering": self._probes,
            "replayed_natively": self._replayed,
            "engine_comparisons": [dataclasses.asdict(audit) for audit in self._audits],
            "subject": self.cache.folder and self.cache.folder.name,
        }
