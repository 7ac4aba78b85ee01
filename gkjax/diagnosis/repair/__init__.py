"""`repair`: the edit of a contract that makes a robot walk, found with no trace."""
