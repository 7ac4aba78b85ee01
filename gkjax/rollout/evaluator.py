"""Where studies run their trials. Whatever the engine, every failure that it returns happened natively."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from gkjax.core.progress import Progress
from gkjax.core.result import Finding
from gkjax.envs.legged.setup import PolicySetup
from gkjax.envs.outcome import Outcome
from gkjax.envs.trial import Trial
from gkjax.rollout import cross_check as probe
from gkjax.rollout.cache import TrialCache
from gkjax.rollout.runner import BatchRunner, Physics
from gkjax.sim.engines.native import LANES
from gkjax.sim.engines.registry import TITLES, engine_findings, resolve_engine
from gkjax.sim.plant import EngineOptions
from gkjax.sim.robot import Robot

_GENEROUS_ITERATIONS = 10  # tried once when the default budget fails the probe


class Evaluator:
    def __init__(
        self,
        subject: PolicySetup,
        engine: str,
        options: EngineOptions,
        progress: Progress | None = None,
        native_lanes: int | None = None,
    ) -> None:
        """`native_lanes` is a study's own choice of chunk size, where the user has made none."""
        self.subject, self.contract, self.robot = subject, subject.contract, subject.robot
        self.requested, self._options, self._progress = engine, replace(options, spread=True), progress or Progress()
        self.engine = resolve_engine(engine)
        lanes = (options.chunk if self.engine == "native" else None) or native_lanes
        self.native = BatchRunner(subject, "native", EngineOptions(options.threads, lanes), self._progress)
        self._chosen: dict[tuple[Physics, frozenset[str]], BatchRunner] = {}
        self._lowered: list[BatchRunner] = []
        self._probes: list[dict[str, Any]] = []
        self._findings: list[Finding] = []
        self._probe_s = 0.0
        self._replayed = self._overturned = 0

    @property
    def simulated_s(self) -> float:
        """In the trials of the study, with their native replays and without the probe."""
        return round(sum(runner.simulated_s for runner in (self.native, *self._lowered)) - self._probe_s, 6)

    @property
    def is_native(self) -> bool:
        return self.engine == "native"

    def keep_in(self, chunks: TrialCache) -> None:
        """From now on, save each finished chunk there, and run no trial that it holds."""
        self.native.chunks = chunks

    def beside(self, robot: Robot) -> "Evaluator":
        """The same policy and contract on another model, natively."""
        evaluator = Evaluator(replace(self.subject, robot=robot), "native", self.native.options, self._progress)
        evaluator.native.drivers = self.native.drivers
        return evaluator

    def _checked_runner(self, template: Trial) -> BatchRunner:
        """MJX with the smallest solver budget that walks as the native engine does, else the native engine."""
        trials, shape = probe.probe_trials(self.contract, template), self.native.shape(template)
        asked, before = self._options.iterations, self.simulated_s
        title, reference = TITLES[self.engine], list[Outcome]()
        for iterations in (asked,) if asked or self.engine == "warp" else (None, _GENEROUS_ITERATIONS):
            runner = BatchRunner(
                self.subject, self.engine, replace(self._options, iterations=iterations), self._progress
            )
            runner.chunks = self.native.chunks
            self._lowered.append(runner)
            lowered = runner.run(trials, f"Compiling and probing {title}", like=shape)
            reference = reference or self.native.run(trials, "Probing natively", like=shape)
            agreement = probe.compare(lowered, reference)
            changes = runner.machine(shape).engine.changes
            self._probes.append({"changes": changes, "agrees": agreement.holds, **asdict(agreement)})
            if agreement.holds:
                self._findings.append(Finding("SCENE_LOWERED", f"for {title}: {'; '.join(changes)}"))
                break
        else:
            advice = "raise or remove solver_iterations" if asked else f"{title} cannot stand in for this scene"
            text = f"the scene as lowered for {title} ({'; '.join(changes)}) moves unlike the original: {agreement}"
            self._findings.append(Finding("LOWERING_MISMATCH", f"{text}. The trials ran natively instead; {advice}"))
            runner = self.native
        self._probe_s += self.simulated_s - before
        return runner

    def run(self, trials: Sequence[Trial], label: str, fork_s: float = 0.0) -> list[Outcome]:
        """The outcomes, in order. Trials that differ only in pushes after `fork_s` share the work before it."""
        if self.is_native:
            return self.native.run(trials, label, fork_s=fork_s)
        groups: dict[BatchRunner, list[int]] = {}
        for index, trial in enumerate(trials):
            shape = self.native.shape(trial)
            if (program := (shape.physics, shape.fields)) not in self._chosen:
                self._chosen[program] = self._checked_runner(trial)
            groups.setdefault(self._chosen[program], []).append(index)
        outcomes: dict[int, Outcome] = {}
        for runner, indices in groups.items():
            outcomes |= zip(indices, runner.run([trials[i] for i in indices], label, fork_s=fork_s))
        failed = [i for i, outcome in outcomes.items() if outcome.engine != "native" and not outcome.upright]
        outcomes |= zip(failed, self.native.run([trials[i] for i in failed], "Confirming natively", fork_s=fork_s))
        self._replayed += len(failed)
        self._overturned += sum(outcomes[i].upright for i in failed)
        return [outcomes[index] for index in range(len(trials))]

    def note(self, finding: Finding) -> None:
        """Keep a finding about the engines, to be reported with the evaluator's own."""
        self._findings.append(finding)

    def findings(self) -> list[Finding]:
        notes = [note for rig in self.native.rigs.values() for note in rig.notes]
        findings = [*self._findings, *(Finding("STEP_CHANGED", note) for note in notes)]
        engines = [engine for runner in self._lowered for engine in runner.engines.values()]
        findings += engine_findings(self.engine, self._options, engines)
        if self._overturned:
            text = f"{self._overturned} of {self._replayed} failures on {TITLES[self.engine]} stay upright natively"
            findings.append(Finding("ENGINES_DISAGREE", f"{text}; the native outcome is the one reported"))
        findings += self.native.chunks.findings() if self.native.chunks else []
        return [*dict.fromkeys(findings), *self.subject.findings()]

    def manifest(self) -> dict[str, Any]:
        """The engine that ran the trials, which is native where MJX failed its probe."""
        runner = next((runner for runner in self._chosen.values() if runner is not self.native), self.native)
        engine = next(iter(runner.engines.values()), None)
        return {
            "engine": runner.engine,
            "engine_requested": self.requested,
            "device": engine.device.device_kind if engine else "cpu",
            "threads": self._options.threads,
            "devices": len(engine.devices.all) if engine else 1,
            "chunk": engine and engine.lanes // len(engine.devices.all),
            "native_chunk": self.native.options.chunk or LANES,
            "drives": [
                {"drive": drive, "timestep": step}
                for drive, step in dict.fromkeys((rig.drive, rig.timestep) for rig in self.native.rigs.values())
            ],
            "lowering": self._probes,
            "replayed_natively": self._replayed,
            "subject": self.native.chunks and self.native.chunks.folder.name,
        }
