"""Refusing the agent's tool calls that would harm Ark or its backups."""
