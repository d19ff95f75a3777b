"""The kinds of simulator that Surefoot runs, each with its own loop over steps."""
