"""Plans from logged steps alone, and their worth on episodes that they never saw."""
