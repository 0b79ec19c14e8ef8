"""Bringing things back: choose a source, plan, stage, save the present, apply, and undo."""
