"""Taking a bare machine to a protected state, by setup or by recovery."""
