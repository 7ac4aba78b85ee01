"""What the jobs of a multirun say when taken together."""
