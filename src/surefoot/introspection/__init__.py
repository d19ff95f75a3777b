"""The only code that looks inside users' objects."""
