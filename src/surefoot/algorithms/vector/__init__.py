"""Learning vector actions, whose values are never listed."""
