"""What the backups take: each copy's size and growth, what holds the space, and its price."""
