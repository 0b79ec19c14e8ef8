"""Files and SQLite databases to chunks, and back. Knows nothing of Hermes."""
