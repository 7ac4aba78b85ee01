"""What is simulated, and what counts as success."""
