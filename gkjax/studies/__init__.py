"""What a policy does. Each study builds trials, runs them in an `Evaluator`, and reduces them to a `Result`."""
