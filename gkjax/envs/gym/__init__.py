"""Gymnasium's environments, on gkjax's engines or through their own code."""
