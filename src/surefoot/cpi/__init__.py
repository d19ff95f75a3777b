"""The paper's loop, its step rules and its schedule."""
