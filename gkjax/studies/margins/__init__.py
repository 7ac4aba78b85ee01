"""`margins`: how much of each disturbance a policy takes."""
