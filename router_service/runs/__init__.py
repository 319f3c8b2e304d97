"""One request's execution: its state, its events and its record."""
