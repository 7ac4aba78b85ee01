"""What many tests share."""

from pathlib import Path

from gkjax import example
from gkjax.envs.legged.axes import AXES, PUSH_RANGES
from gkjax.envs.legged.setup import load_setup
from gkjax.envs.trial import Trial, steady
from gkjax.rollout.evaluator import EngineChoice, Evaluator
from gkjax.rollout.runner import BatchRunner, Request
from gkjax.sim.engines import ENGINES, EngineOptions

BIPED = (example.POLICY, example.CONTRACT, example.SCENE)
SAMPLES = Path(__file__).parent / "samples"
ON_A_FLOOR = [name for name, axis in AXES.items() if axis.acts_on not in ("ground", "scan") and name not in PUSH_RANGES]
MJX = {"engine": "mjx", "chunk": 8}  # one chunk size, so that the tests share MJX's compiled programs


def open_evaluator(policy, contract, scene, engine="native", threads=2, chunk=None, iterations=None, **keys):
    choice = EngineChoice(engine, EngineOptions(threads, chunk, iterations))
    return Evaluator.of_setup(load_setup(policy, contract, scene, **keys), choice)


class Alone:
    """An engine by itself, with no cache, no probe and no native replay to hide behind."""

    def __init__(self, evaluator, engine, threads=2, chunk=None, iterations=None):
        kind = ENGINES[engine]
        options = EngineOptions(threads, chunk or kind.chunk, iterations, block=kind.block)
        self.runner = BatchRunner(evaluator.env, kind, options)
        self._agent = evaluator.agent

    def run(self, trials, fork_s=0.0):
        return self.runner.run(trials, Request(self._agent, fork_s=fork_s))

    def engine(self, trial):
        return self.runner.engine(self.runner.env.shape(trial))


def walk(seconds=2.0, command=(0.5, 0, 0), **fields):
    return Trial(**{"seconds": seconds, "schedule": steady(command), "noiseless": "seed" not in fields, **fields})


def codes(result):
    return {finding.code for finding in result.findings}


def edited(source, folder, *replacements):
    """A copy of a text file with each (old, new) replaced."""
    text = source.read_text()
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    (path := folder / source.name).write_text(text)
    return path


def bits(outcome):
    """Everything that a trial measured, for exact comparison."""
    arrays = (outcome.displacement, outcome.peak_torque, *(segment.velocity for segment in outcome.segments))
    return outcome.status, outcome.seconds, *(array.tobytes() for array in arrays)


def answer(result):
    """The headline with its remarks."""
    return " ".join([result.headline, *result.remarks])
