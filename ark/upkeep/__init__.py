"""Looking after repositories: copies, retention, pruning, verification and repair."""
