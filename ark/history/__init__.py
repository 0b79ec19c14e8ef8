"""What the snapshots of a home say, by item: losses, alerts, versions and differences."""
