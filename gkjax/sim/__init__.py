"""The simulated world: scenes, robots, the ground, drives, and the engines that step them."""
