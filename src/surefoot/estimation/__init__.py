"""Estimates from rollouts: advantages, headroom, and the paired tests behind every certificate."""
