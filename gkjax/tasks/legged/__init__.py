"""A legged robot that follows velocity commands under a contract."""
