"""gkjax: a vectorized JAX batch evaluator for robot policies.

The names in `__all__` are the public API. They load on first use, so importing gkjax imports nothing heavy.
"""

import importlib
from typing import TYPE_CHECKING, Any

from gkjax.core.errors import GkjaxError, InvalidInput, Unsupported
from gkjax.core.progress import Progress
from gkjax.core.result import Cause, Finding, Result, Verdict

if TYPE_CHECKING:  # only so that editors and type checkers see the names
    from gkjax.api.behavior import check as check
    from gkjax.api.behavior import envelope as envelope
    from gkjax.api.behavior import fragility as fragility
    from gkjax.api.behavior import grid as grid
    from gkjax.api.behavior import margins as margins
    from gkjax.api.behavior import risk as risk
    from gkjax.api.behavior import run as run
    from gkjax.api.behavior import task as task
    from gkjax.api.behavior import terrain as terrain
    from gkjax.api.demo import demo as demo
    from gkjax.api.diagnosis import deviation as deviation
    from gkjax.api.diagnosis import infer as infer
    from gkjax.api.diagnosis import residual as residual
    from gkjax.api.diagnosis import verify as verify
    from gkjax.api.fit import fit as fit
    from gkjax.api.merge import merge as merge
    from gkjax.api.record import record as record
    from gkjax.api.release import attack as attack
    from gkjax.api.release import compare as compare
    from gkjax.api.release import dossier as dossier
    from gkjax.api.release import gate as gate
    from gkjax.api.release import zoo as zoo
    from gkjax.api.repair import doctor as doctor
    from gkjax.api.repair import repair as repair
    from gkjax.api.replay import replay as replay
    from gkjax.api.setup import fetch as fetch
    from gkjax.api.setup import inspect as inspect
    from gkjax.api.view import view as view
    from gkjax.policy import Policy as Policy
    from gkjax.policy import load_policy as load_policy

# The module of each public name. Listing a command here also gives it to the command line.
_HOMES = {
    "api.demo": ("demo",),
    "api.setup": ("fetch", "inspect"),
    "api.behavior": ("run", "envelope", "task", "check", "grid", "margins", "fragility", "terrain", "risk"),
    "api.record": ("record",),
    "api.merge": ("merge",),
    "api.replay": ("replay",),
    "api.view": ("view",),
    "api.repair": ("repair", "doctor"),
    "api.diagnosis": ("verify", "residual", "infer", "deviation"),
    "api.fit": ("fit",),
    "api.release": ("gate", "compare", "attack", "dossier", "zoo"),
    "policy": ("Policy", "load_policy"),
}

__all__ = ["Cause", "Finding", "GkjaxError", "InvalidInput", "Progress", "Result", "Unsupported", "Verdict"]
__all__ += [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"gkjax.{module}"), name)
    raise AttributeError(f"module 'gkjax' has no attribute {name!r}")
