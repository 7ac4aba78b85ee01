"""`check`: what is wrong before anything walks far."""
