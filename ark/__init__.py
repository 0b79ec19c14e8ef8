"""Encrypted, versioned backups of a whole Hermes Agent."""
