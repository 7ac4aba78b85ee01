"""`envelope`: which commands a policy follows."""
