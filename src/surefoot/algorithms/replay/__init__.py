"""Learning from plain episodes, by replay with a critic, for listed and vector actions alike."""
