"""A battery's adversarial section alone."""

from gkjax.report.views.gate import blocks

__all__ = ["blocks"]
