"""Supervised learners: arrays in, scores out."""
