"""The worst case within a budget: noise, a gradient attack, and an adversary that PPO trains."""
