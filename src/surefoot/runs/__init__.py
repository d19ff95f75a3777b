"""A run as data: its history, its result, and its folder."""
