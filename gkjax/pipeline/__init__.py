"""The one observation and action pipeline, for every engine and for trace replay."""

from gkjax.pipeline.arrays import Arrays, Layout, compile_contract
from gkjax.pipeline.steps import Memory, actuate, init, observe
from gkjax.pipeline.terms import Signals

__all__ = ["Arrays", "Layout", "Memory", "Signals", "actuate", "compile_contract", "init", "observe"]
