"""What a policy does. Each study builds trials, runs them in a `Lab`, and reduces them to a `Result`."""
