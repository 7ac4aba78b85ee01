"""The public API: one typed function for each command. Each imports its study only when called."""
