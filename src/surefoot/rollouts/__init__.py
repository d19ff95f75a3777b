"""Playing episodes, and counting what they cost."""
