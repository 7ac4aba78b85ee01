"""Why it fails: the boundaries of a trace against a contract, and the mistake that explains a difference."""
