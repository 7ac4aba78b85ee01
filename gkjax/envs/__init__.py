"""What is simulated: trials, their outcomes, and the environments that turn one into the other."""
