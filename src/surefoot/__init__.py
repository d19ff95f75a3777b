"""Reinforcement learning that never steps backwards."""
