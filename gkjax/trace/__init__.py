"""Trace files in, a checked `Trace` out."""

from gkjax.trace.load import load_trace
from gkjax.trace.model import Manifest, Physics, Trace

__all__ = ["Manifest", "Physics", "Trace", "load_trace"]
