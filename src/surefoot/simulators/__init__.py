"""The kinds of simulator that Surefoot runs, and how it reads their observations and actions."""
