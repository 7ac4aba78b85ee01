"""`infer`: a contract read from a trace."""
