"""A Gymnasium environment as a simulator."""
