"""gkjax: a vectorized JAX batch evaluator for robot policies.

The names in `__all__` are the public API. They load on first use, so importing gkjax imports nothing heavy.
"""

import importlib
from typing import TYPE_CHECKING, Any

from gkjax.core.errors import GkjaxError, InvalidInput, Unsupported
from gkjax.core.progress import Progress
from gkjax.core.result import Cause, Finding, Result, Verdict

if TYPE_CHECKING:
    from gkjax.api.behavior import check, envelope, grid, margins, run, task
    from gkjax.api.demo import demo
    from gkjax.api.diagnosis import deviation, infer, residual, verify
    from gkjax.api.merge import merge
    from gkjax.api.release import attack, compare, gate, zoo
    from gkjax.api.repair import doctor, repair
    from gkjax.api.replay import replay
    from gkjax.api.setup import fetch, inspect
    from gkjax.policy import Policy, load_policy

_HOMES = {
    "api.demo": ("demo",),
    "api.setup": ("fetch", "inspect"),
    "api.behavior": ("run", "envelope", "task", "check", "grid", "margins"),
    "api.merge": ("merge",),
    "api.replay": ("replay",),
    "api.repair": ("repair", "doctor"),
    "api.diagnosis": ("verify", "residual", "infer", "deviation"),
    "api.release": ("gate", "compare", "attack", "zoo"),
    "policy": ("Policy", "load_policy"),
}

__all__ = [
    "Cause",
    "Finding",
    "GkjaxError",
    "InvalidInput",
    "Policy",
    "Progress",
    "Result",
    "Unsupported",
    "Verdict",
    "attack",
    "check",
    "compare",
    "demo",
    "deviation",
    "doctor",
    "envelope",
    "fetch",
    "gate",
    "grid",
    "infer",
    "inspect",
    "load_policy",
    "margins",
    "merge",
    "repair",
    "replay",
    "residual",
    "run",
    "task",
    "verify",
    "zoo",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"gkjax.{module}"), name)
    raise AttributeError(f"module 'gkjax' has no attribute {name!r}")
