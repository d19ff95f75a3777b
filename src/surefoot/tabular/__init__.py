"""Finite MDPs, solved exactly."""
