"""The daemon, and the system services that keep the daemon running."""
