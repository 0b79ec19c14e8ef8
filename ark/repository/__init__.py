"""Keys, sealing, packs, trees, snapshots, records and the cache. See docs/format.md."""
