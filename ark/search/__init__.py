"""Searching all that a repository holds of one home, with no index and no file on disk."""
