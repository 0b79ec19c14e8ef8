"""Erasing a text, a file or an item from every snapshot of every copy."""
