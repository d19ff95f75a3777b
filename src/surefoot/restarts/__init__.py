"""Restart distributions: where training episodes start. Certificates always start from D."""
