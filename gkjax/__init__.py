"""gkjax: a vectorized JAX batch evaluator for robot policies."""
