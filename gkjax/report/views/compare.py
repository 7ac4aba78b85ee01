"""A battery's regression alone."""

from gkjax.report.views.gate import blocks

__all__ = ["blocks"]
