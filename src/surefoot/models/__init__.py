"""Models learned from transitions. Each is a simulator, so the loop can plan in it."""
