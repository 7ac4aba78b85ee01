"""Gymnasium's environments as a task: six of them on our engines, and any other through its vector API."""
