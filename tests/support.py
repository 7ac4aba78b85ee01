"""What many tests share."""

from pathlib import Path

from gkjax import example
from gkjax.envs.legged.setup import load_setup
from gkjax.envs.trial import Trial, steady
from gkjax.rollout.evaluator import Evaluator
from gkjax.sim.plant import EngineOptions

BIPED = (example.POLICY, example.CONTRACT, example.SCENE)
SAMPLES = Path(__file__).parent / "samples"
MJX = {"engine": "mjx", "chunk": 8}  # one chunk size, so that the tests share MJX's compiled programs


def open_evaluator(policy, contract, scene, engine="native", threads=2, chunk=None, iterations=None, **keys):
    return Evaluator(load_setup(policy, contract, scene, **keys), engine, EngineOptions(threads, chunk, iterations))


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
