"""What every package shares: errors, results, findings, statistics, files, YAML and JAX helpers."""

from typing import Any

Array = Any  # a NumPy or a JAX array, in code that takes either
