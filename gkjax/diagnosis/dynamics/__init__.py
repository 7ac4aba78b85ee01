"""Boundary D: whether a model explains the recorded motion. CPU MuJoCo in float64, and no JAX."""
