"""From the groups that restore the walk to the smallest change, written as patched.xml and run from that file."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

from gkjax.core.errors import InvalidInput
from gkjax.diagnosis.transfer.counterfactual import Counterfactual
from gkjax.diagnosis.transfer.nominal import ALPHA, Nominal, run_until_decided
from gkjax.diagnosis.transfer.patch import patched_xml
from gkjax.diagnosis.transfer.swaps import Swap
from gkjax.envs.trial import Outcome
from gkjax.rollout.evaluator import Evaluator
from gkjax.sim.robot import robot_of
from gkjax.sim.scene import load_scene

PATCHED = "patched.xml"


@dataclass(frozen=True)
class Remedy:
    swap: Swap
    xml: str | None  # None where no file was confirmed
    summary: dict[str, Any]


def _run_file(evaluator: Evaluator, nominal: Nominal, xml: str) -> Sequence[Outcome]:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / PATCHED).write_text(xml, encoding="utf-8")
        robot = robot_of(load_scene(path), evaluator.env.contract)
    run = partial(evaluator.beside(evaluator.env.with_robot(robot)).run, label=f"Confirming {PATCHED}")
    return run_until_decided(run, nominal.trials, nominal.course, nominal.reference)


def _confirm(evaluator: Evaluator, nominal: Nominal, swap: Swap) -> tuple[str | None, dict[str, Any]]:
    try:
        outcomes = _run_file(evaluator, nominal, xml := patched_xml(evaluator.env.robot.scene, swap))
    except (ValueError, InvalidInput) as error:
        return None, {"confirmed": False, "reason": "it does not load: " + " ".join(str(error).split())}
    lost = int(nominal.lost(outcomes).sum())
    confirmed = nominal.p_worse(outcomes) >= ALPHA and lost < nominal.lost(nominal.target).sum()
    figures = {"confirmed": bool(confirmed), "seeds": len(outcomes), "lost": lost}
    return (xml, figures) if confirmed else (None, figures | {"reason": f"it loses {lost} of {len(outcomes)} seeds"})


def find_remedy(evaluator: Evaluator, nominal: Nominal, search: Counterfactual, groups: Swap) -> Remedy:
    """A brief narrowing can drop too much. A full one is tried next, and then the whole groups."""
    confirm = cache(partial(_confirm, evaluator, nominal))
    for swap in chain((search.narrow(groups, brief) for brief in (True, False)), [groups]):
        xml, patched = confirm(swap)
        if xml:
            break
    changes = [difference.data() for difference in swap]
    return Remedy(swap, xml, {"changes": changes, "threshold": search.threshold(swap), "patched": patched})
