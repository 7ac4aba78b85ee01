"""Recording a trace from your own simulator or robot loop. Importing this package needs NumPy alone."""

from gkjax.recorder.excitation import scheduled_command
from gkjax.recorder.writer import Recorder

__all__ = ["Recorder", "scheduled_command"]
