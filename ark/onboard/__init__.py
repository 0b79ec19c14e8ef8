"""From a bare machine to a protected one: setup, and recovery."""
