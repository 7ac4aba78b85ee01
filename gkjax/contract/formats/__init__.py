"""One module for each config format. Each has `recognises(data)` and `read(data, origin, naming)`."""
