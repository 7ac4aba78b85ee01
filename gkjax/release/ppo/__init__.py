"""PPO, written once, over any `Task` and either engine."""
