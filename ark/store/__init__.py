"""Where objects are kept. docs/architecture.md says how to add a kind of store."""
