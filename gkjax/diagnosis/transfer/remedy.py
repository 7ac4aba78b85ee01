"""From the groups that restore the walk to the smallest change, which is written as patched.xml and run from it."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gkjax.core.errors import InvalidInput
from gkjax.core.findings import transfer as findings
from gkjax.core.findings.transfer import ParameterChange
from gkjax.core.result import NOT_STORED, STORED_IF_SET
from gkjax.diagnosis.transfer.counterfactual import CounterfactualSearch, FailureThreshold, Swap
from gkjax.diagnosis.transfer.nominal import ALPHA, NominalRun, run_until_decided
from gkjax.diagnosis.transfer.patch import patched_xml
from gkjax.envs.trial import Outcome
from gkjax.rollout.evaluator import Evaluator
from gkjax.sim.robot import robot_of
from gkjax.sim.scene import load_scene

PATCHED_FILE = "patched.xml"


@dataclass(frozen=True)
class PatchTest:
    """How a patched scene did in the nominal run, when it was loaded from its own text.

    Attributes:
        confirmed: Whether it keeps up with the source, and loses fewer seeds than the target.
        seeds: The number of seeds that ran, or None if it did not load.
        lost: The number of those that it lost.
        reason: Why it is not confirmed.
        xml: Its text, if it is confirmed.
    """

    confirmed: bool
    seeds: int | None = field(default=None, metadata=STORED_IF_SET)
    lost: int | None = field(default=None, metadata=STORED_IF_SET)
    reason: str | None = field(default=None, metadata=STORED_IF_SET)
    xml: str | None = field(default=None, metadata=NOT_STORED, repr=False)


@dataclass(frozen=True)
class Remedy:
    """The smallest change that was found to restore the walk.

    Attributes:
        changes: The values to take from the source.
        threshold: How far from those values the robot starts to fail, where they can vary gradually.
        patched: The test of the scene with these changes.
    """

    changes: list[ParameterChange]
    threshold: FailureThreshold | None
    patched: PatchTest


def find_remedy(evaluator: Evaluator, nominal: NominalRun, search: CounterfactualSearch, groups: Swap) -> Remedy:
    """Narrow the swap of whole groups that restores the walk, until a patched scene is confirmed."""
    tests: dict[Swap, PatchTest] = {}
    for swap in _candidates(search, groups):
        if swap not in tests:
            tests[swap] = _test_patch(evaluator, nominal, swap)
        if tests[swap].confirmed:
            break
    return Remedy([difference.summary() for difference in swap], search.threshold(swap), tests[swap])


def _candidates(search: CounterfactualSearch, groups: Swap) -> Iterator[Swap]:
    """Yield swaps from the cheapest to find to the safest. A brief narrowing can drop too much."""
    yield search.narrow(groups, brief=True)
    yield search.narrow(groups, brief=False)
    yield groups


def _test_patch(evaluator: Evaluator, nominal: NominalRun, swap: Swap) -> PatchTest:
    try:
        xml = patched_xml(evaluator.env.robot.scene, swap)
        outcomes = _run_scene(evaluator, nominal, xml)
    except (ValueError, InvalidInput) as error:
        return PatchTest(confirmed=False, reason=findings.patch_does_not_load(error))
    seeds = len(outcomes)
    lost = int(nominal.lost(outcomes).sum())
    if nominal.p_worse(outcomes) >= ALPHA and lost < nominal.lost(nominal.target).sum():
        return PatchTest(True, seeds, lost, xml=xml)
    return PatchTest(False, seeds, lost, reason=findings.patch_loses_seeds(lost, seeds))


def _run_scene(evaluator: Evaluator, nominal: NominalRun, xml: str) -> Sequence[Outcome]:
    """Load a scene from its text as a user would, and run the nominal trials on it with the reference engine."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / PATCHED_FILE
        path.write_text(xml, encoding="utf-8")
        robot = robot_of(load_scene(path), evaluator.env.contract)
    on_patched = evaluator.beside(evaluator.env.with_robot(robot))
    return run_until_decided(
        lambda trials: on_patched.run(trials, f"Confirming {PATCHED_FILE}"),
        nominal.trials,
        nominal.schedule,
        nominal.required,
    )
