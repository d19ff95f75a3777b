"""Policies: per-step mixtures of components, such as the user's rule, a table, a network or a tree."""
