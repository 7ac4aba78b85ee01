"""The release gate: a battery of checks, each of which plays its own stream of episodes."""
