"""Carrying out a confirmed plan, in steps that can be repeated after a crash."""
