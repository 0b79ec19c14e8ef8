"""Making snapshots: of the home, of what a restore replaces, and of a `hermes backup` zip."""
