"""`verify scene=`: whether the policy survives the move from the source model to the target, and if not, why."""
