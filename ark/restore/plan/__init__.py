"""Deciding what a restore or an undo will do. Nothing in this package changes the home."""
