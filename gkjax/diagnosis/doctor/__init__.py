"""`doctor`: every study that fits three files, and what to do about their findings."""
