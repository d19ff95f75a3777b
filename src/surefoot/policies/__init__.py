"""Policies: per-step mixtures of components, each of which scores (state, action)."""
