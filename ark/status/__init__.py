"""Whether each home is protected, and telling the user when one is not."""
