"""The daemon, the services that keep it running, health and notifications."""
