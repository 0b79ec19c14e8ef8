"""Thinning out snapshots, and freeing the space that no snapshot needs."""
