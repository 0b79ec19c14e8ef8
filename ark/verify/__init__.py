"""Checking a copy of the repository, mending damage, and rehearsing a recovery."""
