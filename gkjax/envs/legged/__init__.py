"""A legged robot under a contract, as an environment."""
