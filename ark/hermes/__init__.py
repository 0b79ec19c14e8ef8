"""All that Ark knows of Hermes: its homes, what to skip, and each kind of piece."""
