"""Estimates from rollouts: advantages, branches, paired differences and side measures."""
