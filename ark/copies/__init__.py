"""The remotes: adding them, pushing and pulling, and what this machine remembers of each copy."""
